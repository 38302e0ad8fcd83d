package compile

import (
	"context"
	"slices"

	"nodectl/tasks"
	"nodectl/tasks/image"
)

// images declares the pulls, after the runtime and its configuration.
func (c *compiler) images(context.Context) {
	if len(c.spec.Images) == 0 {
		return
	}
	runtime := c.containerRuntime()
	if runtime != image.Containerd && runtime != image.Docker {
		c.fail(c.spec.Images[0].At.Errorf("cannot pull images with %q; set cluster.containerRuntime to containerd or docker", runtime))
		return
	}
	inputs := c.filesUnder("/etc/" + string(runtime) + "/")
	if service := unitID(string(runtime) + ".service"); c.byID[service] != nil {
		inputs = append(inputs, service)
	}
	seen := map[image.Reference]bool{}
	for _, declared := range c.spec.Images {
		reference, err := image.ParseReference(declared.Name)
		if err != nil {
			c.fail(declared.At.Errorf("cannot pull the image %q: %w", declared.Name, err))
		}
		if err != nil || seen[reference] {
			continue
		}
		seen[reference] = true
		e := c.add(declared.At, tasks.NewID("image", declared.Name), &image.Desired{Runtime: runtime})
		// An image that leaves the spec is left to the kubelet's collector, so that a rollback needs no registry.
		e.After, e.Keep = slices.Clone(inputs), true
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
