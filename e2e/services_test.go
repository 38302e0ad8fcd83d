//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// unitSpec begins a spec with one entry for each line of services.
func unitSpec(services ...string) string {
	spec := "apiVersion: nodectl/v1\nsettings: {allowRelease: true}\n"
	if len(services) > 0 {
		spec += "services:\n  - " + strings.Join(services, "\n  - ") + "\n"
	}
	return spec
}

// loggingUnit is a unit that notes each start and reload in /run/events, with any further lines.
func loggingUnit(lines ...string) string {
	return "[Service]\nExecStartPre=/bin/sh -c 'echo start %N >>/run/events'\nExecStart=/bin/sleep infinity\n" +
		"ExecReload=/bin/sh -c 'echo reload %N >>/run/events'\n" + strings.Join(lines, "\n") + "\n"
}

const (
	atBoot   = "[Install]\nWantedBy=multi-user.target"
	noSettle = "health: {settle: 0s}"
)

// loggingService is the entry of a loggingUnit.
func loggingService(name string, lines ...string) string {
	return fmt.Sprintf("{name: %s, %s, unit: %q}", name, noSettle, loggingUnit(lines...))
}

// unitEvents returns and forgets what the units have noted.
func unitEvents(node *rig.Node) string {
	return node.Sh("touch /run/events; paste -sd, /run/events; rm /run/events")
}

// unitIs returns what systemctl says of a unit, as in "active enabled".
func unitIs(node *rig.Node, unit string) string {
	// Of a unit that does not exist, an older systemctl prints nothing.
	return node.Sh(fmt.Sprintf("echo $(systemctl is-active %[1]s) $(systemctl is-enabled %[1]s 2>/dev/null | grep -vx not-found)", unit))
}

func addVendorUnit(node *rig.Node, name, text string) {
	node.Write("/lib/systemd/system/"+name, text)
	node.Sh("systemctl daemon-reload")
}

// onOneNode runs stories in turn. Each must leave the units under /etc as it found them once it is rolled back.
func onOneNode(t *testing.T, stories []unitStory) {
	t.Parallel()
	shared := rig.NewNode(t)
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			node := shared.For(t)
			node.Sh("rm -rf /var/lib/nodectl /run/events")
			const list = "find /etc/systemd/system -printf '%p %l\n' | sort"
			before := node.Sh(list)
			story.run(t, node)
			node.Nodectl("rollback", "--to", "0")
			require.Equal(t, before, node.Sh(list))
		})
	}
}

type unitStory struct {
	name string
	run  func(*testing.T, *rig.Node)
}

func TestServiceLife(t *testing.T) {
	onOneNode(t, []unitStory{
		{"create, restart, reload, drift and rollback", func(t *testing.T, node *rig.Node) {
			spec := func(a, b string) string {
				return unitSpec(loggingService("app", atBoot)) + fmt.Sprintf(`files:
  - {path: /etc/a.conf, content: %s, restarts: [app]}
  - {path: /etc/b.conf, content: %s, reloads: [app]}
`, a, b)
			}
			created := []string{"create file:/etc/a.conf", "create file:/etc/b.conf", "create service:app.service"}
			require.ElementsMatch(t, created, node.Plan(spec("a1", "b1")).Actions())
			require.ElementsMatch(t, created, node.Apply(spec("a1", "b1")).Actions())
			require.Equal(t, "active enabled", unitIs(node, "app"))
			require.Equal(t, "unchanged", node.Apply(spec("a1", "b1")).Result)
			require.Equal(t, "start app", unitEvents(node))

			require.Equal(t, []string{"update file:/etc/b.conf", "reload service:app.service"}, node.Apply(spec("a1", "b2")).Actions())
			require.Equal(t, "reload app", unitEvents(node))
			require.Contains(t, node.Apply(spec("a2", "b3")).Actions(), "restart service:app.service")
			require.Equal(t, "start app", unitEvents(node), "a restart replaces a reload")

			node.Sh("systemctl disable --now app")
			require.Equal(t, []string{"service:app.service"}, node.Apply(spec("a2", "b3")).Drifted())
			require.Equal(t, "active enabled", unitIs(node, "app"))

			node.Apply(unitSpec())
			require.Equal(t, "inactive", unitIs(node, "app"))
			node.Nodectl("rollback")
			require.Equal(t, "active enabled", unitIs(node, "app"))
			require.Equal(t, "no", node.Sh("systemctl show app -P NeedDaemonReload"))
		}},
		{"an edit of Install moves the links", func(t *testing.T, node *rig.Node) {
			const links = "cd /etc/systemd/system; echo $(find . -lname '*/moved.service' | sort)"
			node.Apply(unitSpec(loggingService("moved", atBoot)))
			node.Apply(unitSpec(loggingService("moved", "[Install]", "WantedBy=graphical.target", "Alias=shifted.service")))
			require.Equal(t, "./graphical.target.wants/moved.service ./shifted.service", node.Sh(links))
			require.Equal(t, "active alias", unitIs(node, "shifted"))
			node.Nodectl("rollback")
			require.Equal(t, "./multi-user.target.wants/moved.service", node.Sh(links))
		}},
		{"units restart in the order of their texts", func(t *testing.T, node *rig.Node) {
			spec := func(version string) string {
				return unitSpec(
					loggingService("third", "Environment=V="+version, "[Unit]", "After=second.service"),
					loggingService("second", "Environment=V="+version, "[Unit]", "After=first.service"),
					fmt.Sprintf("{name: first, health: {exec: [sh, -c, 'sleep 0.2; echo healthy >>/run/events'], settle: 0s}, unit: %q}", loggingUnit("Environment=V="+version)))
			}
			for _, version := range []string{"1", "2"} {
				node.Apply(spec(version))
				require.Equal(t, "start first,healthy,start second,start third", unitEvents(node))
			}
		}},
		{"a oneshot runs once for each change, and never going back", func(t *testing.T, node *rig.Node) {
			spec := func(input string) string {
				return unitSpec(`{name: job, state: once, unit: "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'cat /etc/input >>/run/events'"}`,
					`{name: spared, state: once, creates: /etc/passwd, unit: "[Service]\nType=oneshot\nExecStart=/bin/false"}`) +
					`files: [{path: /etc/input, content: "` + input + `\n", restarts: [job]}]`
			}
			for range 3 {
				node.Apply(spec("one"))
			}
			require.Contains(t, node.Apply(spec("two")).Actions(), "run service:job.service")
			node.Nodectl("rollback")
			require.Equal(t, "one,two", unitEvents(node))

			failed := node.TryApply(unitSpec(`{name: bad, state: once, unit: "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'exit 9'"}`))
			require.Equal(t, 4, failed.Exit.Code)
			require.Contains(t, failed.Error.Message, "status 9")
			require.Empty(t, node.Sh("systemctl list-units --failed --no-legend bad.service"))
			require.Empty(t, unitEvents(node))
		}},
		{"a unit may be installed by an earlier one", func(t *testing.T, node *rig.Node) {
			node.Write("/opt/late.service", loggingUnit(atBoot))
			const setup = `{name: setup, state: once, unit: "[Service]\nType=oneshot\nExecStart=%s"}`
			node.Apply(unitSpec(fmt.Sprintf(setup, "/bin/true")))
			spec := unitSpec(fmt.Sprintf(setup, "/bin/cp /opt/late.service /lib/systemd/system"),
				`{name: late, state: running, enabled: true, after: ["service:setup.service"], `+noSettle+`}`)
			node.Apply(spec)
			require.Equal(t, "active enabled", unitIs(node, "late"))
			require.Equal(t, "unchanged", node.Apply(spec).Result)
		}},
		{"a triggered unit waits for its device", func(t *testing.T, node *rig.Node) {
			spec := unitSpec(`{name: tune, state: triggered, unit: "[Service]\nType=oneshot\nExecStart=/bin/false\n[Install]\nWantedBy=sys-devices-virtual-net-none0.device"}`)
			node.Apply(spec)
			require.Equal(t, "inactive enabled", unitIs(node, "tune"))
			require.Equal(t, "unchanged", node.Apply(spec).Result)
		}},
		{"a socket moves while its service runs", func(t *testing.T, node *rig.Node) {
			spec := func(address string) string {
				return unitSpec(loggingService("door"), `{name: door.socket, unit: "[Socket]\nListenStream=`+address+`"}`)
			}
			node.Apply(spec("127.0.0.1:7001"))
			node.Apply(spec("127.0.0.1:7002"))
			broken := node.TryApply(spec("nonsense"))
			require.Equal(t, 4, broken.Exit.Code)
			require.Contains(t, broken.Exit.Stdout+broken.Exit.Stderr, "Failed to parse address")
			require.Regexp(t, `^[^\n]*:7002 .*"sleep"[^\n]*$`, node.Sh("ss -Hltnp"))
		}},
		{"the instances of a template follow it", func(t *testing.T, node *rig.Node) {
			spec := func(line string) string {
				return unitSpec(loggingService("worker@.service", line, atBoot), "{name: worker@a, state: running, enabled: true, "+noSettle+"}")
			}
			node.Apply(spec(""))
			require.Equal(t, "active enabled", unitIs(node, "worker@a"))
			require.Equal(t, "unchanged", node.Apply(spec("")).Result)
			node.Apply(spec("Nice=1"))
			require.Equal(t, "start worker@a,start worker@a", unitEvents(node))
			node.Apply(unitSpec())
			require.Equal(t, "inactive", unitIs(node, "worker@a"))
		}},
	})
}

func TestOtherPeoplesUnits(t *testing.T) {
	onOneNode(t, []unitStory{
		{"release takes only our drop-in, and leaves the unit running", func(t *testing.T, node *rig.Node) {
			node.Write("/etc/systemd/system/vendor.service.d/theirs.conf", "[Service]\nEnvironment=THEIRS=1\n")
			addVendorUnit(node, "vendor.service", loggingUnit(atBoot))
			node.Apply(unitSpec(`{name: vendor, state: running, enabled: true, dropIns: {ours.conf: "[Service]\nEnvironment=OURS=1"}, ` + noSettle + `}`))
			require.Equal(t, "OURS=1 THEIRS=1", node.Sh("systemctl show vendor -P Environment"))

			node.Apply(unitSpec())
			require.Equal(t, "theirs.conf", node.Sh("ls /etc/systemd/system/vendor.service.d"))
			require.Equal(t, "THEIRS=1", node.Sh("systemctl show vendor -P Environment"))
			require.Equal(t, "active enabled", unitIs(node, "vendor"))

			node.Nodectl("rollback", "--to", "0")
			require.Equal(t, "inactive disabled", unitIs(node, "vendor"))
			node.Sh("rm -r /etc/systemd/system/vendor.service.d")
		}},
		{"what was stopped and masked is given back", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "unwanted.service", loggingUnit(atBoot))
			node.Sh("systemctl enable --now unwanted")
			node.Apply(unitSpec(`{name: unwanted, state: stopped, enabled: false, masked: true, ` + noSettle + `}`))
			require.Equal(t, "inactive masked", unitIs(node, "unwanted"))
			node.Apply(unitSpec())
			require.Equal(t, "active enabled", unitIs(node, "unwanted"))
			node.Sh("systemctl disable --now unwanted")
		}},
		{"alias, static and instance units settle", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "real.service", loggingUnit(atBoot, "Alias=nickname.service"))
			addVendorUnit(node, "aliased.service", loggingUnit("[Install]", "Alias=other.service"))
			addVendorUnit(node, "static.service", loggingUnit())
			addVendorUnit(node, "each@.service", loggingUnit(atBoot))
			addVendorUnit(node, "idle.service", loggingUnit(atBoot))
			node.Sh("ln -s real.service /lib/systemd/system/sobriquet.service")
			var services []string
			for _, name := range []string{"sobriquet", "aliased", "static", "each@a"} {
				services = append(services, "{name: "+name+", state: running, enabled: true, "+noSettle+"}")
			}
			spec := unitSpec(append(services, `{name: idle, dropIns: {a.conf: "[Service]\nNice=1"}}`)...)
			node.Apply(spec)
			require.Equal(t, "unchanged", node.Apply(spec).Result)
			for unit, is := range map[string]string{
				"real": "active enabled", "aliased": "active enabled", "static": "active static", "each@a": "active enabled", "idle": "inactive disabled",
			} {
				require.Equal(t, is, unitIs(node, unit), unit)
			}
		}},
		{"links are those that systemctl makes", func(t *testing.T, node *rig.Node) {
			// Every unit of the distribution that can be enabled, in two copies of an empty /etc.
			units := strings.Fields(node.Sh(`cd /lib/systemd/system; for u in $(grep -l '^\[Install\]' $(find * -maxdepth 0 -type f)); do
				case $u in halt.*|poweroff.*|reboot.*|kexec.*|exit.*|rescue.*) ;; *@.*) echo ${u/@/@x};; *) echo $u;; esac; done`))
			require.Greater(t, len(units), 20)
			var services []string
			for _, unit := range units {
				services = append(services, "{name: "+unit+", enabled: true}")
			}
			node.Sh("for r in /tmp/ours /tmp/theirs; do mkdir -p $r/usr/lib/systemd $r/etc/systemd/system; ln -s usr/lib $r/lib; cp -a /lib/systemd/system $r/lib/systemd; done")
			node.Apply(unitSpec(services...), "--root", "/tmp/ours")
			node.Sh("systemctl --root /tmp/theirs enable " + rig.Quote(units...))
			const list = "/etc/systemd/system -printf '%P %l\n' | sed 's, /lib/, /usr/lib/,' | sort"
			require.Equal(t, node.Sh("find /tmp/theirs"+list), node.Sh("find /tmp/ours"+list))
			node.Apply(unitSpec(loggingService("any")))
		}},
		{"a oneshot that is declared running is run once for each change", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "chore.service", "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'cat /etc/chore >>/run/events'")
			spec := func(input string) string {
				return unitSpec("{name: chore, state: running}") + `files: [{path: /etc/chore, content: "` + input + `\n", restarts: [chore]}]`
			}
			for _, input := range []string{"one", "two"} {
				node.Apply(spec(input))
				require.Equal(t, "unchanged", node.Apply(spec(input)).Result)
			}
			node.Nodectl("rollback")
			require.Equal(t, "one,two", unitEvents(node))
		}},
		{"a mask is reported, and lifted only on request", func(t *testing.T, node *rig.Node) {
			node.Sh("systemctl mask hidden")
			refused := node.TryApply(unitSpec(loggingService("hidden")))
			require.Equal(t, 1, refused.Exit.Code)
			require.Contains(t, refused.Error.Message, "masked: false")
			require.Equal(t, "inactive masked", unitIs(node, "hidden"))

			node.Apply(unitSpec(strings.Replace(loggingService("hidden"), "{", "{masked: false, ", 1)))
			require.Equal(t, "active static", unitIs(node, "hidden"))
			node.Nodectl("rollback", "--to", "0")
			require.Equal(t, "inactive masked", unitIs(node, "hidden"))
			node.Sh("test -c /dev/null; systemctl unmask hidden")
		}},
		{"a unit that is only named is not started", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "up.service", loggingUnit())
			addVendorUnit(node, "down.service", loggingUnit())
			node.Sh("systemctl start up; rm /run/events")
			report := node.Apply(unitSpec() + "files: [{path: /etc/shared.conf, content: x, restarts: [up, down, missing]}]")
			require.Equal(t, []string{"create file:/etc/shared.conf", "restart service:up.service"}, report.Actions())
			require.Equal(t, "start up", unitEvents(node))
			require.Len(t, report.Skipped, 1)
			require.Equal(t, "service:missing.service", report.Skipped[0].ID)

			node.Apply(unitSpec() + `files:
  - {path: /etc/shared.conf, content: y, restarts: [up]}
  - {path: /etc/systemd/system/up.service.d/a.conf, content: "[Service]\nNice=3"}`)
			require.Equal(t, "3", node.Sh("systemctl show up -P Nice"), "it was restarted on its old text")
			node.Sh("systemctl stop up")
		}},
	})
}

func TestServicesAndNodectlsOwnLife(t *testing.T) {
	onOneNode(t, []unitStory{
		{"it does not restart the unit that it runs in", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "agent.service", "[Service]\nType=oneshot\nExecStart=/usr/local/bin/nodectl apply -o json\nStandardOutput=file:/run/report\n")
			node.Write(rig.SpecPath, unitSpec(`{name: agent, dropIns: {a.conf: "[Service]\nNice=1"}}`))
			node.Sh("systemctl start agent")
			require.Equal(t, "applied service:agent.service", node.Sh(`jq -r '"\(.result) \(.skipped[0].id)"' /run/report`))
		}},
		{"a job that outlives a killed run is not run again", func(t *testing.T, node *rig.Node) {
			node.Write(rig.SpecPath, unitSpec(`{name: slow, state: once, unit: "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo began >>/run/events; until test -e /run/go; do sleep 0.05; done'"}`))
			run := node.Start("nodectl", "apply")
			node.Eventually(time.Minute, "test -s /run/events")
			run.Signal(syscall.SIGKILL)
			run.Wait()
			resumed := node.Start("nodectl", "resume")
			node.Eventually(time.Minute, fmt.Sprintf("ls -l /proc/%d/fd | grep -q socket; sleep 1", resumed.PID))
			node.Sh("touch /run/go")
			require.Zero(t, resumed.Wait().Code)
			require.Equal(t, "began", unitEvents(node))
		}},
		{"systemd and the bus may go away under a job", func(t *testing.T, node *rig.Node) {
			node.Apply(unitSpec(loggingService("patient", "ExecStartPre=/bin/sh -c 'systemctl daemon-reexec; systemctl stop dbus.socket dbus.service; sleep 0.3'")))
			require.Equal(t, "active static", unitIs(node, "patient"))
			require.Equal(t, "start patient", unitEvents(node))
			require.Equal(t, "unchanged", node.Nodectl("apply").Result)
			node.Sh("systemctl start dbus")
		}},
		{"a run with nothing to do starts no process, and only units need the bus", func(t *testing.T, node *rig.Node) {
			const trace = "strace -f -qq -e trace=execve,connect -e signal=none -o /run/trace nodectl apply >/dev/null; "
			node.Write(rig.SpecPath, unitSpec()+"files: [{path: /etc/plain, content: x}]")
			require.Equal(t, "0", node.Sh(trace+"grep -c 'dbus\\|systemd/private' /run/trace || true"))
			node.Apply(unitSpec(loggingService("quiet", atBoot)) + "mounts: [{path: /mnt/quiet, type: tmpfs}]")
			require.Equal(t, "1", node.Sh(trace+"grep -c 'execve(' /run/trace"))
		}},
	})
}
