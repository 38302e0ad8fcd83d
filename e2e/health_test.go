//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// scriptedSpec has a service that runs its config as a script, with any further settings and fields.
func scriptedSpec(config, settings, fields string) string {
	return unitSpec(fmt.Sprintf("{name: app, unit: %q, %s}", "[Service]\nExecStart=/bin/sh /etc/app.conf\n"+settings, fields)) +
		fmt.Sprintf("files:\n  - {path: /etc/app.conf, content: %q, restarts: [app]}\n", config)
}

const (
	goodScript = "echo start app >>/run/events; exec sleep infinity"
	badScript  = "echo no such key: prot; exit 3"
)

func TestServiceThatDies(t *testing.T) {
	diesLate := func(settings string) func(*testing.T, *rig.Node) {
		return func(t *testing.T, node *rig.Node) {
			node.Apply(scriptedSpec(goodScript, settings, noSettle))
			report := node.TryApply(scriptedSpec("sleep 1; "+badScript, settings, "health: {settle: 30s}"))
			require.Equal(t, 4, report.Exit.Code)
			require.Equal(t, "service:app.service", report.Error.Task)
			require.Contains(t, report.Error.Message, "did not stay up")
			require.Contains(t, report.Exit.Stdout+report.Exit.Stderr, "no such key: prot")
			require.Equal(t, goodScript, node.Read("/etc/app.conf"))
			require.Equal(t, "active static", unitIs(node, "app"))
			node.Eventually(time.Minute, "test $(wc -l </run/events) = 2")
		}
	}
	onOneNode(t, []unitStory{
		{"after a second is undone", diesLate("")},
		{"and is restarted at once is undone", diesLate("Restart=always\nRestartSec=0")},
		{"into its start limit comes back", func(t *testing.T, node *rig.Node) {
			const limited = "Restart=always\nRestartSec=0\n[Unit]\nStartLimitBurst=2\nStartLimitIntervalSec=1h"
			node.Apply(scriptedSpec(goodScript, limited, noSettle))
			node.Apply(scriptedSpec(badScript, limited, "health: none"))
			node.Eventually(time.Minute, "systemctl is-failed app")
			require.NotZero(t, node.Try("systemctl start app").Code, "the limit is not in force")
			node.Nodectl("rollback")
			require.Equal(t, "active static", unitIs(node, "app"))
		}},
		{"after its run is brought back by a rollback, with all else that was restarted", func(t *testing.T, node *rig.Node) {
			for _, name := range []string{"net", "shell", "named"} {
				node.Write("/etc/"+name+".conf", "exec sleep infinity")
				addVendorUnit(node, name+".service", "[Service]\nExecStart=/bin/sh /etc/"+name+".conf")
			}
			node.Sh("systemctl start net shell named")
			const dies = "until test -e /run/die; do sleep 0.05; done; exit 1"
			node.Apply(unitSpec("{name: net, state: running, "+noSettle+"}", "{name: shell, "+noSettle+"}") + `files:
  - {path: /etc/net.conf, content: "` + dies + `", restarts: [net]}
  - {path: /etc/named.conf, content: "` + dies + `", restarts: [named]}
  - {path: /etc/shell.conf, content: "exec sleep 9999", restarts: [shell]}`)
			node.Sh("touch /run/die")
			node.Eventually(time.Minute, "systemctl is-failed net && systemctl is-failed named")

			report := node.Nodectl("rollback")
			require.Equal(t, "active static", unitIs(node, "net"))
			node.Eventually(time.Minute, "grep -q infinity /proc/$(systemctl show shell -P MainPID)/cmdline")
			require.Equal(t, "failed static", unitIs(node, "named"))
			require.Len(t, report.Skipped, 1)
			require.Equal(t, "service:named.service", report.Skipped[0].ID)
			node.Sh("systemctl stop net shell; systemctl reset-failed")
		}},
		{"for good does not block a rollback", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "doomed.service", loggingUnit("ExecStartPre=/usr/bin/test ! -e /run/doom"))
			node.Sh("systemctl start doomed")
			node.Apply(unitSpec(`{name: doomed, dropIns: {a.conf: "[Service]\nNice=1"}, ` + noSettle + `}`))
			node.Sh("touch /run/doom; ! systemctl restart doomed")
			report := node.Nodectl("rollback")
			require.Contains(t, report.Exit.Stdout+report.Exit.Stderr, "going back did not mend it")
			node.Apply(unitSpec(loggingService("any")))
		}},
		{"when new leaves nothing behind", func(t *testing.T, node *rig.Node) {
			node.Apply(unitSpec() + "files: [{path: /etc/other, content: x}]")
			require.Equal(t, 4, node.TryApply(scriptedSpec(badScript, "Restart=always\n"+atBoot, "")).Exit.Code)
			require.Equal(t, "not-found inactive", node.Sh("echo $(systemctl show app -P LoadState) $(systemctl show app -P ActiveState)"))
		}},
		{"already does not undo a change", func(t *testing.T, node *rig.Node) {
			spec := scriptedSpec("test ! -e /run/broken && exec sleep infinity", "", "health: {settle: 500ms}")
			node.Apply(spec)
			node.Sh("touch /run/broken; systemctl restart app")
			node.Eventually(time.Minute, "systemctl is-failed app")
			report := node.TryApply(spec + "  - {path: /etc/unrelated, content: x}\n")
			require.Equal(t, 5, report.Exit.Code)
			require.Equal(t, "service:app.service", report.Error.Task)
			require.True(t, node.Exists("/etc/unrelated"))
			node.Sh("rm /run/broken")
			node.Nodectl("apply")
			require.Equal(t, "active static", unitIs(node, "app"))
		}},
		{"brings back the units that it took down", func(t *testing.T, node *rig.Node) {
			const checked = "ExecStartPre=/bin/grep -q infinity /etc/app.conf"
			node.Apply(scriptedSpec(goodScript, checked, noSettle))
			addVendorUnit(node, "client.service", loggingUnit("[Unit]", "Requires=app.service", "After=app.service"))
			node.Sh("systemctl start client")
			require.Equal(t, 4, node.TryApply(scriptedSpec(badScript, checked, noSettle)).Exit.Code)
			require.Equal(t, "active static", unitIs(node, "client"))
		}},
		{"or never finishes starting meets its deadline", func(t *testing.T, node *rig.Node) {
			report := node.TryApply(scriptedSpec(goodScript, "Type=notify\nTimeoutStartSec=infinity", "timeout: 500ms"))
			require.Equal(t, 4, report.Exit.Code)
			require.Contains(t, report.Error.Message, "did not end within 500ms")
			require.Equal(t, "inactive", unitIs(node, "app"))
		}},
		{"or never starts names its condition", func(t *testing.T, node *rig.Node) {
			report := node.TryApply(scriptedSpec(goodScript, "[Unit]\nConditionPathExists=/nowhere", ""))
			require.Equal(t, 4, report.Exit.Code)
			require.Contains(t, report.Error.Message, "Condition")
		}},
	})
}

func TestProbesAndChecks(t *testing.T) {
	const serve = "exec busybox httpd -f -h /etc -p 127.0.0.1:"
	onOneNode(t, []unitStory{
		{"a probe is retried, and its failure undoes the run", func(t *testing.T, node *rig.Node) {
			const probe = "health: {settle: 0s, http: {url: 'http://127.0.0.1:8080/passwd', contains: root}, timeout: %s}"
			node.Apply(scriptedSpec("sleep 0.3; "+serve+"8080", "", fmt.Sprintf(probe, "60s")))
			report := node.TryApply(scriptedSpec(serve+"8081", "", fmt.Sprintf(probe, "500ms")))
			require.Equal(t, 4, report.Exit.Code)
			require.Contains(t, report.Error.Message, "connection refused")
			node.Sh("curl -sf http://127.0.0.1:8080/passwd")
		}},
		{"a rejected config never reaches the service", func(t *testing.T, node *rig.Node) {
			const fields = noSettle + ", validate: [sh, -n, /etc/app.conf]"
			node.Apply(scriptedSpec(goodScript, "", fields))
			pid := node.Sh("systemctl show app -P MainPID")
			require.Equal(t, 4, node.TryApply(scriptedSpec("if then", "", fields)).Exit.Code)
			require.Equal(t, goodScript, node.Read("/etc/app.conf"))
			require.Equal(t, pid, node.Sh("systemctl show app -P MainPID"))
		}},
		{"what commands say of a secret unit is withheld", func(t *testing.T, node *rig.Node) {
			const quote = "[sh, -c, 'cat /etc/systemd/system/app.service; exit 1']"
			node.Apply(scriptedSpec(goodScript, "", noSettle))
			for _, fields := range []string{noSettle + ", validate: " + quote, "health: {settle: 0s, timeout: 500ms, exec: " + quote + "}"} {
				report := node.TryApply(scriptedSpec(goodScript, "Environment=TOKEN=MARKER", "secret: true, "+fields))
				require.Equal(t, 4, report.Exit.Code)
				require.NotContains(t, report.Exit.String(), "MARKER")
			}
		}},
		{"a check judges a change, and only reports on a repair", func(t *testing.T, node *rig.Node) {
			spec := func(word string) string {
				return unitSpec() + "files: [{path: /etc/word, content: " + word + "}]\n" +
					"checks: [{name: word, timeout: 500ms, exec: [sh, -c, 'echo checked >/run/events; grep -q good /etc/word && test ! -e /run/broken']}]\n"
			}
			require.Equal(t, []string{"create file:/etc/word"}, node.Apply(spec("good")).Actions())
			require.Equal(t, "checked", unitEvents(node))
			node.Apply(spec("good"))
			require.Empty(t, unitEvents(node), "a run with nothing to do ran a check")

			report := node.TryApply(spec("bad"))
			require.Equal(t, 4, report.Exit.Code)
			require.Equal(t, "check:word", report.Error.Task)
			require.Equal(t, "good", node.Read("/etc/word"))

			node.Sh("touch /run/broken; echo edited >/etc/word")
			require.Equal(t, []string{"file:/etc/word"}, node.Apply(spec("good")).Drifted())
			require.Equal(t, "good", node.Read("/etc/word"))
		}},
	})
}
