package drain

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/remote/kube"
)

const cordonAnnotation = "nodectl/cordoned"

// cordon leaves alone a Node that is cordoned already. A machine that has no Node yet has no pods either.
func cordon(ctx context.Context, client *kube.Client, name string) (exists bool, err error) {
	return edit(ctx, client, name, `"true"`, "true", func(node *kube.Object) bool {
		cordoned, _, _ := unstructured.NestedBool(node.Object, "spec", "unschedulable")
		return !cordoned
	})
}

func uncordon(ctx context.Context, client *kube.Client, name string) error {
	_, err := edit(ctx, client, name, "null", "null", func(node *kube.Object) bool { return node.GetAnnotations()[cordonAnnotation] != "" })
	return err
}

// edit sets the annotation and the field to JSON values, if the Node as it is at that moment needs it.
func edit(ctx context.Context, client *kube.Client, name, annotation, unschedulable string, needs func(*kube.Object) bool) (exists bool, err error) {
	const tries = 10
	for range tries {
		var node *kube.Object
		if node, err = client.Get(ctx, kube.Nodes, "", name); node == nil || !needs(node) {
			return node != nil, err
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%s}},"spec":{"unschedulable":%s}}`,
			node.GetResourceVersion(), cordonAnnotation, annotation, unschedulable)
		if _, err = client.Patch(ctx, kube.Nodes, "", name, types.MergePatchType, patch); !apierrors.IsConflict(err) {
			break
		}
	}
	return true, err
}
