//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// toyApp is a daemon that needs a library. Its script starts it, as Debian's packages do. Version 3 crashes.
func toyApp(version string) rig.Package {
	program := "#!/bin/sh\necho " + version + " $(cat /etc/toy.conf) >>/run/toy-starts\nexec sleep infinity\n"
	if version == "3" {
		program = "#!/bin/sh\nexit 1\n"
	}
	return rig.Package{
		Name: "toy", Version: version, Needs: "toylib",
		Files: map[string]string{
			"/usr/bin/toy": program, "/etc/toy.conf": "default " + version + "\n",
			"/usr/lib/systemd/system/toy.service": "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/usr/bin/toy\n[Install]\nWantedBy=multi-user.target\n",
		},
		Script: "systemctl daemon-reload; [ -x /usr/bin/dnf ] || systemctl restart toy.service",
	}
}

func toyPackage(name, version string) rig.Package {
	return rig.Package{Name: name, Version: version, Files: map[string]string{"/usr/bin/" + name: version}}
}

func toyPackages() []rig.Package {
	user, rival := toyPackage("libuser", "1"), toyPackage("rival", "1")
	user.Needs, rival.Conflicts = "toylib", "plain"
	return []rig.Package{toyApp("1"), toyApp("2"), toyApp("3"), toyPackage("toylib", "1"), toyPackage("plain", "1"), toyPackage("plain", "2"), user, rival}
}

func packageSpec(packages string) string { return unitSpec() + "packages: [" + packages + "]\n" }

func toySpec(version string) string {
	return packageSpec("{name: toy, version: '"+version+"', restarts: [toy.service]}") + `
files: [{path: /etc/toy.conf, content: "managed\n", restarts: [toy.service]}]
services: [{name: toy.service, state: running, enabled: true, health: {settle: 300ms}}]
`
}

// packageSite is a node, and its package manager as an administrator uses it.
type packageSite struct {
	*rig.Node
	repository *rig.Repository
}

func (s packageSite) byHand(arguments string) {
	if s.repository.IsRPM {
		s.Sh("dnf -qy " + strings.ReplaceAll(arguments, "=", "-"))
		return
	}
	s.Sh("apt-get -qq update; apt-get -qq --allow-downgrades " + strings.ReplaceAll(arguments, "remove", "purge"))
}

func (s packageSite) list() string { return s.Sh(s.repository.ListScript()) }

var packageStories = []struct {
	name string
	run  func(*testing.T, packageSite)
}{
	{"install, upgrade, a bad upgrade, and the way back with no repository", func(t *testing.T, s packageSite) {
		assert.Contains(t, s.Plan(toySpec("1")).String(), "also installed: toylib")
		s.Apply(toySpec("1"))
		assert.Equal(t, "1 managed\n", s.Read("/run/toy-starts"), "it starts once, on the spec's configuration")
		assert.Equal(t, "1", countProcesses(s.Node, "nodectl apply"))

		s.Apply(toySpec("2"))
		assert.Equal(t, "1 managed\n2 managed\n", s.Read("/run/toy-starts"))
		upgraded := s.list()

		bad := s.TryApply(toySpec("3"))
		require.Equal(t, 4, bad.Exit.Code, "%s", bad)
		assert.Contains(t, bad.String(), "maintainer scripts of toy")
		assert.Equal(t, upgraded, s.list())
		assert.Equal(t, "2 managed", s.Sh("systemctl -q is-active toy; tail -1 /run/toy-starts"))

		s.repository.Remove()
		s.Nodectl("rollback", "--to", "1")
		assert.Equal(t, "1 managed", s.Sh("tail -1 /run/toy-starts"))
		report := s.Nodectl("rollback", "--to", "0")
		for left := range strings.FieldsSeq(s.Sh("find /etc /usr/bin -name 'toy*'")) {
			assert.Equal(t, "/etc/toy.conf.rpmnew", left)
			assert.Contains(t, report.Exit.Stdout, left)
		}
		s.Nodectl("rollback", "--to", "2")
		assert.Equal(t, upgraded, s.list())
	}},
	{"bad input changes nothing", func(t *testing.T, s packageSite) {
		before := s.list()
		for packages, cause := range map[string]string{
			"plain, nosuch": "nosuch", "{name: plain, version: '9'}": "plain", "plain, rival": "rival",
			"{name: other, source: " + s.repository.File("plain", "1") + "}": "holds the package plain",
			"{name: other, source: /etc/hosts}":                              "is not a",
		} {
			report := s.TryApply(packageSpec(packages) + "files: [{path: /etc/toy.conf, content: x}]")
			assert.Equal(t, 1, report.Exit.Code, "%s", report)
			assert.Contains(t, report.Error.Message, cause)
		}
		assert.Equal(t, before, s.list())
		assert.False(t, s.Exists("/etc/toy.conf"))
	}},
	{"what was there is removed, replaced and put back", func(t *testing.T, s packageSite) {
		s.byHand("install plain=1-1 libuser")
		before := s.list()
		spec := packageSpec("rival, {name: toylib, state: absent}")
		assert.Regexp(t, "also removed: libuser, plain", s.Plan(spec).String())
		assert.Equal(t, 4, s.TryApply(spec+failingCheck).Exit.Code)
		assert.Equal(t, before, s.list())

		s.Apply(spec)
		assert.Equal(t, "/usr/bin/rival", s.Sh("ls /usr/bin/{rival,plain,toylib,libuser} 2>/dev/null || true"))
		s.Sh("mv " + rig.RepositoryDir + " /srv/gone")
		s.Nodectl("rollback", "--to", "0")
		assert.Equal(t, before, s.list())
		s.Sh("mv /srv/gone " + rig.RepositoryDir)
		s.byHand("remove plain libuser toylib")
	}},
	{"a dependency that something else has come to need stays", func(t *testing.T, s packageSite) {
		s.Apply(toySpec("1"))
		s.Apply(unitSpec())
		assert.False(t, s.Exists("/usr/bin/toylib"))
		s.Apply(toySpec("1"))
		s.byHand("install libuser")
		assert.Contains(t, warningsOf(s.Nodectl("rollback", "--to", "0")), "toylib stays: libuser needs it")
		assert.False(t, s.Exists("/usr/bin/toy"))
		s.byHand("remove libuser toylib")
	}},
	{"a pin and a hold are repaired", func(t *testing.T, s packageSite) {
		spec := packageSpec("{name: plain, version: '1', hold: true}")
		s.Apply(spec)
		held := s.list()
		s.byHand("upgrade")
		assert.Equal(t, "1", s.Read("/usr/bin/plain"))
		s.Sh("apt-mark unhold plain 2>/dev/null || dnf -q versionlock clear")
		s.byHand("upgrade")
		require.Equal(t, "2", s.Read("/usr/bin/plain"))
		assert.Equal(t, []string{"package:plain"}, s.Apply(spec).Drifted())
		assert.Equal(t, held, s.list())
		s.Apply(packageSpec("{name: plain, version: '2', hold: true}"))
		assert.Equal(t, "2", s.Read("/usr/bin/plain"))
	}},
	{"a package that left with its hold makes way for its rival", func(t *testing.T, s packageSite) {
		s.Apply(packageSpec("{name: plain, hold: true}"))
		s.Apply(packageSpec("rival"))
		assert.Equal(t, "/usr/bin/rival", s.Sh("ls /usr/bin/{rival,plain} 2>/dev/null || true"))
	}},
	{"what others install after nodectl gave it back stays theirs", func(t *testing.T, s packageSite) {
		s.Apply(packageSpec("plain"))
		s.Nodectl("rollback", "--to", "0")
		s.byHand("install plain=1-1")
		s.Apply(packageSpec("{name: plain, version: '2'}"))
		s.Nodectl("rollback", "--to", "0")
		assert.Equal(t, "1", s.Read("/usr/bin/plain"))
		s.byHand("remove plain")
		s.Sh("rm -rf /var/lib/nodectl")
		s.Apply(unitSpec() + "files: [{path: /etc/toy.conf, content: x}]")
	}},
	{"a package comes from a file, and a repository from the spec", func(t *testing.T, s packageSite) {
		path, text := s.repository.Config()
		s.Sh("cp " + s.repository.File("plain", "2") + " /root/plain.pkg; rm " + path)
		defer s.Write(path, text)
		spec := packageSpec("toylib, {name: plain, source: /root/plain.pkg}") + "files: [{path: " + path + ", content: \"" + strings.ReplaceAll(text, "\n", `\n`) + "\"}]"
		s.Apply(spec)
		assert.Equal(t, "21", s.Sh("cat /usr/bin/plain /usr/bin/toylib"))
		assert.Equal(t, "unchanged", s.Apply(spec).Result)
		s.Nodectl("rollback", "--to", "0")
	}},
	{"a version that no repository has is secured or refused", func(t *testing.T, s packageSite) {
		s.byHand("install plain=1-1")
		s.Sh("rm " + s.repository.File("plain", "1"))
		s.repository.Add()
		if spec := packageSpec("{name: plain, version: '2'}"); s.repository.IsRPM {
			refused := s.TryApply(spec)
			assert.Equal(t, 1, refused.Exit.Code)
			assert.Contains(t, refused.Error.Message, "irreversible: true")
			s.Apply(packageSpec("{name: plain, version: '2', irreversible: true}"))
			assert.Contains(t, s.Nodectl("rollback", "--to", "0").String(), "no file of plain 1-1 was kept")
		} else {
			s.Apply(spec)
			s.Nodectl("rollback", "--to", "0")
			assert.Equal(t, "1", s.Read("/usr/bin/plain"))
		}
		s.byHand("remove plain")
		s.Sh("rm -rf /var/lib/nodectl")
		s.Apply(unitSpec() + "files: [{path: /etc/toy.conf, content: x}]")
	}},
	{"a kill inside a script is resumed, and a busy lock is waited for", func(t *testing.T, s packageSite) {
		slow := toyPackage("slow", "1")
		slow.Script = "echo ran >>/run/slow; while [ ! -e /run/go ]; do sleep 0.1; done"
		s.repository.Add(slow)
		s.Write("/root/slow.yaml", packageSpec("slow"))
		s.Sh("systemd-run --quiet --collect --unit=apply nodectl apply -f /root/slow.yaml")
		s.Eventually(time.Minute, "test -e /run/slow")
		s.Sh("systemctl kill --signal=KILL apply; rm /run/slow; touch /run/go")
		assert.Equal(t, "applied", s.Nodectl("resume").Result)
		assert.Equal(t, "ran\n", s.Read("/run/slow"))
		s.Nodectl("rollback", "--to", "0")

		s.Sh("rm /run/slow /run/go; systemd-run --quiet --collect sh -c 'rpm -i $0 || dpkg -i $0' " + s.repository.File("slow", "1"))
		s.Eventually(time.Minute, "test -e /run/slow")
		s.Write("/root/plain.yaml", packageSpec("plain"))
		waiting := s.Start("nodectl", "apply", "-f", "/root/plain.yaml")
		require.Eventually(t, func() bool { return strings.Contains(waiting.Output(), "waiting for process") }, time.Minute, 50*time.Millisecond)
		s.Sh("touch /run/go")
		require.NoError(t, waiting.Wait().Err())
		s.byHand("remove slow")
	}},
}

// countProcesses counts the programs that a command starts, itself included.
func countProcesses(node *rig.Node, command string) string {
	return node.Sh("strace -f -e trace=execve -o /tmp/trace " + command + " >&2; grep -c execve /tmp/trace")
}

// Each story must leave the packages as it found them once it is rolled back.
func runPackageStories(t *testing.T, options ...rig.Option) {
	t.Parallel()
	shared := rig.NewNode(t, options...)
	repository := rig.NewRepository(shared)
	repository.Add(toyPackages()...)
	shared.Sh("cp -a " + rig.RepositoryDir + " /srv/whole")
	for _, story := range packageStories {
		t.Run(story.name, func(t *testing.T) {
			s := packageSite{shared.For(t), repository}
			s.Sh("rm -rf /var/lib/nodectl /run/toy-starts " + rig.RepositoryDir + "; cp -a /srv/whole " + rig.RepositoryDir)
			before := s.list()
			story.run(t, s)
			s.Nodectl("rollback", "--to", "0")
			s.Sh("nodectl verify")
			require.Equal(t, before, s.list())
		})
	}
}

func TestPackagesWithApt(t *testing.T) { runPackageStories(t) }

// Debian 11 lacks the plugin that holds packages.
func TestPackagesWithDnf(t *testing.T) { runPackageStories(t, rig.WithDnf(), rig.OwnRelease()) }
