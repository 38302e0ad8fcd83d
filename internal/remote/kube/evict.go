package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// Evict asks once for a pod to be deleted. The server refuses with TooManyRequests while a PodDisruptionBudget
// forbids that. If the pod is gone, or another has taken its name, there is nothing to do.
func (c *Client) Evict(ctx context.Context, namespace, name string, uid types.UID) error {
	const eviction = `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q},"deleteOptions":{"preconditions":{"uid":%q}}}`
	err := c.call(ctx, writeDeadline, func(ctx context.Context, conn *connection) error {
		return conn.rest.Post().AbsPath("/api/v1/namespaces", namespace, Pods.Name, name, "eviction").
			SetHeader("Content-Type", "application/json").Body(fmt.Appendf(nil, eviction, name, uid)).MaxRetries(0).Do(ctx).Error()
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
