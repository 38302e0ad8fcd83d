//go:build e2e

package e2e

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

func TestAGardenerWorkerApplies(t *testing.T) {
	t.Parallel()
	node, registry := nodeWithRegistry(t, rig.OwnRelease())
	registry.Push("gardener-project/releases/hyperkube:v1.34.3", node.Layer(`printf '#!/bin/sh\nexec sleep infinity\n' >kubelet`))
	original, err := os.ReadFile(rig.Repo(t, "../shared/data/gardener/osc/reconstructed-worker.yaml"))
	require.NoError(t, err)
	config := strings.NewReplacer("europe-docker.pkg.dev", rig.RegistryAddress, "registry.k8s.io", rig.RegistryAddress).Replace(string(original))
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: pool}, data: {osc.yaml: " + base64.StdEncoding.EncodeToString([]byte(config)) + "}}"
	const listing = "find /etc/containerd /etc/systemd/system /opt/bin /var/bin -printf '%p %m\n' 2>/dev/null | sort; cat /etc/containerd/config.toml"
	node.Sh("systemctl start containerd")
	before := node.Try(listing).Stdout

	node.Apply(secret)
	assert.Equal(t, "active active 600", node.Sh("echo $(systemctl is-active kubelet containerd) $(stat -c %a /etc/systemd/system/kubelet.service)"))
	loaded := node.Sh("journalctl -u containerd -o cat | grep 'Start cri plugin with config' | tail -1")
	assert.Contains(t, loaded, "SandboxImage:"+rig.RegistryAddress+"/pause:3.10")
	assert.Contains(t, loaded, "SystemdCgroup:true")
	assert.Regexp(t, `cri +\S+ +ok`, node.Sh("ctr plugins list"))

	registry.Stop()
	assert.Empty(t, node.Apply(config).Actions(), "the Secret means what it holds")
	node.Nodectl("rollback", "--to", "0")
	assert.Equal(t, before, node.Try(listing).Stdout)
}
