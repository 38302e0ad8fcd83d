//go:build e2e && matrix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// quickStartAndRollback applies the quick start, changes it, and goes back step by step.
func quickStartAndRollback(t *testing.T, node *rig.Node) {
	t.Helper()
	node.Put(rig.Repo(t, "examples/quickstart"), "/root/quickstart")
	node.Nodectl("apply", "-f", "/root/quickstart")
	node.Sh("openssl verify -CAfile /etc/hello/ca.crt /etc/hello/tls.crt")
	assert.Equal(t, "unchanged", node.Nodectl("apply").Result)

	node.Nodectl("apply", "-f", "/root/quickstart", "--set", "port=8081")
	assert.Contains(t, node.Sh("curl -s 127.0.0.1:8081"), "Hello from nodectl")
	node.Nodectl("rollback")
	assert.Contains(t, node.Sh("curl -s 127.0.0.1:8080"), "Hello from nodectl")

	node.Nodectl("rollback", "--to", "0")
	assert.False(t, node.Exists("/etc/hello"))
	assert.NotZero(t, node.Try("curl -s 127.0.0.1:8080").Code)
	node.Sh("nodectl verify")
}

func TestMatrixArm64RunsTheQuickStart(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "nodectl")
	build := exec.Command("nice", "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/nodectl")
	build.Dir, build.Env = rig.Repo(t), append(os.Environ(), "CGO_ENABLED=0", "GOARCH=arm64")
	require.NoError(t, rig.Run(t, build).Err())

	// A wrapper runs it, since binfmt_misc would change this machine's kernel.
	node := rig.NewNode(t, rig.WithoutNodectl())
	node.Put(rig.Tool(t, "qemu-aarch64-static"), "/opt/qemu-aarch64")
	node.Put(binary, "/opt/nodectl")
	node.Write("/usr/local/bin/nodectl", "#!/bin/sh\nexec /opt/qemu-aarch64 /opt/nodectl \"$@\"\n")
	node.Sh("chmod +x /usr/local/bin/nodectl")

	quickStartAndRollback(t, node)
}

func TestMatrixTheRPMInstallsUpgradesAndGoes(t *testing.T) {
	t.Parallel()
	packages, err := filepath.Glob(filepath.Join(releaseDir(t), "*.rpm"))
	require.NoError(t, err)
	require.Len(t, packages, 1)
	node := rig.NewNode(t, rig.WithoutNodectl(), rig.Packages("rpm"))
	node.Put(packages[0], "/root/nodectl.rpm")
	// Debian's rpm has no record of the programs that dpkg installed.
	const rpm = "rpm --force-debian --nodeps "

	node.Sh(rpm + "--install /root/nodectl.rpm")
	assert.Empty(t, node.Sh("rpm --verify --nodeps nodectl"))
	assert.Contains(t, node.Sh("nodectl version"), "nodectl v1.2.3-rc1")
	quickStartAndRollback(t, node)

	node.Sh("nodectl apply -f /root/quickstart && nodectl install")
	node.Sh(rpm + "--upgrade --replacepkgs /root/nodectl.rpm")
	assert.Equal(t, "active", node.Sh("systemctl is-active nodectl.timer"), "an upgrade leaves the timer running")

	node.Sh(rpm + "--erase nodectl")
	assert.Equal(t, "inactive\n", node.Try("systemctl is-active nodectl.timer").Stdout)
	assert.Empty(t, node.Sh("find /etc/systemd /usr/lib/systemd /usr/bin -name 'nodectl*'"))
	assert.True(t, node.Exists("/var/lib/nodectl/journal.db"))
}

// addSELinux labels the image now, since relabelling at the first boot takes many minutes under emulation.
const addSELinux = `apt-get -qq install --no-install-recommends selinux-policy-default selinux-utils policycoreutils
setfiles -F -m -e /dev -e /proc -e /etc/resolv.conf /etc/selinux/default/contexts/files/file_contexts /`

func TestMatrixSELinux(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.VM(), rig.Layer(addSELinux), rig.KernelArgs("security=selinux", "enforcing=1"))
	require.Equal(t, "Enforcing", node.Sh("getenforce"))
	require.Contains(t, node.Sh("cat /proc/1/attr/current"), ":init_t:")
	node.Sh("restorecon /usr/local/bin/nodectl")

	// The policy is the oracle: restorecon names each path whose label it would change.
	// A trial's copy of nodectl is labelled as a program on purpose, or systemd could not run it.
	const mislabelled = "restorecon -nvR -e /var/lib/nodectl/trial /etc /var/www /var/lib/nodectl /usr/local /root/.ssh /mnt -i"
	found := node.Sh(mislabelled)
	spec := func(text string) string {
		return unitSpec(loggingService("app", atBoot)) + `
sysctls: {vm.swappiness: 7}
mounts: [{path: /srv/scratch, type: tmpfs}]
certificates: [{name: ca, type: ca, commonName: ca, cert: /etc/ssl/certs/own.crt, key: /etc/ssl/private/own.key}]
files:
  - {path: /etc/hosts, content: "127.0.0.1 localhost ` + text + `\n"}
  - {path: /etc/hosts.deny, type: absent}
  - {path: /etc/exports, content: "# ` + text + `\n"}
  - {path: /etc/cron.d/job, content: "# ` + text + `\n"}
  - {path: /var/www/site/index.html, content: ` + text + `, restarts: [app]}
  - {path: /var/www/current, type: symlink, target: ` + text + `}
  - {path: /usr/local/bin/tool, content: ` + text + `, mode: "0755"}
`
	}
	holds := func(text string) {
		t.Helper()
		assert.Equal(t, text, node.Read("/var/www/site/index.html"))
		assert.Equal(t, found, node.Sh(mislabelled))
	}
	node.Apply(spec("old"))
	holds("old")
	assert.Contains(t, node.Sh("stat -c %C /etc/exports"), ":exports_t:", "it must not take its folder's label")
	assert.Equal(t, 4, node.TryApply(spec("bad")+failingCheck).Exit.Code)
	holds("old")

	const reverted = "nodectl history -n 1 -o json | jq -e '.[0].command == \"rollback\" and .[0].result == \"applied\"' && ! systemctl is-active nodectl-trial"
	node.Apply(spec("tried"), "--try", "20s")
	node.Eventually(5*time.Minute, reverted)
	holds("old")

	node.Apply(spec("locked-out"), "--try", "1h")
	holds("locked-out")
	node.Reboot()
	node.Eventually(5*time.Minute, reverted)
	holds("old")

	// The timer's run is in another domain than a login's.
	node.Sh("nodectl install; rm /etc/exports; systemctl start nodectl.service; test -e /etc/exports; nodectl uninstall")
	holds("old")

	node.Nodectl("rollback", "--to", "0")
	assert.Equal(t, found, node.Sh(mislabelled))
}
