package addon

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

// needsUpdate is the annotation that `kops rolling-update` acts on.
const needsUpdate = "kops.k8s.io/needs-update"

// roleSelectors cover the labels of Kubernetes both before and since 1.24.
func roleSelectors(role string) []string {
	switch role {
	case "":
		return nil
	case "control-plane":
		return []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "kubernetes.io/role=master"}
	case "workers":
		return []string{"node-role.kubernetes.io/node", "node-role.kubernetes.io/worker", "kubernetes.io/role=node"}
	}
	return []string{""}
}

// markNodes asks for the nodes of a role to be replaced.
func (k *Kind) markNodes(ctx context.Context, role string) error {
	unmarked := map[string]bool{}
	for _, selector := range roleSelectors(role) {
		err := k.client.Each(ctx, kube.Nodes, kube.Query{Labels: selector}, func(node *kube.Object) bool {
			if _, marked := node.GetAnnotations()[needsUpdate]; !marked {
				unmarked[node.GetName()] = true
			}
			return true
		})
		if err != nil {
			return fmt.Errorf("cannot mark nodes for a rolling update: %w", err)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for name := range unmarked {
		group.Go(func() error {
			if err := k.client.Annotate(ctx, kube.Nodes, "", name, needsUpdate, new("")); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("cannot mark the Node %s for a rolling update: %w", name, err)
			}
			crash.Point("addon-node")
			return nil
		})
	}
	return group.Wait()
}
