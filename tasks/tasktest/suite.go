// Package tasktest is the one suite that every kind of task passes. It calls a
// kind as the planner and the executor do, and passes every state through JSON.
package tasktest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/host"
	"nodectl/tasks"
)

// Case is one task that has work to do on a node of its own.
type Case struct {
	Kind tasks.Kind
	// Host is the one that Kind was made with. Its store must be writable.
	Host *host.Host
	ID   tasks.ID
	Want tasks.Desired

	// Interrupt leaves the node as a crash in the middle of op could. It is nil
	// where a change is one atomic effect.
	Interrupt func(t *testing.T, op tasks.Op)
	// Snapshot, if set, describes the node without the kind's help, so that the suite
	// sees what Observe does not, such as a stray file.
	Snapshot func(t *testing.T) string
}

// Run checks a kind's promises. Each check calls setup for a new node.
func Run(t *testing.T, setup func(t *testing.T) Case) {
	t.Helper()
	for _, check := range []struct {
		name string
		run  func(*trial)
	}{
		{"after apply the diff is empty", converges},
		{"twice equals once", isIdempotent},
		{"applying Before restores", restores},
		{"undoing what was never done changes nothing", undoesNothing},
		{"a half-done apply can be finished", finishesForward},
		{"a half-done apply can be undone", finishesBackward},
		{"release gives back what was found", releases},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(begin(t, setup(t))) })
	}
}

func converges(c *trial) {
	c.apply(c.op)
	c.requireAt(c.op.To)
	change, err := c.Want.Diff(c.situation(c.Want, c.owned()))
	require.NoError(c.t, err)
	require.Empty(c.t, change.Action, "there is still work: %s", change.Reason)
}

func isIdempotent(c *trial) {
	c.apply(c.op)
	once := c.snapshot()
	c.apply(c.op)
	c.requireAt(c.op.To)
	require.Equal(c.t, once, c.snapshot())
}

func restores(c *trial) {
	c.apply(c.op)
	undoesNothing(c)
}

func undoesNothing(c *trial) {
	c.apply(tasks.Op{ID: c.ID, From: c.op.To, To: c.op.From})
	c.requireAsFound()
}

func finishesForward(c *trial) {
	c.interrupt()
	converges(c)
	// Whatever the crash left must be gone too.
	undoesNothing(c)
}

func finishesBackward(c *trial) {
	c.interrupt()
	undoesNothing(c)
}

func releases(c *trial) {
	c.apply(c.op)
	situation := c.situation(nil, c.owned())
	// Only a rollback must give back everything: a plain release may leave a unit running.
	situation.Rollback = true
	change, err := c.Kind.Release(situation)
	require.NoError(c.t, err)
	require.NotEmpty(c.t, change.Action, "the release does nothing")
	c.apply(c.record(situation.Observed, change, nil))
	c.requireAsFound()
}
