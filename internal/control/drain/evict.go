package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/remote/kube"
)

const (
	askEvery = 2 * time.Second
	// overdueAfter is how long a pod is waited for beyond its grace period. A kubelet that is down ends no pod, and the change may be its cure.
	overdueAfter = time.Minute
)

// BlockedError means that a drain has to wait, which is no fault of the spec.
type BlockedError struct {
	After time.Duration
	// Pods each say why they are still there.
	Pods []string
}

func (b *BlockedError) Error() string {
	const shown = 3
	text := strings.Join(b.Pods[:min(shown, len(b.Pods))], "; ")
	if more := len(b.Pods) - shown; more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return fmt.Sprintf("the drain has not finished after %s: %s", b.After, text)
}

type pod struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Phase string `json:"phase"`
	} `json:"status"`
}

func (p *pod) String() string { return p.Namespace + "/" + p.Name }

func (p *pod) isFinished() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

// stays is true of the pods that `kubectl drain --ignore-daemonsets` leaves, since they would only come back.
func (p *pod) stays() bool {
	_, isMirror := p.Annotations["kubernetes.io/config.mirror"]
	owner := metav1.GetControllerOfNoCopy(p)
	return isMirror || owner != nil && owner.Kind == "DaemonSet" && !p.isFinished()
}

// evictAll returns once no pod is left that should go.
func (g Guard) evictAll(ctx context.Context) error {
	g.Log.Info().Msg("draining the node")
	began, leaving := time.Now(), map[types.UID]time.Time{}
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, askEvery) {
		pods, err := g.podsToMove(ctx)
		if err != nil {
			return err
		}
		var left []string
		for _, p := range pods {
			why, err := g.evict(ctx, p, leaving)
			if err != nil {
				return fmt.Errorf("cannot evict the pod %s: %w", p, err)
			}
			if why != "" {
				left = append(left, fmt.Sprintf("pod %s: %s", p, why))
			}
		}
		if len(left) == 0 {
			return nil
		}
		if time.Since(began) >= g.Timeout {
			return &BlockedError{After: g.Timeout, Pods: left}
		}
		if err := kube.Pause(ctx, pause); err != nil {
			return err
		}
	}
}

func (g Guard) podsToMove(ctx context.Context) (pods []*pod, err error) {
	var unreadable error
	err = g.Client.Each(ctx, kube.Pods, kube.Query{Fields: "spec.nodeName=" + g.Node}, func(object *kube.Object) bool {
		p := &pod{}
		pods, unreadable = append(pods, p), kube.Decode(object, p)
		return unreadable == nil
	})
	return slices.DeleteFunc(pods, (*pod).stays), errors.Join(err, unreadable)
}

// evict takes a pod one step on, and says why it must still be waited for. leaving has when each pod was first seen on its way out.
func (g Guard) evict(ctx context.Context, p *pod, leaving map[types.UID]time.Time) (why string, err error) {
	const stopping = "it is still stopping"
	if p.DeletionTimestamp != nil {
		if leaving[p.UID].IsZero() {
			leaving[p.UID] = time.Now()
		}
		if grace := p.DeletionGracePeriodSeconds; grace == nil || time.Since(leaving[p.UID]) < time.Duration(*grace)*time.Second+overdueAfter {
			return stopping, nil
		}
		return "", nil
	}
	err = g.Client.Evict(ctx, p.Namespace, p.Name, p.UID)
	// The server answers with an internal error where two budgets cover one pod.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && (apierrors.IsTooManyRequests(err) || status.ErrStatus.Code >= 500) {
		if details := status.ErrStatus.Details; details != nil && len(details.Causes) > 0 {
			return details.Causes[0].Message, nil
		}
		return status.ErrStatus.Message, nil
	}
	if apierrors.HasStatusCause(err, "NamespaceTerminating") {
		return "its namespace is being deleted", nil
	}
	if err == nil && metav1.GetControllerOfNoCopy(p) == nil && !p.isFinished() {
		g.Warn(fmt.Sprintf("the drain evicted the pod %s, which no controller will start again", p))
	}
	return stopping, err
}
