package addon

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
)

// This file makes a server-side apply accept the manifests that `kubectl apply` does.

var deploymentKind = schema.GroupKind{Group: "apps", Kind: "Deployment"}

// resourceOf finds where an object is served. It gives a namespace to an object that needs one, and takes it from any other.
func (k *Kind) resourceOf(ctx context.Context, object *kube.Object) (kube.Resource, error) {
	resource, err := k.client.Find(ctx, object.GroupVersionKind())
	switch named := object.GetNamespace() != ""; {
	case err != nil:
	case resource.Namespaced && !named:
		// Not that of the kubeconfig's context, which may differ from node to node.
		object.SetNamespace(metav1.NamespaceDefault)
	case !resource.Namespaced && named:
		object.SetNamespace("")
	}
	return resource, err
}

// placeAll settles the namespaces, and so the identities, of the objects whose kinds the server knows.
// If two turn out to be the same object, the last one wins.
func (k *Kind) placeAll(ctx context.Context, objects []*kube.Object) ([]*kube.Object, error) {
	last := map[channel.Ref]*kube.Object{}
	for _, object := range objects {
		if _, err := k.resourceOf(ctx, object); kube.NoAccess(err) {
			return nil, err
		}
		last[channel.RefOf(object)] = object
	}
	return slices.DeleteFunc(objects, func(object *kube.Object) bool { return last[channel.RefOf(object)] != object }), nil
}

// stopRolling removes the settings that the server filled in for a rolling update. An apply cannot, since they have no owner.
const stopRolling = `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`

// stopsRolling reports whether a Deployment changes its strategy to Recreate.
func stopsRolling(want, live *kube.Object) bool {
	if live == nil || want.GroupVersionKind().GroupKind() != deploymentKind {
		return false
	}
	strategy, _, _ := unstructured.NestedMap(want.Object, "spec", "strategy")
	_, rolls, _ := unstructured.NestedMap(live.Object, "spec", "strategy", "rollingUpdate")
	return rolls && strategy["type"] == "Recreate" && strategy["rollingUpdate"] == nil
}

// dryRun returns the object that applying would give.
func (k *Kind) dryRun(ctx context.Context, resource kube.Resource, want, live *kube.Object) (*kube.Object, error) {
	options := kube.ApplyOptions{Manager: fieldManager, DryRun: true}
	if !stopsRolling(want, live) {
		return k.client.Apply(ctx, resource, want, options)
	}
	rest := want.DeepCopy()
	unstructured.RemoveNestedField(rest.Object, "spec", "strategy")
	wouldBe, err := k.client.Apply(ctx, resource, rest, options)
	if err != nil {
		return nil, err
	}
	return wouldBe, unstructured.SetNestedStringMap(wouldBe.Object, map[string]string{"type": "Recreate"}, "spec", "strategy")
}
