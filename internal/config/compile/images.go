package compile

import (
	"context"
	"errors"
	"slices"

	"nodectl/internal/config/spec"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/image"
)

// images declares the pulls, after the runtime and its configuration.
func (c *compiler) images(ctx context.Context) {
	if len(c.spec.Images) == 0 {
		return
	}
	runtime := c.containerRuntime()
	if runtime != image.Containerd && runtime != image.Docker {
		c.fail(c.spec.Images[0].At.Errorf("cannot pull images with %q; set cluster.containerRuntime to containerd or docker", runtime))
		return
	}
	inputs := c.filesUnder("/etc/" + string(runtime) + "/")
	for _, edit := range c.spec.Edits {
		if within(edit.Path, "/etc/"+string(runtime)) && len(edit.After) == 0 {
			inputs = append(inputs, tasks.NewID("edit", edit.Name))
		}
	}
	if service := unitID(string(runtime) + ".service"); c.byID[service] != nil {
		inputs = append(inputs, service)
	}
	seen := map[image.Reference]bool{}
	add := func(at spec.Position, name string, archive content.Digest) {
		reference, err := image.ParseReference(name)
		if err != nil {
			c.fail(at.Errorf("cannot pull the image %q: %w", name, err))
		}
		if err != nil || seen[reference] {
			return
		}
		seen[reference] = true
		e := c.add(at, tasks.NewID("image", name), &image.Desired{Runtime: runtime, Archive: archive})
		// An image that leaves the spec is left to the kubelet's collector, so that a rollback needs no registry.
		e.After, e.Keep = slices.Clone(inputs), true
	}
	// Archives come first, so that an image which is also named is not pulled.
	for _, declared := range c.spec.Images {
		if declared.Archive == "" {
			continue
		}
		archive, names, err := c.imageArchive(ctx, declared)
		if err != nil && !errors.Is(err, fetch.ErrNoNetwork) {
			c.fail(declared.At.Errorf("cannot import the images of %s: %w", fetch.Redact(declared.Archive), err))
		}
		for _, name := range names {
			add(declared.At, name, archive)
		}
	}
	for _, declared := range c.spec.Images {
		if declared.Archive == "" {
			add(declared.At, declared.Name, "")
		}
	}
}

// containerRuntime is the cluster's, else Docker if the spec declares its service, else containerd.
func (c *compiler) containerRuntime() image.Runtime {
	if cluster := c.spec.Cluster; cluster != nil && cluster.ContainerRuntime != "" {
		return image.Runtime(cluster.ContainerRuntime)
	}
	if c.byID[unitID("docker.service")] != nil {
		return image.Docker
	}
	return image.Containerd
}
