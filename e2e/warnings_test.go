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

func TestTheOperatorIsToldWhatIsTrue(t *testing.T) {
	t.Parallel()
	shared := rig.NewNode(t)
	story := func(name string, tell func(*testing.T, *rig.Node)) {
		t.Run(name, func(t *testing.T) {
			node := shared.For(t)
			node.Sh("rm -rf /var/lib/nodectl /etc/told")
			tell(t, node)
		})
	}
	fileWith := func(text string) string { return "files: [{path: /etc/told, content: " + text + "}]\n" }

	story("commands that ran are not taken back", func(t *testing.T, node *rig.Node) {
		const commands = `
files: [{path: /etc/told, content: a, onChange: [[touch, /run/changed]]}]
services: [{name: migrate, state: once, unit: "[Service]\nType=oneshot\nExecStart=/bin/touch /run/migrated"}]
`
		node.Write(rig.SpecPath, commands+"checks: [{name: no, exec: [/bin/false], timeout: 10ms}]")
		failed := node.Try("nodectl apply")
		require.Equal(t, 4, failed.Code, failed)
		require.True(t, node.Exists("/run/migrated"))
		assert.NotContains(t, failed.Stdout, "as it was")
		assert.Contains(t, failed.Stdout, "Not taken back: service:migrate.service")

		const listed = ` -o json | jq -r '[.notTakenBack[]?.id] | sort | join(" ")'`
		const both = "file:/etc/told service:migrate.service"
		assert.Equal(t, both, node.Sh("nodectl history 1"+listed))
		node.Apply(commands + "checks: [{name: yes, exec: [/bin/true]}]")
		assert.Equal(t, both, node.Sh("nodectl rollback --to 0 --dry-run"+listed))
		assert.Equal(t, both, node.Sh("nodectl rollback --to 0"+listed))

		node.Write(rig.SpecPath, fileWith("b")+"checks: [{name: no, exec: [/bin/false], timeout: 10ms}]")
		assert.Contains(t, node.Try("nodectl apply").Stdout, "the node is as it was")
	})

	story("the timer came before --try", func(t *testing.T, node *rig.Node) {
		node.Apply(fileWith("old"))
		node.Write(rig.SpecPath, fileWith("new"))
		node.Sh("NODECTL_CALLER=timer nodectl reconcile")
		assert.Contains(t, node.Sh("nodectl apply --try 2m 2>&1"), "nothing will revert: run 2 by timer had already applied this spec")
	})

	story("a reverter that cannot run is noticed", func(t *testing.T, node *rig.Node) {
		if node.SystemdVersion() < 248 {
			t.Skip("NoExecPaths= needs systemd 248")
		}
		const dropIn = "/etc/systemd/system/nodectl-trial.service.d/policy.conf"
		defer node.Sh("rm " + dropIn)
		node.Apply(fileWith("old"))

		node.Write(dropIn, "[Service]\nNoExecPaths=/var/lib /usr/local/bin\n")
		refused := node.TryApply(fileWith("new"), "--try", "1h")
		require.Equal(t, 1, refused.Exit.Code, refused)
		assert.Contains(t, refused.Error.Message, "cannot arm the trial's revert")
		assert.Equal(t, "old", node.Read("/etc/told"))
		assert.False(t, node.Exists("/etc/systemd/system/nodectl-trial.service"))

		node.Write(dropIn, "[Service]\nNoExecPaths=/var/lib\n")
		assert.Contains(t, node.Apply(fileWith("new"), "--try", "2s").Exit.Stderr, "the revert runs /usr/local/bin/nodectl")
		node.Eventually(time.Minute, "grep -qx old /etc/told && ! systemctl is-active nodectl-trial")
	})

	story("no variable's value reaches journald", func(t *testing.T, node *rig.Node) {
		node.Write(rig.SpecPath, `files: [{path: /etc/told, content: "${pw}", expand: true}]`)
		// journald reads the command line after the entry arrives, and would miss that of a process that has ended.
		// Output to a full pipe keeps nodectl alive until then.
		node.Write("/run/apply.sh", `{ head -c 65536 /dev/zero; nodectl apply --set pw=MARKER -m audited; } |
			{ until test -e /run/logged; do sleep 0.05; done; cat >/dev/null; }`)
		apply := node.Start("bash", "/run/apply.sh")
		entry := node.Eventually(time.Minute, "journalctl -o json NODECTL_COMMAND=apply | jq -r ._CMDLINE | grep audited")
		node.Sh("touch /run/logged")
		require.Zero(t, apply.Wait().Code)
		assert.Equal(t, "nodectl apply --set pw="+strings.Repeat("*", len("MARKER"))+" -m audited", strings.ReplaceAll(entry, `"`, ""))
		assert.Equal(t, "MARKER", node.Read("/etc/told"))
	})
}
