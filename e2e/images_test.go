//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const (
	pulledImage = rig.RegistryAddress + "/app:1"
	listImages  = "ctr --namespace k8s.io images list --quiet"
	withRuntime = `
apiVersion: nodectl/v1
services: [{name: containerd, state: running, health: {settle: 100ms}}]
`
)

// nodeWithRegistry returns a node whose containerd is stopped, and a registry that has pulledImage.
func nodeWithRegistry(t *testing.T, options ...rig.Option) (*rig.Node, *rig.Registry) {
	t.Helper()
	// containerd stacks overlays, which cannot be done on the overlay that is the node's root.
	node := rig.NewNode(t, append(options, rig.Bind(t.TempDir(), "/var/lib/containerd"))...)
	registry := rig.NewRegistry(t, node.Network)
	registry.Push("app:1", node.Layer(""), "true")
	return node, registry
}

func TestImageIsPulledOnceContainerdIsUp(t *testing.T) {
	t.Parallel()
	node, registry := nodeWithRegistry(t)
	spec := withRuntime + "images: [" + pulledImage + "]"

	assert.Contains(t, node.Plan(spec).Actions(), "create image:"+pulledImage)
	assert.Contains(t, node.Apply(spec).Actions(), "create image:"+pulledImage)
	assert.Contains(t, node.Sh(listImages), pulledImage)

	node.Sh("ctr --namespace k8s.io images remove " + pulledImage)
	assert.Equal(t, []string{"image:" + pulledImage}, node.Apply(spec).Drifted())
	assert.Contains(t, node.Sh(listImages), pulledImage)

	// With the image there, neither the registry nor any program is needed.
	registry.Stop()
	assert.Equal(t, "unchanged", node.Apply(spec).Result)
	assert.Equal(t, "1", node.Sh("strace -f -e trace=execve -o /tmp/trace nodectl apply >&2; grep -c execve /tmp/trace"))

	// A runtime that was down is no reason to pull.
	node.Sh("systemctl stop containerd")
	assert.NotContains(t, node.Apply(spec).Actions(), "create image:"+pulledImage)

	// A release keeps the image, so the way back needs no registry.
	node.Apply(withRuntime)
	assert.Contains(t, node.Sh(listImages), pulledImage)
	node.Nodectl("rollback")
	assert.Contains(t, node.Sh(listImages), pulledImage)

	node.Nodectl("rollback", "--to", "0")
	assert.NotContains(t, node.Sh("systemctl start containerd; "+listImages), pulledImage)
}

func TestImageThatCannotBePulledUndoesTheRun(t *testing.T) {
	t.Parallel()
	node, _ := nodeWithRegistry(t)
	node.Apply(withRuntime)

	report := node.TryApply(withRuntime + "images: [" + pulledImage + ", " + rig.RegistryAddress + "/app:missing]")

	require.Equal(t, 4, report.Exit.Code, "%s", report)
	assert.Equal(t, "image:"+rig.RegistryAddress+"/app:missing", report.Error.Task)
	assert.Contains(t, report.String(), "not found")
	assert.NotContains(t, node.Sh(listImages), pulledImage)
}

func TestImageIsPulledByDefaultTagAndDigestThroughAMirror(t *testing.T) {
	t.Parallel()
	node, registry := nodeWithRegistry(t)
	digest := registry.Push("tiny:latest", node.Layer(""), "true")
	const tiny = "127.0.0.1:5999/tiny" // nothing listens there
	spec := withRuntime + `
images: ["` + tiny + `", "` + tiny + `:ignored@` + digest + `"]
files:
  - {path: "/etc/containerd/certs.d/127.0.0.1:5999/hosts.toml", content: '[host."http://` + rig.RegistryAddress + `"]'}
`
	node.Apply(spec)

	assert.Subset(t, strings.Fields(node.Sh(listImages)), []string{tiny + ":latest", tiny + "@" + digest})
	assert.Equal(t, "unchanged", node.Apply(spec).Result)
}

func TestImageIsPulledThroughDocker(t *testing.T) {
	t.Parallel()
	node, registry := nodeWithRegistry(t, rig.OwnRelease())
	node.Put(rig.Tool(t, "dockerd"), "/usr/local/bin/dockerd")
	node.Put(rig.Tool(t, "docker"), "/usr/local/bin/docker")
	spec := `
apiVersion: nodectl/v1
services:
  - name: docker
    unit: |
      [Service]
      ExecStart=/usr/local/bin/dockerd --storage-driver=vfs --bridge=none --iptables=false
    health: none
images: [` + pulledImage + `]
`
	assert.Contains(t, node.Apply(spec).Actions(), "create image:"+pulledImage)
	assert.Equal(t, pulledImage, node.Sh("docker images --format '{{.Repository}}:{{.Tag}}'"))

	registry.Stop()
	assert.Equal(t, "unchanged", node.Apply(spec).Result)
}

func TestImageIsImportedFromAnArchive(t *testing.T) {
	t.Parallel()
	node, registry := nodeWithRegistry(t)
	node.Sh("systemctl start containerd; ctr images pull --plain-http " + pulledImage + "; ctr images export /root/app.tar " + pulledImage +
		"; ctr images remove --sync " + pulledImage)
	registry.Stop()
	spec := withRuntime + "images: [{archive: /root/app.tar}]"

	node.Apply(spec)
	assert.Contains(t, node.Sh(listImages), pulledImage)
	assert.Equal(t, "unchanged", node.Apply(spec).Result)

	node.Nodectl("rollback", "--to", "0")
	assert.NotContains(t, node.Sh(listImages), pulledImage)
	node.Sh("rm /root/app.tar")
	node.Nodectl("rollback", "--to", "1")
	assert.Contains(t, node.Sh(listImages), pulledImage)
}
