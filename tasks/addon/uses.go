package addon

import (
	"context"
	"fmt"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
)

// referencePrefix begins the annotations in which Gardener's workloads name what they use.
const referencePrefix = "reference.resources.gardener.cloud/"

var workloads = []kube.Resource{
	{Group: "apps", Version: "v1", Name: "daemonsets", Namespaced: true},
	{Group: "apps", Version: "v1", Name: "deployments", Namespaced: true},
	{Group: "apps", Version: "v1", Name: "statefulsets", Namespaced: true},
	{Group: "batch", Version: "v1", Name: "cronjobs", Namespaced: true},
	{Group: "batch", Version: "v1", Name: "jobs", Namespaced: true},
	{Version: "v1", Name: "pods", Namespaced: true},
}

func mountable(ref channel.Ref) bool {
	return ref.Group == "" && (ref.Kind == kube.Secrets.Kind || ref.Kind == kube.ConfigMaps.Kind)
}

// uses knows which Secrets and ConfigMaps workloads refer to. It reads a namespace once.
type uses struct {
	client *kube.Client
	// going are workloads that do not count, and neither do the pods that they control.
	going []item

	mu   sync.Mutex
	read map[string]bool
	used map[channel.Ref]bool
}

func newUses(client *kube.Client) *uses {
	return &uses{client: client, read: map[string]bool{}, used: map[channel.Ref]bool{}}
}

func (u *uses) of(ctx context.Context, ref channel.Ref) (bool, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	// Stop at the first user, which spares listing the pods of a large cluster.
	for i := 0; i < len(workloads) && !u.used[ref]; i++ {
		key := ref.Namespace + "/" + workloads[i].Name
		if u.read[key] {
			continue
		}
		err := u.client.Each(ctx, workloads[i], kube.Query{Namespace: ref.Namespace}, func(workload *kube.Object) bool {
			if u.counts(workload) {
				u.scan(ref.Namespace, "", workload.Object)
			}
			return true
		})
		if err != nil {
			return false, fmt.Errorf("cannot tell whether %s is in use: %w", ref, err)
		}
		u.read[key] = true
	}
	return u.used[ref], nil
}

func (u *uses) counts(workload *kube.Object) bool {
	if owner := metav1.GetControllerOfNoCopy(workload); owner != nil && (item{UID: owner.UID}).in(u.going) {
		return false
	}
	phase, _, _ := unstructured.NestedString(workload.Object, "status", "phase")
	return phase != "Succeeded" && phase != "Failed" && !itemOf(workload).in(u.going)
}

// scan finds references at any depth, so that it need not know where each kind keeps its pod.
func (u *uses) scan(namespace, parent string, value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			u.scan(namespace, parent, element)
		}
	case map[string]any:
		for key, field := range value {
			if name, isText := field.(string); !isText {
				u.scan(namespace, key, field)
			} else if kind := referredKind(parent, key); kind != "" {
				u.used[channel.Ref{Kind: kind, Namespace: namespace, Name: name}] = true
			}
		}
	}
}

// referredKind is the kind of object that a field names, if it is one of the two.
func referredKind(parent, key string) string {
	switch parent = strings.ToLower(parent); {
	case key == "secretName", key == "name" && strings.Contains(parent, "secret"), strings.HasPrefix(key, referencePrefix+"secret-"):
		return kube.Secrets.Kind
	case key == "name" && strings.HasPrefix(parent, "configmap"), strings.HasPrefix(key, referencePrefix+"configmap-"):
		return kube.ConfigMaps.Kind
	}
	return ""
}
