//go:build e2e

// Package e2e tests the nodectl binary on real systemd nodes and against real servers. Run it with "make e2e".
package e2e

import (
	"net/http"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// The other tests take these properties of the rig for granted.

func TestRigNodeIsSealedOff(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.WithoutNodectl(), rig.Named("sealed"))

	assert.Equal(t, "running", node.Sh("systemctl is-system-running || systemctl --failed"))
	assert.Equal(t, "sealed", node.Sh("uname -n"))
	assert.Empty(t, node.Sh("ip route; ip -6 route show default; ss -Htln"))
	assert.Equal(t, "true", node.Sh("echo $AWS_EC2_METADATA_DISABLED"))
	assert.Equal(t, "true", node.Sh("systemd-run --quiet --pipe printenv AWS_EC2_METADATA_DISABLED"))
	assert.Equal(t, "ro", node.Sh("findmnt -no OPTIONS -T /proc/sys/vm/swappiness | tail -1 | cut -d, -f1"))
	assert.Equal(t, "rw", node.Sh("findmnt -no OPTIONS -T /proc/sys/net/ipv4/ip_forward | tail -1 | cut -d, -f1"))

	assert.Equal(t, "bpf_fs", node.Sh("! mountpoint -q /sys/fs/bpf && mount -t bpf bpf /sys/fs/bpf && stat -fc %T /sys/fs/bpf"))

	node.Network.Serve("127.0.0.1:80", http.NotFoundHandler())
	assert.Equal(t, "404 page not found", node.Sh("curl -s http://127.0.0.1/"))
}

func TestRigBootsEachSystemd(t *testing.T) {
	t.Parallel()
	for _, version := range []int{247, 252, 257} {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			t.Parallel()
			node := rig.NewNode(t, rig.WithoutNodectl(), rig.Systemd(version))
			assert.Equal(t, version, node.SystemdVersion())
			assert.Equal(t, "running", node.Sh("systemctl is-system-running || systemctl --failed"))

			node.Write("/etc/containers/systemd/web.container", "[Container]\nImage=localhost/web\n")
			hasQuadlet := node.Sh("systemctl daemon-reload; systemctl show web -P LoadState") == "loaded"
			assert.Equal(t, version == 257, hasQuadlet)
		})
	}
}

func TestRigNodeKeepsItsDiskAndLosesItsProcesses(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.WithoutNodectl())
	const bootID = "/proc/sys/kernel/random/boot_id"
	first := node.Read(bootID)
	node.Write("/etc/it's kept", "kept\n")
	node.Write("/run/lost", "")

	sleeper := node.Start("sleep", "600")
	require.True(t, sleeper.Signal(syscall.SIGKILL))
	assert.Equal(t, 137, sleeper.Wait().Code)

	sleeper = node.Start("sleep", "600")
	node.Cut()
	assert.NotZero(t, sleeper.Wait().Code)
	node.Boot()
	second := node.Read(bootID)
	node.Reboot()

	assert.NotEqual(t, first, second)
	assert.NotEqual(t, second, node.Read(bootID))
	assert.Equal(t, "kept\n", node.Read("/etc/it's kept"))
	assert.False(t, node.Exists("/run/lost"))
}

func TestRigClusterChecksAndRecordsRequests(t *testing.T) {
	t.Parallel()
	kube := rig.NewKube(t, rig.Audit())
	node := rig.NewNode(t, rig.WithoutNodectl(), rig.InNetwork(kube.Network))
	node.Eventually(time.Minute, "curl -fsk https://127.0.0.1:6443/readyz")

	refused := kube.TryKubectl("--kubeconfig", kube.User("guest").File(), "--server=https://127.0.0.1:6443", "get", "--raw=/api/v1/secrets")
	assert.Contains(t, refused.Stderr, `User "guest" cannot list`)
	requests := kube.Requests("guest")
	require.Len(t, requests, 1)
	assert.Equal(t, "list secrets", requests[0].Verb+" "+requests[0].Object.Resource)
}
