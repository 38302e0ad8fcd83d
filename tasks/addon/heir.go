package addon

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nodectl/internal/remote/kube"
)

var daemonSetKind = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}

// heirOf returns the declared DaemonSet that would adopt the pods of one that is deleted, or nil.
// The heir then replaces them one by one, so a new name is no reason for all of them to stop at once.
func (s *survey) heirOf(old *kube.Object) *kube.Object {
	if old.GroupVersionKind().GroupKind() != daemonSetKind {
		return nil
	}
	podLabels, _, _ := unstructured.NestedStringMap(old.Object, "spec", "template", "metadata", "labels")
	var heir *kube.Object
	for ref, claim := range s.claims {
		var declared workload
		if ref.GroupKind() != daemonSetKind || ref.Namespace != old.GetNamespace() || kube.Decode(claim.object, &declared) != nil {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(declared.Spec.Selector); err != nil || !selector.Matches(labels.Set(podLabels)) {
			continue
		}
		if heir != nil {
			// Either of the two might adopt a pod.
			return nil
		}
		heir = claim.object
	}
	if heir != nil {
		generation, _ := strconv.Atoi(old.GetAnnotations()[generationAnnotation])
		s.mu.Lock()
		defer s.mu.Unlock()
		s.adoptedGeneration = max(s.adoptedGeneration, generation)
	}
	return heir
}

// generationAnnotation numbers a DaemonSet's templates. Its controller takes any pod with that number for up to date.
const generationAnnotation = "deprecated.daemonset.template.generation"

// asCreated numbers a new DaemonSet's template above those of the pods that it may adopt, or it would never replace them.
func (j *job) asCreated(want *kube.Object) *kube.Object {
	if j.AdoptedGeneration == 0 || want.GroupVersionKind().GroupKind() != daemonSetKind {
		return want
	}
	numbered := want.DeepCopy()
	numbered.SetAnnotations(labels.Merge(want.GetAnnotations(), labels.Set{generationAnnotation: strconv.Itoa(j.AdoptedGeneration + 1)}))
	return numbered
}

// heirsOf returns the heirs of an addon's DaemonSets.
func (s *survey) heirsOf(ctx context.Context, inv *inventory) (heirs []*kube.Object, err error) {
	for _, it := range inv.Objects {
		if it.GroupKind() != daemonSetKind {
			continue
		}
		live, err := s.liveObject(ctx, it)
		if err != nil {
			return nil, err
		}
		if live != nil && s.heirOf(live) != nil {
			heirs = append(heirs, s.heirOf(live))
		}
	}
	return heirs, nil
}

func runsOn(daemonSet, node *kube.Object) bool {
	selector, _, _ := unstructured.NestedStringMap(daemonSet.Object, "spec", "template", "spec", "nodeSelector")
	return labels.SelectorFromSet(selector).Matches(labels.Set(node.GetLabels()))
}
