package kube

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Manager is the field manager of all writes but those of Apply, which names its own.
const Manager = "nodectl"

// NewObject returns an object that has its kind and name, and nothing else.
func NewObject(r Resource, namespace, name string) *Object {
	object := &Object{}
	object.SetAPIVersion(r.APIVersion())
	object.SetKind(r.Kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// Decode fills a struct with the fields of an object that it has JSON tags for.
func Decode(object *Object, into any) error {
	data, err := json.Marshal(object.Object)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}

func (conn *connection) at(r Resource, namespace string) dynamic.ResourceInterface {
	if !r.Namespaced {
		namespace = ""
	}
	return conn.dynamic.Resource(schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Name}).Namespace(namespace)
}

// Get returns an object, or nil if there is none.
func (c *Client) Get(ctx context.Context, r Resource, namespace, name string) (object *Object, err error) {
	err = c.call(ctx, readDeadline, func(ctx context.Context, conn *connection) (err error) {
		object, err = conn.at(r, namespace).Get(ctx, name, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

func (c *Client) write(ctx context.Context, r Resource, namespace string, request func(context.Context, dynamic.ResourceInterface) (*Object, error)) (result *Object, err error) {
	err = c.call(ctx, writeDeadline, func(ctx context.Context, conn *connection) (err error) {
		result, err = request(ctx, conn.at(r, namespace))
		return err
	})
	return result, err
}

// Create fails with AlreadyExists if the name is taken.
func (c *Client) Create(ctx context.Context, r Resource, object *Object) (*Object, error) {
	return c.write(ctx, r, object.GetNamespace(), func(ctx context.Context, api dynamic.ResourceInterface) (*Object, error) {
		return api.Create(ctx, object, metav1.CreateOptions{FieldManager: Manager, FieldValidation: metav1.FieldValidationStrict})
	})
}

// Update fails with Conflict if the object has changed since it was read.
func (c *Client) Update(ctx context.Context, r Resource, object *Object) (*Object, error) {
	return c.write(ctx, r, object.GetNamespace(), func(ctx context.Context, api dynamic.ResourceInterface) (*Object, error) {
		return api.Update(ctx, object, metav1.UpdateOptions{FieldManager: Manager})
	})
}

// ApplyOptions say in whose name an object is applied, and whether for real.
type ApplyOptions struct {
	Manager string
	DryRun  bool
}

// Apply is a forced server-side apply with strict field validation.
func (c *Client) Apply(ctx context.Context, r Resource, object *Object, how ApplyOptions) (*Object, error) {
	data, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: how.Manager, Force: new(true), FieldValidation: metav1.FieldValidationStrict}
	if how.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return c.write(ctx, r, object.GetNamespace(), func(ctx context.Context, api dynamic.ResourceInterface) (*Object, error) {
		return api.Patch(ctx, object.GetName(), types.ApplyPatchType, data, options)
	})
}

// Patch changes an object, or a subresource such as its status.
func (c *Client) Patch(ctx context.Context, r Resource, namespace, name string, kind types.PatchType, patch []byte, subresource ...string) (*Object, error) {
	return c.write(ctx, r, namespace, func(ctx context.Context, api dynamic.ResourceInterface) (*Object, error) {
		return api.Patch(ctx, name, kind, patch, metav1.PatchOptions{FieldManager: Manager}, subresource...)
	})
}

// MergeAs sends a merge patch in the name of another field manager.
func (c *Client) MergeAs(ctx context.Context, manager string, r Resource, object *Object, patch string) (*Object, error) {
	return c.write(ctx, r, object.GetNamespace(), func(ctx context.Context, api dynamic.ResourceInterface) (*Object, error) {
		return api.Patch(ctx, object.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
	})
}

// Annotate sets one annotation or, given nil, removes it.
func (c *Client) Annotate(ctx context.Context, r Resource, namespace, name, key string, value *string) error {
	annotation, err := json.Marshal(map[string]*string{key: value})
	if err == nil {
		_, err = c.Patch(ctx, r, namespace, name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, annotation))
	}
	return err
}

// Delete removes the object that has a UID, and what it owns. If it is gone,
// or another has taken its name, there is nothing to do.
func (c *Client) Delete(ctx context.Context, r Resource, namespace, name string, uid types.UID) error {
	return c.delete(ctx, r, namespace, name, uid, metav1.DeletePropagationBackground)
}

// DeleteAlone is Delete, but leaves what the object owns.
func (c *Client) DeleteAlone(ctx context.Context, r Resource, namespace, name string, uid types.UID) error {
	return c.delete(ctx, r, namespace, name, uid, metav1.DeletePropagationOrphan)
}

func (c *Client) delete(ctx context.Context, r Resource, namespace, name string, uid types.UID, owned metav1.DeletionPropagation) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: &owned}
	_, err := c.write(ctx, r, namespace, func(ctx context.Context, api dynamic.ResourceInterface) (*Object, error) {
		return nil, api.Delete(ctx, name, options)
	})
	if apierrors.IsConflict(err) {
		if live, failure := c.Get(ctx, r, namespace, name); failure == nil && (live == nil || live.GetUID() != uid) {
			return nil
		}
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
