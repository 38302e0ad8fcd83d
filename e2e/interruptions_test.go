//go:build e2e

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// gatedSpec changes a file, and then stays in its onChange command while /run/gate exists.
func gatedSpec(text string) string {
	return fmt.Sprintf(`
apiVersion: nodectl/v1
files:
  - path: /etc/gated
    content: %s
    onChange: [[sh, -c, "touch /run/at-gate; while [ -e /run/gate ] && grep -qv old /etc/gated; do sleep 0.05; done; cp /etc/gated /etc/gated.seen"]]
`, text)
}

// applyUpToTheGate returns a run that is in the middle of a change from "old" to "new".
func applyUpToTheGate(node *rig.Node, command ...string) *rig.Process {
	node.Sh("rm -f /run/gate")
	node.Apply(gatedSpec("old"))
	node.Write(rig.SpecPath, gatedSpec("new"))
	node.Sh("touch /run/gate; rm -f /run/at-gate")
	process := node.Start(command...)
	node.Eventually(time.Minute, "test -e /run/at-gate")
	return process
}

const gatedFiles = "cat /etc/gated; echo; cat /etc/gated.seen"

func TestInterruptions(t *testing.T) {
	t.Parallel()
	shared := rig.NewNode(t)

	t.Run("SIGINT undoes", func(t *testing.T) {
		node := shared.For(t)
		apply := applyUpToTheGate(node, "nodectl", "apply")
		apply.Signal(syscall.SIGINT)
		assert.Equal(t, 4, apply.Wait().Code)
		assert.Equal(t, "old\nold", node.Sh(gatedFiles))
	})

	t.Run("SIGTERM suspends, and resume needs no spec", func(t *testing.T) {
		node := shared.For(t)
		apply := applyUpToTheGate(node, "nodectl", "apply", "-o", "json")
		apply.Signal(syscall.SIGTERM)
		report := rig.Decode(t, apply.Wait())
		assert.Equal(t, "interrupted", report.Result)
		assert.Equal(t, 5, report.Exit.Code)
		assert.Regexp(t, `Interrupted .*nodectl resume(?s).*Owed +run file:/etc/gated`, node.Sh("nodectl status"))

		const fingerprint = "find /var/lib/nodectl /etc/gated* -type f -exec sha256sum {} + | sort"
		before := node.Sh(fingerprint)
		node.Sh("nodectl plan; nodectl history; nodectl rollback --dry-run; ! echo 'files: 3' | nodectl apply -f -")
		assert.Equal(t, before, node.Sh(fingerprint), "looking changes nothing")

		node.Sh("rm /run/gate " + rig.SpecPath)
		assert.Equal(t, report.Run, node.Nodectl("resume").Run)
		assert.Equal(t, "new\nnew", node.Sh(gatedFiles))
	})

	t.Run("a run whose spec has gone is undone first", func(t *testing.T) {
		node := shared.For(t)
		apply := applyUpToTheGate(node, "nodectl", "apply")
		apply.Signal(syscall.SIGKILL)
		apply.Wait()
		node.Sh("rm /run/gate")
		node.Apply(gatedSpec("newer"))
		assert.Equal(t, "applied\nrolled-back", node.Sh("nodectl history -n 2 -o json | jq -r '.[].result'"))
		assert.Equal(t, "newer\nnewer", node.Sh(gatedFiles))
	})

	t.Run("rollback takes back an interrupted run and no more", func(t *testing.T) {
		node := shared.For(t)
		apply := applyUpToTheGate(node, "nodectl", "apply")
		apply.Signal(syscall.SIGKILL)
		apply.Wait()
		node.Nodectl("rollback")
		assert.Equal(t, "old\nold", node.Sh(gatedFiles))
		assert.Equal(t, "held", node.TryNodectl("reconcile").Result)
	})

	t.Run("a lost terminal stops nothing", func(t *testing.T) {
		node := shared.For(t)
		pipeline := applyUpToTheGate(node, "sh", "-c", `{ sh -c 'echo $$ > /run/pid; exec nodectl apply --verbose' 2>&1; echo $? > /run/code; } | true`)
		node.Sh("kill -HUP $(cat /run/pid); rm /run/gate")
		pipeline.Wait()
		assert.Equal(t, "0\nnew\nnew", node.Sh("cat /run/code; "+gatedFiles))
	})

	t.Run("readers answer during a run, and a second run names the first", func(t *testing.T) {
		node := shared.For(t)
		apply := applyUpToTheGate(node, "nodectl", "apply")
		assert.Equal(t, "running", node.Sh("nodectl history -n 1 -o json | jq -r '.[0].result'"))
		assert.Contains(t, node.Sh("nodectl status"), "Running")
		assert.Contains(t, node.Sh("nodectl plan 2>&1"), "is going on")
		second := node.Try("nodectl apply --lock-timeout 100ms")
		assert.Equal(t, 1, second.Code)
		assert.Contains(t, second.Stderr, fmt.Sprintf("`nodectl apply` (pid %d", apply.PID))
		node.Sh("rm /run/gate")
		assert.Zero(t, apply.Wait().Code)
	})

	t.Run("a reader in a pager blocks nobody", func(t *testing.T) {
		node := shared.For(t)
		node.Sh("seq 100000 > /root/long")
		node.Apply("{apiVersion: nodectl/v1, files: [{path: /etc/long, source: /root/long}]}")
		pager := node.Start("sh", "-c", "nodectl history -p | { head -c 1; touch /run/paging; while [ -e /run/paging ]; do sleep 0.1; done; }")
		node.Eventually(time.Minute, "test -e /run/paging")
		node.Apply(gatedSpec("old"), "--lock-timeout", "0s")
		assert.True(t, pager.Running())
		node.Sh("rm /run/paging")
	})

	t.Run("--no-rollback leaves a failure in place and pauses", func(t *testing.T) {
		node := shared.For(t)
		node.Apply(gatedSpec("old"))
		failed := node.TryApply(gatedSpec("new")+"checks: [{name: no, exec: [/bin/false], timeout: 10ms}]", "--no-rollback")
		require.Equal(t, 5, failed.Exit.Code, failed)
		assert.Equal(t, "paused", node.Nodectl("reconcile").Result)
		assert.Equal(t, "new\nnew", node.Sh(gatedFiles))
		node.Nodectl("rollback")
		assert.Equal(t, "old\nold", node.Sh(gatedFiles))
	})
}

func TestTrials(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const disarmed = "! test -e /etc/systemd/system/nodectl-trial.service && ! test -e /var/lib/nodectl/trial && ! systemctl is-active nodectl-trial"
	node.Apply(gatedSpec("old"))

	// The revert needs no caller, no timer, and not even the binary, which the trial replaces.
	node.Sh("cp /usr/local/bin/nodectl /root/nodectl; nodectl pause")
	node.Write(rig.SpecPath, gatedSpec("new")+"  - {path: /usr/local/bin/nodectl, content: broken}\n")
	node.Sh("nodectl apply --try 3s")
	node.Eventually(time.Minute, disarmed)
	assert.Equal(t, "old\nold", node.Sh(gatedFiles+"; cmp /usr/local/bin/nodectl /root/nodectl"))
	assert.Equal(t, "rollback trial", node.Sh(`nodectl history -n 1 -o json | jq -r '.[0] | "\(.command) \(.user)"'`))
	node.Sh("nodectl unpause")
	assert.Equal(t, "held", node.TryNodectl("reconcile").Result)

	node.Apply(gatedSpec("kept"), "--try", "1h")
	assert.Equal(t, 1, node.TryApply(gatedSpec("eager")).Exit.Code)
	assert.Equal(t, "waiting", node.Nodectl("reconcile").Result)
	assert.Contains(t, node.Sh("nodectl plan 2>&1; nodectl status; systemctl is-active nodectl-trial"), "Trial")
	node.Sh("nodectl confirm; " + disarmed)

	node.Apply(gatedSpec("locked-out"), "--try", "1h")
	node.Reboot()
	node.Eventually(time.Minute, disarmed)
	assert.Equal(t, "kept\nkept", node.Sh(gatedFiles))

	// A trial that was to mend a failure left in place goes back to the last whole spec.
	require.Equal(t, 5, node.TryApply(gatedSpec("bad")+"checks: [{name: no, exec: [/bin/false], timeout: 10ms}]", "--no-rollback").Exit.Code)
	node.Apply(gatedSpec("mended")+"settings: {keepSpecs: 1}", "--try", "1h")
	node.Nodectl("gc")
	node.Reboot()
	node.Eventually(time.Minute, disarmed)
	assert.Equal(t, "kept\nkept", node.Sh(gatedFiles))

	// A trial that is cut off half-way is undone, not finished.
	applyUpToTheGate(node, "nodectl", "apply", "--try", "1h")
	node.Cut()
	node.Boot()
	node.Eventually(time.Minute, disarmed)
	assert.Equal(t, "old\nold", node.Sh(gatedFiles))
}
