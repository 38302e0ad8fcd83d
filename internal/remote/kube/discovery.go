package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is where the objects of one kind are served.
type Resource struct {
	Group      string `json:"-"`
	Version    string `json:"-"`
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	Namespaced bool   `json:"namespaced"`
}

// Resources that every cluster has, and that so need no discovery.
var (
	ConfigMaps = Resource{Version: "v1", Name: "configmaps", Kind: "ConfigMap", Namespaced: true}
	Namespaces = Resource{Version: "v1", Name: "namespaces", Kind: "Namespace"}
	Nodes      = Resource{Version: "v1", Name: "nodes", Kind: "Node"}
	Pods       = Resource{Version: "v1", Name: "pods", Kind: "Pod", Namespaced: true}
	Secrets    = Resource{Version: "v1", Name: "secrets", Kind: "Secret", Namespaced: true}
	Leases     = Resource{Group: "coordination.k8s.io", Version: "v1", Name: "leases", Kind: "Lease", Namespaced: true}
)

// APIVersion is as an object spells it.
func (r Resource) APIVersion() string {
	return schema.GroupVersion{Group: r.Group, Version: r.Version}.String()
}

// UnknownKindError means that the server does not serve a kind, or not yet.
type UnknownKindError struct{ Kind schema.GroupVersionKind }

func (e *UnknownKindError) Error() string {
	return fmt.Sprintf("the API server does not serve %s in %s", e.Kind.Kind, strings.TrimSuffix(e.Kind.GroupVersion().String(), "/"))
}

// Find returns the resource of a kind; with no version, in any version that has
// it. It asks about that one group, so a broken aggregated API elsewhere is no obstacle.
func (c *Client) Find(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	versions := []string{kind.Version}
	if kind.Version == "" {
		var err error
		if versions, err = c.versionsOf(ctx, kind.Group); err != nil {
			return Resource{}, err
		}
	}
	for _, version := range versions {
		resources, err := c.resourcesOf(ctx, kind.Group, version)
		if err != nil {
			return Resource{}, err
		}
		if i := slices.IndexFunc(resources, func(r Resource) bool { return r.Kind == kind.Kind }); i >= 0 {
			return resources[i], nil
		}
	}
	return Resource{}, &UnknownKindError{Kind: kind}
}

// Rediscover forgets which kinds are served, as is needed after a CRD is applied.
func (c *Client) Rediscover() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.served)
}

// versionsOf returns a group's versions, the preferred one first.
func (c *Client) versionsOf(ctx context.Context, group string) ([]string, error) {
	if group == "" {
		return []string{"v1"}, nil
	}
	var answer struct {
		Versions []struct {
			Version string `json:"version"`
		} `json:"versions"`
	}
	if err := c.GetJSON(ctx, "/apis/"+group, &answer); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("cannot look up the API group %s: %w", group, err)
	}
	var versions []string
	for _, v := range answer.Versions {
		versions = append(versions, v.Version)
	}
	return versions, nil
}

func (c *Client) resourcesOf(ctx context.Context, group, version string) ([]Resource, error) {
	path := "/apis/" + group + "/" + version
	if group == "" {
		path = "/api/" + version
	}
	// The lock is held across the request, so that callers who want the same group ask once.
	c.mu.Lock()
	defer c.mu.Unlock()
	if resources, ok := c.served[path]; ok {
		return resources, nil
	}
	var answer struct {
		Resources []Resource `json:"resources"`
	}
	if err := c.GetJSON(ctx, path, &answer); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("cannot look up the kinds under %s: %w", path, err)
	}
	resources := slices.DeleteFunc(answer.Resources, func(r Resource) bool { return strings.Contains(r.Name, "/") })
	for i := range resources {
		resources[i].Group, resources[i].Version = group, version
	}
	c.served[path] = resources
	return resources, nil
}
