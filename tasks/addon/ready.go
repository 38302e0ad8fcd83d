package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
)

const pollEvery = time.Second

var (
	statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	jobKind         = schema.GroupKind{Group: "batch", Kind: "Job"}
	podKind         = schema.GroupKind{Kind: kube.Pods.Kind}
	workloadKinds   = []schema.GroupKind{deploymentKind, daemonSetKind, statefulSetKind, jobKind, podKind}
)

// workload has the fields of all those kinds that tell whether one is ready.
type workload struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Selector       *metav1.LabelSelector `json:"selector"`
		Replicas       int                   `json:"replicas"`
		Paused         bool                  `json:"paused"`
		Suspend        bool                  `json:"suspend"`
		UpdateStrategy struct {
			Type          string `json:"type"`
			RollingUpdate struct {
				Partition int `json:"partition"`
			} `json:"rollingUpdate"`
		} `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64           `json:"observedGeneration"`
		Conditions         kube.Conditions `json:"conditions"`

		Replicas          int `json:"replicas"`
		UpdatedReplicas   int `json:"updatedReplicas"`
		AvailableReplicas int `json:"availableReplicas"`

		DesiredNumberScheduled int `json:"desiredNumberScheduled"`
		UpdatedNumberScheduled int `json:"updatedNumberScheduled"`
		NumberAvailable        int `json:"numberAvailable"`

		Phase                 string      `json:"phase"`
		InitContainerStatuses []container `json:"initContainerStatuses"`
		ContainerStatuses     []container `json:"containerStatuses"`
	} `json:"status"`
}

type container struct {
	Name  string `json:"name"`
	State struct {
		Waiting struct {
			Reason  string `json:"reason"`
			Message string `json:"message"`
		} `json:"waiting"`
		Terminated struct {
			Reason   string `json:"reason"`
			ExitCode int    `json:"exitCode"`
		} `json:"terminated"`
	} `json:"state"`
}

// lack says what a workload is still short of, or nothing. It counts as `kubectl rollout status` does.
func (w *workload) lack(kind schema.GroupKind) string {
	spec, status := &w.Spec, &w.Status
	wanted, updated, available := spec.Replicas, status.UpdatedReplicas, status.AvailableReplicas
	if kind == daemonSetKind {
		wanted, updated, available = status.DesiredNumberScheduled, status.UpdatedNumberScheduled, status.NumberAvailable
	}
	toUpdate := wanted - spec.UpdateStrategy.RollingUpdate.Partition
	switch {
	case kind == podKind:
		return w.podTrouble()
	case spec.Paused || spec.Suspend || kind == jobKind && status.Conditions.IsTrue("Complete"):
		return ""
	case kind == jobKind:
		return "it has not completed"
	case status.ObservedGeneration < w.Metadata.Generation:
		return "its controller has not seen the change"
	case updated < toUpdate && spec.UpdateStrategy.Type != "OnDelete":
		return fmt.Sprintf("%d of %d pods are updated", updated, toUpdate)
	case kind == deploymentKind && status.Replicas > updated:
		return fmt.Sprintf("%d of its pods are still the old ones", status.Replicas-updated)
	case available < wanted:
		return fmt.Sprintf("%d of %d pods are available", available, wanted)
	}
	return ""
}

// podTrouble says why a pod is not ready, or nothing.
func (w *workload) podTrouble() string {
	status := &w.Status
	if status.Phase == "Succeeded" || status.Conditions.IsTrue("Ready") {
		return ""
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		switch waiting, ended := c.State.Waiting, c.State.Terminated; {
		case waiting.Reason != "":
			return strings.TrimSuffix(fmt.Sprintf("container %s: %s: %s", c.Name, waiting.Reason, waiting.Message), ": ")
		case ended.ExitCode != 0:
			return fmt.Sprintf("container %s: %s, with exit code %d", c.Name, ended.Reason, ended.ExitCode)
		}
	}
	for _, kind := range []string{"PodScheduled", "Ready"} {
		if c := status.Conditions.Find(kind); c.Status == metav1.ConditionFalse {
			return c.Reason + ": " + c.Message
		}
	}
	return "it is " + cmp.Or(status.Phase, "Pending")
}

// awaitWorkloads returns nil once each workload has been seen ready, and otherwise says what keeps the others.
func (j *job) awaitWorkloads(ctx context.Context) error {
	waiting := slices.DeleteFunc(slices.Clone(j.objects), func(object *kube.Object) bool {
		return !slices.Contains(workloadKinds, object.GroupVersionKind().GroupKind())
	})
	for {
		isLast := time.Since(j.began) >= j.Wait
		var problems []error
		waiting = slices.DeleteFunc(waiting, func(object *kube.Object) bool {
			err := j.checkReady(ctx, object, isLast)
			problems = append(problems, err)
			return err == nil
		})
		// An API server that is away for a moment is waited for too: the addon may be its network.
		if err := errors.Join(problems...); err == nil || isLast || kube.Denied(err) {
			return err
		}
		if err := kube.Pause(ctx, pollEvery); err != nil {
			return err
		}
	}
}

// checkReady returns nil if a workload is ready. With explain, its error names a pod and that pod's reason.
func (j *job) checkReady(ctx context.Context, want *kube.Object, explain bool) error {
	ref := channel.RefOf(want)
	resource, err := j.resourceOf(ctx, want)
	if err != nil {
		return err
	}
	live, err := j.client.Get(ctx, resource, ref.Namespace, ref.Name)
	switch {
	case err != nil:
		return err
	case live == nil && ref.GroupKind() == jobKind:
		// It may have been cleaned away as soon as it had finished.
		return nil
	case live == nil:
		return fmt.Errorf("%s was deleted while nodectl waited for it", ref)
	}
	var w workload
	if err := kube.Decode(live, &w); err != nil {
		return err
	}
	lack := w.lack(ref.GroupKind())
	if lack == "" {
		return nil
	}
	if explain && w.Spec.Selector != nil {
		lack += j.causeOf(ctx, &w)
	}
	return fmt.Errorf("%s is not ready after %s: %s", ref, j.Wait, lack)
}

// causeOf tells of a workload's newest pod that is not ready, or else of why it has none.
func (k *Kind) causeOf(ctx context.Context, w *workload) string {
	var newest *workload
	query := kube.Query{Namespace: w.Metadata.Namespace, Labels: metav1.FormatLabelSelector(w.Spec.Selector)}
	err := k.client.Each(ctx, kube.Pods, query, func(object *kube.Object) bool {
		pod := &workload{}
		if kube.Decode(object, pod) == nil && pod.podTrouble() != "" && pod.Metadata.DeletionTimestamp == nil &&
			(newest == nil || newest.Metadata.CreationTimestamp.Before(&pod.Metadata.CreationTimestamp)) {
			newest = pod
		}
		return true
	})
	switch conditions := w.Status.Conditions; {
	case err != nil:
		return "; " + err.Error()
	case newest != nil:
		return fmt.Sprintf("; pod %s: %s", newest.Metadata.Name, newest.podTrouble())
	case conditions.IsTrue("ReplicaFailure"):
		return "; " + conditions.Find("ReplicaFailure").Message
	case conditions.IsTrue("Failed"):
		return "; " + conditions.Find("Failed").Message
	}
	return ""
}
