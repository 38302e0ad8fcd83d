//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// The bus allows a connection 128 unanswered calls. TestMatrixAThousandUnits goes further.
func TestManyUnits(t *testing.T) { manyUnits(t, 140) }

// manyUnits has count units apply, restart for one file, fail, undo and roll back.
func manyUnits(t *testing.T, count int) {
	t.Parallel()
	node := rig.NewNode(t)
	// Each unit copies the config that it started with. One of them refuses the config "bad".
	spec := func(config string) string {
		var services, names []string
		for i := range count {
			unit := "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/cp /etc/many.conf /run/many/%N\n"
			if i == count-2 {
				unit += "ExecStart=/bin/grep -vq bad /etc/many.conf\n"
			}
			names = append(names, fmt.Sprintf("many%04d", i))
			services = append(services, fmt.Sprintf("{name: %s, unit: %q}", names[i], unit+atBoot))
		}
		return unitSpec(services...) + fmt.Sprintf("files: [{path: /etc/many.conf, content: \"%s\\n\", restarts: [%s]}]\n", config, strings.Join(names, ", "))
	}
	allRunWith := func(config string) {
		t.Helper()
		require.Equal(t, fmt.Sprint(count, " ", config), node.Sh("cat /run/many/* | sort | uniq -c"))
		require.Equal(t, strconv.Itoa(count), node.Sh("systemctl list-units --no-legend --state=active 'many*' | wc -l"))
	}
	node.Sh("mkdir /run/many")

	require.Equal(t, 4, node.TryApply(spec("bad")).Exit.Code)
	require.Empty(t, node.Sh("systemctl list-units --no-legend 'many*'; find /etc/systemd/system -name 'many*'"))
	node.Apply(spec("one"))
	allRunWith("one")
	require.Len(t, node.Apply(spec("two")).Changes, count+1)
	allRunWith("two")
	require.Equal(t, 4, node.TryApply(spec("bad")).Exit.Code)
	allRunWith("two")
	node.Nodectl("rollback", "--to", "2")
	allRunWith("one")
	node.Nodectl("rollback", "--to", "0")
	require.Empty(t, node.Sh("systemctl list-units --no-legend 'many*'; find /etc/systemd/system -name 'many*'"))
}

func TestUnitJobs(t *testing.T) {
	config := func(content, triggers string) string {
		return fmt.Sprintf("files: [{path: /etc/job.conf, content: %q, %s}]\n", content, triggers)
	}
	onOneNode(t, []unitStory{
		{"a failure shows the last log lines", func(t *testing.T, node *rig.Node) {
			report := node.TryApply(scriptedSpec("seq -f 'chatter %02g' 40; echo the real cause; sleep 0.5; exit 1", "Type=notify", ""))
			require.Equal(t, 4, report.Exit.Code)
			require.Contains(t, report.Exit.String(), "the real cause")
			require.NotContains(t, report.Exit.String(), "chatter 01")
		}},
		{"a job that systemd never accepts is refused before any change", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "audit.service", loggingUnit("[Unit]", "RefuseManualStop=yes"))
			addVendorUnit(node, "shy.service", loggingUnit("[Unit]", "RefuseManualStart=yes"))
			node.Sh("systemctl start audit; rm /run/events")
			for spec, advice := range map[string]string{
				unitSpec() + config("x", "restarts: [audit]"):               "name it in `reloads`",
				unitSpec("{name: audit, state: stopped}") + config("x", ""): "RefuseManualStop",
				unitSpec("{name: shy, state: running}") + config("x", ""):   "RefuseManualStart",
			} {
				report := node.TryApply(spec)
				require.Equal(t, 1, report.Exit.Code, report)
				require.Contains(t, report.Error.Message, advice)
				require.False(t, node.Exists("/etc/job.conf"))
			}
			// A drop-in might lift the refusal, so it is tried, and then undone.
			require.Equal(t, 4, node.TryApply(unitSpec(`{name: audit, dropIns: {a.conf: "[Service]\nNice=1"}}`)).Exit.Code)

			node.Apply(unitSpec("{name: audit, "+noSettle+"}") + config("x", "reloads: [audit]"))
			require.Equal(t, "reload audit", unitEvents(node))
		}},
		{"a unit that comes to refuse its restart blocks no repair and no rollback", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "turncoat.service", loggingUnit())
			node.Sh("systemctl start turncoat")
			node.Apply(unitSpec("{name: turncoat, "+noSettle+"}") + config("x", "restarts: [turncoat]"))
			addVendorUnit(node, "turncoat.service", loggingUnit("[Unit]", "RefuseManualStop=yes"))
			node.Write("/etc/job.conf", "edited")
			require.Len(t, node.Nodectl("apply").Skipped, 1)
			require.Equal(t, "unchanged", node.Nodectl("apply").Result)
			require.Len(t, node.Nodectl("rollback", "--to", "0").Skipped, 1)
		}},
		{"a new unit that refuses to stop can still be taken back", func(t *testing.T, node *rig.Node) {
			node.Apply(unitSpec(loggingService("stubborn", "[Unit]", "RefuseManualStop=yes")))
			require.Equal(t, 1, node.TryApply(unitSpec(loggingService("stubborn", "[Unit]", "RefuseManualStop=yes"))+config("x", "restarts: [stubborn]")).Exit.Code)
			node.Apply(unitSpec(loggingService("stubborn")))
			require.Equal(t, "start stubborn,start stubborn", unitEvents(node))
			require.Equal(t, 4, node.TryApply(unitSpec(loggingService("stubborn", "[Unit]", "RefuseManualStop=yes"))).Exit.Code)
			node.Apply(unitSpec(loggingService("stubborn"), loggingService("mule", "[Unit]", "RefuseManualStop=yes")))
		}},
		{"a restart that keeps failing can be given up", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "brittle.service", loggingUnit("ExecStartPre=/usr/bin/test ! -e /run/brittle"))
			node.Sh("systemctl start brittle; touch /run/brittle")
			failed := node.TryApply(unitSpec() + config("x", "restarts: [brittle]"))
			require.Equal(t, 5, failed.Exit.Code)
			require.Contains(t, failed.Exit.String(), "nodectl forget service:brittle.service")
			node.Sh("nodectl forget service:brittle.service")
			node.Apply(unitSpec() + config("y", ""))
		}},
		{"a reload waits until the unit is up", func(t *testing.T, node *rig.Node) {
			const read = "/bin/cp /etc/job.conf /run/loaded"
			addVendorUnit(node, "slow.service", "[Service]\nExecStartPre="+read+"\nExecReload="+read+"\nExecStart=/bin/sleep infinity\n"+
				"ExecStartPre=/bin/sh -c 'until grep -q new /etc/job.conf; do sleep 0.05; done; sleep 2'")
			node.Write("/etc/job.conf", "old")
			node.Sh("systemctl start --no-block slow")
			node.Eventually(time.Minute, "grep old /run/loaded")
			require.Contains(t, node.Apply(unitSpec("{name: slow, "+noSettle+"}")+config("new", "reloads: [slow]")).Actions(), "reload service:slow.service")
			require.Equal(t, "new", node.Read("/run/loaded"))
			node.Sh("systemctl stop slow; rm /etc/job.conf")
		}},
		{"a kill before the undo does not lose the units that went down", func(t *testing.T, node *rig.Node) {
			const hangs = "ExecStartPre=/bin/sh -c 'grep -q infinity /etc/app.conf || { touch /run/hung; until test -e /run/go; do sleep 0.05; done; exit 1; }'"
			node.Apply(scriptedSpec(goodScript, hangs, noSettle))
			addVendorUnit(node, "client.service", loggingUnit("[Unit]", "Requires=app.service", "After=app.service"))
			addVendorUnit(node, "far.service", loggingUnit("[Unit]", "BindsTo=client.service", "After=client.service"))
			node.Sh("systemctl start far")
			node.Write(rig.SpecPath, scriptedSpec(badScript, hangs, noSettle))
			run := node.Start("nodectl", "apply")
			node.Eventually(time.Minute, "test -e /run/hung")
			run.Signal(syscall.SIGKILL)
			run.Wait()
			node.Sh("touch /run/go")
			node.Eventually(time.Minute, "systemctl is-failed app")
			require.Equal(t, "inactive static", unitIs(node, "client"))

			require.Equal(t, 4, node.TryNodectl("resume").Exit.Code)
			require.Equal(t, "active\nactive\nactive", node.Sh("systemctl is-active app client far || true"))
		}},
		{"units that the spec only names restart in systemd's order", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "db.service", loggingUnit("ExecStartPre=/bin/sleep 0.2"))
			addVendorUnit(node, "api.service", loggingUnit("[Unit]", "Requires=db.service", "After=db.service"))
			node.Sh("systemctl start api; rm /run/events")
			node.Apply(unitSpec("{name: api, "+noSettle+"}", "{name: db, "+noSettle+"}") + config("x", "restarts: [api, db]"))
			require.Regexp(t, "^start db(,start api)+$", unitEvents(node))
			require.Equal(t, "active\nactive", node.Sh("systemctl is-active db api"))
			node.Sh("systemctl stop db")
		}},
		{"a rollback starts the unit that a conflict stopped", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "oldtime.service", loggingUnit())
			addVendorUnit(node, "newtime.service", loggingUnit("[Unit]", "Conflicts=oldtime.service"))
			node.Sh("systemctl start oldtime")
			report := node.Apply(unitSpec("{name: newtime, state: running, " + noSettle + "}"))
			require.Contains(t, report.Exit.String(), "also stops oldtime.service")
			node.Nodectl("rollback")
			require.Equal(t, "active\ninactive", node.Sh("systemctl is-active oldtime newtime || true"))
		}},
		{"a home folder waits for the unit that makes its user", func(t *testing.T, node *rig.Node) {
			node.Apply(unitSpec(`{name: bob, state: once, unit: "[Service]\nType=oneshot\nExecStart=/usr/sbin/useradd -m bob"}`) + `files:
  - {path: /home/bob/.ssh, type: directory, owner: bob, mode: "0700", after: ["service:bob.service"]}
  - {path: /home/bob/.ssh/authorized_keys, owner: bob, content: x}`)
			require.Equal(t, "bob bob bob", node.Sh("cd /home/bob; echo $(stat -c %U . .profile .ssh)"))
			require.Equal(t, "unchanged", node.Nodectl("apply").Result)
			node.Nodectl("rollback")
			require.True(t, node.Exists("/home/bob/.profile"))
		}},
	})
}

func TestSocketActivatedSSH(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh("systemctl enable --now ssh.socket")
	const file = "/etc/ssh/sshd_config.d/site.conf"
	// login connects to the node's own sshd, and returns the value that sshd's config gives the session.
	login := func() string {
		t.Helper()
		return node.Eventually(time.Minute, "ssh -i /root/.ssh/rig -o BatchMode=yes -o StrictHostKeyChecking=no 127.0.0.1 'echo ${SITE-unset}'")
	}
	config := func(line string) string {
		return fmt.Sprintf("files: [{path: %s, content: %q, restarts: [ssh.service]}]\n", file, line+"\n")
	}
	onSocket := unitSpec("{name: ssh.socket, state: running, enabled: true}")
	onService := unitSpec("{name: ssh.socket, state: stopped, enabled: false}", "{name: ssh, state: running, enabled: true, "+noSettle+"}")
	requireSocket := func(site string) {
		t.Helper()
		require.Equal(t, "active enabled", unitIs(node, "ssh.socket"))
		require.Equal(t, "disabled", node.Sh("systemctl is-enabled ssh.service || true"))
		require.Equal(t, site, login())
	}
	requireService := func(site string) {
		t.Helper()
		require.Equal(t, "inactive disabled", unitIs(node, "ssh.socket"))
		require.Equal(t, "active enabled", unitIs(node, "ssh.service"))
		require.Equal(t, site, login())
	}

	requireSocket("unset")
	node.Apply(onSocket + config("SetEnv SITE=one"))
	requireSocket("one")
	require.Equal(t, 4, node.TryApply(onService+config("Nonsense yes")).Exit.Code)
	requireSocket("one")

	node.Apply(onService + config("SetEnv SITE=two"))
	requireService("two")
	require.Equal(t, 4, node.TryApply(onService+config("Nonsense yes")).Exit.Code)
	requireService("two")

	node.Nodectl("rollback", "--to", "1")
	requireSocket("one")
	node.Nodectl("rollback", "--to", "3")
	requireService("two")
	node.Nodectl("rollback", "--to", "0")
	requireSocket("unset")
	require.False(t, node.Exists(file))

	// The same move from a socket whose service has not been started yet.
	node.Sh("systemctl stop ssh.service")
	node.Apply(onService + config("SetEnv SITE=three"))
	requireService("three")
	node.Nodectl("rollback")
	requireSocket("unset")
}
