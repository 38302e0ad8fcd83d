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
