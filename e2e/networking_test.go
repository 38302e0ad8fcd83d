//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/tartest"
)

const cniSpec = "apiVersion: nodectl/v1\nassets: [{source: /root/cni.tgz}]\n"

// cniBundle has every binary that some mode needs.
func cniBundle(t *testing.T) []byte {
	t.Helper()
	const lyft = "cni-ipvlan-vpc-k8s-"
	return tartest.Binaries(t, "bridge", "host-local", "loopback", "ptp", "portmap", "flannel",
		lyft+"ipam", lyft+"ipvlan", lyft+"tool", lyft+"unnumbered-ptp")
}

// networkingOf lists what the modes leave on a node.
func networkingOf(node *rig.Node) []string {
	return strings.Split(node.Sh(`
		find /opt /etc/systemd/system \( -path '/opt/cni/*' -o -name '*flannel*' -o -name '*cilium*' -o -name '*bpf*' \) ! -type d -printf '%f\n' | sort -u
		findmnt -rno FSTYPE,TARGET | grep -E 'bpf|cilium' | sort || true`), "\n")
}

func TestSwitchingModeAndBackWithoutTheAssets(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Write("/root/cni.tgz", string(cniBundle(t)))
	const offload = "flannel-tx-checksum-offload-disable.service"
	canal := []string{"bridge", "flannel", offload, "host-local", "loopback", "portmap", "ptp"}
	cilium := []string{
		"bridge", "flannel", "host-local", "loopback", "nodectl-mount-bpf.service", "portmap", "ptp", "run-cilium-cgroupv2.mount",
		"bpf /sys/fs/bpf", "cgroup2 /run/cilium/cgroupv2",
	}

	for _, step := range []struct {
		mode string
		want []string
	}{{"canal", canal}, {"cilium", cilium}, {"kubenet", []string{"bridge", "host-local", "loopback"}}} {
		node.Apply(cniSpec + "cluster: {networking: {" + step.mode + ": {}}}")
		assert.ElementsMatch(t, step.want, networkingOf(node), step.mode)
		assert.Equal(t, "unchanged", node.Nodectl("apply").Result, step.mode)
	}

	node.Sh("rm -r /root/cni.tgz /etc/nodectl /var/lib/nodectl/cache")
	node.Nodectl("rollback")
	assert.ElementsMatch(t, cilium, networkingOf(node))
	node.Reboot()
	assert.ElementsMatch(t, cilium, networkingOf(node), "the mounts return at boot")

	node.Nodectl("rollback")
	assert.ElementsMatch(t, canal, networkingOf(node))
	assert.Equal(t, "binary portmap", node.Read("/opt/cni/bin/portmap"))
	assert.Equal(t, "enabled", node.Sh("systemctl is-enabled "+offload))
	assert.Equal(t, "inactive", node.Sh("systemctl show -P ActiveState "+offload), "it waits for flannel.1")

	node.Nodectl("rollback", "--to", "0")
	assert.False(t, node.Exists("/opt/cni"))
	assert.Equal(t, []string{""}, networkingOf(node))
}

func TestCiliumLeavesABPFMountThatItFound(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Write("/root/cni.tgz", string(cniBundle(t)))
	node.Sh("mount -t bpf bpf /sys/fs/bpf")

	node.Apply(cniSpec + "cluster: {networking: {cilium: {}}}")
	assert.Equal(t, "unchanged", node.Nodectl("apply").Result)
	node.Apply(cniSpec + "cluster: {networking: {calico: {}}}")
	assert.Equal(t, "bpf", node.Sh("findmnt -no SOURCE /sys/fs/bpf"), "neither stacked nor unmounted")
}
