//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// bootReader stands for a kernel: it reads /etc/boot.conf once in each boot.
const bootReader = `
printf '[Service]\nType=oneshot\nExecStart=/bin/cp /etc/boot.conf /run/booted-with\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/reader.service
echo -n good-0 >/etc/boot.conf; systemctl enable --now reader`

// runIsOver holds once no run is open, and the unit that follows a reboot is gone.
const runIsOver = "test ! -e /var/lib/nodectl/reboot && systemctl is-active multi-user.target && nodectl status -o json | jq -e '.open == null'"

func rebootSpec(value, more string) string {
	return fmt.Sprintf(`apiVersion: nodectl/v1
files: [{path: /etc/boot.conf, content: %s, reboot: true}]
checks: [{exec: [grep, good, /run/booted-with], timeout: 1s}]
%s`, value, more)
}

func newRebootingNode(t *testing.T) *rig.Node {
	node := rig.NewNode(t, rig.Tags("crashpoints"))
	node.Sh(bootReader)
	return node
}

func requireRebooting(t *testing.T, report rig.Report) {
	t.Helper()
	require.Equal(t, 8, report.Exit.Code, "%s", report)
	require.Equal(t, "rebooting", report.Result)
}

func lastResult(node *rig.Node) string {
	return node.Sh("nodectl status -o json | jq -r .latest.result")
}

func TestARebootIsPartOfTheRun(t *testing.T) {
	t.Parallel()
	node := newRebootingNode(t)
	assert.Contains(t, node.Plan(rebootSpec("good-1", ""), "--reboot").Actions(), "reboot machine")
	requireRebooting(t, node.TryApply(rebootSpec("good-1", ""), "--reboot"))
	assert.Equal(t, 1, node.FollowReboots(runIsOver))
	assert.Equal(t, "good-1 applied", node.Read("/run/booted-with")+" "+lastResult(node))
	assert.Equal(t, "null reboot", node.Sh(`nodectl history 1 -o json | jq -r '"\(.resumes) \(.changes[1].action)"'`))
	assert.Empty(t, node.Sh("find /etc/systemd/system -name 'nodectl*'"))

	requireRebooting(t, node.TryApply(rebootSpec("bad", "settings: {reboot: true}")))
	assert.Equal(t, 2, node.FollowReboots(runIsOver))
	assert.Equal(t, "good-1 rolled-back", node.Read("/run/booted-with")+" "+lastResult(node))
	assert.Equal(t, "held", node.TryNodectl("reconcile", "-f", rig.SpecPath).Result)

	// The unit is not what changed, and only its probe can tell.
	const app = `services: [{name: app, unit: "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target",
  health: {settle: 0s, timeout: 1s, exec: [grep, -v, slow, /run/booted-with]}}]`
	node.Apply(rebootSpec("good-1", app))
	requireRebooting(t, node.TryApply(rebootSpec("good-but-slow", app), "--reboot"))
	assert.Equal(t, 2, node.FollowReboots(runIsOver))
	assert.Regexp(t, "service:app.service.*after the reboot", node.Sh("nodectl status -o json | jq -c '.latest.error | [.task, .message]'"))

	node.Nodectl("apply", "--reboot=false", "-f", rig.SpecPath)
	requireRebooting(t, node.TryNodectl("rollback", "--to", "0", "--reboot"))
	assert.Equal(t, 1, node.FollowReboots(runIsOver))
	assert.Equal(t, "good-0", node.Read("/run/booted-with"))
	node.Sh("nodectl verify")
}

func TestARebootWithoutLeaveStaysOwed(t *testing.T) {
	t.Parallel()
	node := newRebootingNode(t)
	const metrics, owed = "settings: {metricsFile: /run/m.prom}\n", "nodectl status -o json | jq -r '.owed[] | .action + \": \" + .reason'"
	const app = `services: [{name: app, unit: "[Service]\nExecStart=/bin/sleep %d\n[Install]\nWantedBy=multi-user.target", reboot: true, health: {settle: 0s}}]`
	node.Apply(rebootSpec("good-1", metrics))
	assert.Equal(t, "reboot: file:/etc/boot.conf changed", node.Sh(owed))
	assert.Contains(t, node.Read("/run/m.prom"), "nodectl_reboot_owed 1\n")
	assert.True(t, node.Exists("/run/reboot-required"))
	node.Nodectl("plan", "--exit-code")
	assert.Equal(t, "unchanged", node.Nodectl("reconcile").Result)

	node.Apply(rebootSpec("good-1", metrics+fmt.Sprintf(app, 1000)))
	node.Reboot()
	assert.Empty(t, node.Sh(owed))
	assert.Equal(t, "unchanged", node.Nodectl("reconcile").Result)
	assert.Contains(t, node.Read("/run/m.prom"), "nodectl_reboot_owed 0\n")
	assert.False(t, node.Exists("/run/reboot-required"))

	node.Sh("systemctl stop app; nodectl reconcile")
	assert.Empty(t, node.Sh(owed), "to start a unit needs no reboot")
	const command = "ps -o args= -p $(systemctl show -P MainPID app)"
	node.Apply(rebootSpec("good-1", metrics+fmt.Sprintf(app, 2000)))
	assert.Equal(t, "/bin/sleep 1000", node.Sh(command))
	requireRebooting(t, node.TryNodectl("apply", "--reboot"))
	assert.Equal(t, 1, node.FollowReboots(runIsOver))
	assert.Equal(t, "/bin/sleep 2000", node.Sh(command))

	node.Apply(rebootSpec("good-1", "settings: {reboot: true}\n"+fmt.Sprintf(app, 2000)))
	node.Sh("echo drift >/etc/boot.conf")
	assert.Equal(t, "applied", node.Nodectl("reconcile").Result)
	assert.NotEmpty(t, node.Sh(owed), "a repair does not reboot")
	node.Sh("nodectl forget machine")
	assert.Empty(t, node.Sh(owed))
}

func TestATrialLastsThroughItsReboot(t *testing.T) {
	t.Parallel()
	node := newRebootingNode(t)
	node.Apply(rebootSpec("good-0", ""))
	requireRebooting(t, node.TryApply(rebootSpec("good-1", ""), "--reboot", "--try", "1h"))
	assert.Equal(t, 1, node.FollowReboots(runIsOver))
	node.Sh("systemctl is-active nodectl-trial; nodectl reconcile; nodectl confirm")
	assert.Equal(t, "good-1", node.Read("/etc/boot.conf"))

	// Any other boot ends it, and the revert needs one more.
	requireRebooting(t, node.TryApply(rebootSpec("good-2", ""), "--reboot", "--try", "1h"))
	assert.Equal(t, 1, node.FollowReboots(runIsOver))
	node.Cut()
	assert.Equal(t, 2, node.FollowReboots("test ! -e /var/lib/nodectl/trial && "+runIsOver))
	assert.Equal(t, "good-1", node.Read("/run/booted-with"))
}

// The node loses its power at each point at which the command can crash, and has no timer.
func TestARunThatRebootsOutlastsAPowerCut(t *testing.T) {
	t.Parallel()
	node := newRebootingNode(t)
	node.Apply(rebootSpec("good-0", ""))
	// If the cut comes before the unit is enabled, no run has begun, and the next command clears up.
	const sweep = "systemctl is-enabled nodectl-reboot || { nodectl status -o json | jq -e '.open == null' && nodectl resume; }; "
	booted := "good-0"
	for point := 1; ; point++ {
		value := "good-" + strconv.Itoa(point)
		node.Write(rig.SpecPath, rebootSpec(value, ""))
		result := node.Try(fmt.Sprintf("NODECTL_CRASH_AT=%d nodectl apply --reboot -f %s", point, rig.SpecPath))
		node.Cut()
		assert.LessOrEqual(t, node.FollowReboots(sweep+runIsOver), 2, point)
		if now := node.Read("/etc/boot.conf"); now != booted {
			require.Equal(t, value, now, point)
			booted = value
		}
		require.Equal(t, booted, node.Read("/run/booted-with"), point)
		require.Empty(t, node.Sh("nodectl status -o json | jq '.owed[]'; find /etc/systemd/system -name 'nodectl*'"), point)
		if result.Code == 8 {
			require.Equal(t, value, booted)
			require.Greater(t, point, 5)
			return
		}
	}
}
