//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

var release struct {
	once sync.Once
	err  error
}

// releaseDir runs make dist for this architecture, once, and returns where its files are.
func releaseDir(t *testing.T) string {
	t.Helper()
	dir := rig.Repo(t, ".cache", "e2e-dist")
	release.once.Do(func() {
		cmd := exec.Command("make", "-C", rig.Repo(t), "dist", "DIST="+dir, "ARCHES="+runtime.GOARCH, "VERSION=v1.2.3-rc1")
		if out, err := cmd.CombinedOutput(); err != nil {
			release.err = fmt.Errorf("make dist: %w\n%s", err, out)
		}
	})
	require.NoError(t, release.err)
	return dir
}

// newPackagedNode boots a node that has nodectl from the .deb, at /usr/bin, and nothing from the checkout.
func newPackagedNode(t *testing.T, options ...rig.Option) *rig.Node {
	t.Helper()
	deb := filepath.Join(releaseDir(t), "nodectl_1.2.3~rc1_"+runtime.GOARCH+".deb")
	node := rig.NewNode(t, append(options, rig.WithoutNodectl())...)
	node.Put(deb, "/root/nodectl.deb")
	node.Sh("dpkg -i /root/nodectl.deb")
	return node
}

func TestThePackageInstallsUpgradesAndGoes(t *testing.T) {
	t.Parallel()
	node := newPackagedNode(t)
	const units = "nodectl.service nodectl.timer nodectl-resume.service"

	assert.Contains(t, node.Sh("nodectl version"), "nodectl v1.2.3-rc1")
	assert.Empty(t, node.Sh("dpkg --verify nodectl"))
	assert.Contains(t, node.Read("/usr/share/doc/nodectl/copyright"), "Apache License")
	assert.Contains(t, node.Read("/usr/share/zsh/vendor-completions/_nodectl"), "#compdef nodectl")
	assert.Contains(t, node.Read("/usr/share/fish/vendor_completions.d/nodectl.fish"), "complete -c nodectl")
	assert.Contains(t, node.Sh(". /usr/share/bash-completion/completions/nodectl; complete -p nodectl"), "__start_nodectl")
	manual := node.Sh("zcat /usr/share/man/man1/nodectl.1.gz")
	for _, part := range []string{`.SS "nodectl apply"`, `.SS "nodectl verify"`, `\fB\-\-repair\fR`, `\fB\-\-root DIR\fR`, "the spec is held"} {
		assert.Contains(t, manual, part)
	}
	assert.Empty(t, node.Sh("cd /usr/lib/systemd/system; systemd-analyze verify "+units+" 2>&1"))

	// The package alone applies nothing, not even at the next boot.
	node.Write(rig.SpecPath, "apiVersion: nodectl/v1\nfiles: [{path: /etc/packaged, content: x}]\n")
	node.Reboot()
	assert.Equal(t, "inactive\ninactive\ninactive\n", node.Try("systemctl is-active "+units).Stdout)
	assert.False(t, node.Exists("/var/lib/nodectl"))

	node.Sh("nodectl apply && nodectl install && dpkg -i /root/nodectl.deb")
	assert.Equal(t, "active", node.Sh("systemctl is-active nodectl.timer"), "an upgrade leaves the timer running")

	node.Sh("dpkg --purge nodectl")
	assert.Equal(t, "inactive\n", node.Try("systemctl is-active nodectl.timer").Stdout)
	assert.Empty(t, node.Sh("find /etc/systemd /usr/lib/systemd /usr/bin -name 'nodectl*'"))
	assert.True(t, node.Exists("/etc/packaged"))
	assert.True(t, node.Exists("/var/lib/nodectl/journal.db"))
}

func TestTheReleaseHasAnRPMAndChecksums(t *testing.T) {
	t.Parallel()
	dir, rpm := releaseDir(t), rig.AptTool(t, "rpm", "rpm")
	sh := func(script string) string { return succeed(t, dir, "sh", "-c", script) }

	assert.Equal(t, 3, strings.Count(sh("sha256sum -c SHA256SUMS"), ": OK\n"))
	assert.Contains(t, sh("go version -m nodectl-linux-"+runtime.GOARCH), "CGO_ENABLED=0")
	query := rig.Quote(rpm, "--dbpath", t.TempDir(), "-qp") + " *.rpm "
	assert.Equal(t, "nodectl 1.2.3~rc1 Apache-2.0", sh(query+"--qf '%{NAME} %{VERSION} %{LICENSE}'"))
	assert.ElementsMatch(t, []string{
		"/usr/bin/nodectl",
		"/usr/lib/systemd/system/nodectl-resume.service",
		"/usr/lib/systemd/system/nodectl.service",
		"/usr/lib/systemd/system/nodectl.timer",
		"/usr/share/bash-completion/completions/nodectl",
		"/usr/share/fish/vendor_completions.d/nodectl.fish",
		"/usr/share/licenses/nodectl/LICENSE",
		"/usr/share/man/man1/nodectl.1.gz",
		"/usr/share/zsh/site-functions/_nodectl",
	}, strings.Fields(sh(query+"--list")))
}

// succeed runs a program of this machine in dir, and returns what it printed.
func succeed(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	result := rig.Run(t, cmd)
	require.NoError(t, result.Err())
	return result.Stdout
}

func TestACloneBuildsInstallsAndRunsTheQuickStart(t *testing.T) {
	t.Parallel()
	clone, staged := t.TempDir(), t.TempDir()
	succeed(t, clone, "git", "clone", "--quiet", "file://"+rig.Repo(t), ".")
	succeed(t, clone, "make")
	succeed(t, clone, "make", "install", "DESTDIR="+staged, "PREFIX=/opt/nodectl")
	unit, err := os.ReadFile(staged + "/opt/nodectl/lib/systemd/system/nodectl.service")
	require.NoError(t, err)
	assert.Contains(t, string(unit), "\nExecStart=/opt/nodectl/bin/nodectl reconcile\n")
	assert.FileExists(t, staged+"/opt/nodectl/share/man/man1/nodectl.1")
	assert.Empty(t, succeed(t, clone, "git", "status", "--porcelain"))

	node := rig.NewNode(t, rig.WithoutNodectl())
	node.Put(staged+"/opt/nodectl", "/opt/nodectl")
	node.Put(clone+"/examples/quickstart", "/root/quickstart")
	node.Sh("ln -s /opt/nodectl/bin/nodectl /usr/local/bin/")
	assert.Equal(t, "applied", node.Nodectl("apply", "-f", "/root/quickstart").Result)
	assert.Equal(t, "unchanged", node.Nodectl("apply").Result)
	assert.Equal(t, "applied", node.Nodectl("rollback", "--to", "0").Result)
}
