package command

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// newCase runs its commands in a root of its own.
func newCase(t *testing.T, want Desired) tasktest.Case {
	h := tasktest.NewHost(t)
	h.Offline, want.Dir = false, h.Root
	newKind := func() tasks.Kind { return New(h, rootfs.New(h)) }
	return tasktest.Case{Kind: newKind(), NewKind: newKind, Host: h, ID: "command:db", Want: &want, Snapshot: tasktest.Tree(h.Root)}
}

func TestConformance(t *testing.T) {
	// Neither command can be repeated, so the guard has to be asked each time.
	for name, want := range map[string]Desired{
		"unless":  {Run: []string{"mkdir", "db"}, Undo: []string{"rmdir", "db"}, Unless: []string{"test", "-d", "db"}},
		"creates": {Run: []string{"mkdir", "db"}, Undo: []string{"rmdir", "db"}, Creates: "/db"},
	} {
		t.Run(name, func(t *testing.T) { tasktest.Run(t, func(t *testing.T) tasktest.Case { return newCase(t, want) }) })
	}
}

func plan(t *testing.T, c tasktest.Case) tasks.Op {
	seen := c.Kind.Observe(t.Context(), []tasks.Subject{{ID: c.ID, Want: c.Want, Past: tasktest.Past{}}})[0]
	require.NoError(t, seen.Err)
	change, err := c.Want.Diff(tasks.Situation{Observed: seen.State, Past: tasktest.Past{}, Final: true})
	require.NoError(t, err)
	return tasks.Op{ID: c.ID, From: seen.State, To: change.To, Want: c.Want}
}

// The guard fails while the server is down, and the command because the database exists.
func TestTheUndoOfAFailedCommandDropsNothingThatWasThere(t *testing.T) {
	c := newCase(t, Desired{Run: []string{"mkdir", "db"}, Undo: []string{"rmdir", "db"}, Unless: []string{"test", "-d", "db", "-a", "-e", "up"}})
	require.NoError(t, os.Mkdir(c.Host.Root+"/db", 0o755))
	op := plan(t, c)
	require.Error(t, c.Kind.Apply(t.Context(), []tasks.Op{op})[0])
	require.NoError(t, os.WriteFile(c.Host.Root+"/up", nil, 0o644))

	require.NoError(t, c.Kind.Apply(t.Context(), []tasks.Op{{ID: c.ID, From: op.To, To: op.From, Unfinished: true}})[0])
	assert.DirExists(t, c.Host.Root+"/db")
}

func TestAGuardThatNeverHoldsIsAnError(t *testing.T) {
	c := newCase(t, Desired{Run: []string{"true"}, Creates: "/typo"})
	assert.ErrorContains(t, c.Kind.Apply(t.Context(), []tasks.Op{plan(t, c)})[0], "its guard still fails (/typo does not exist)")
}

func TestTheEnvironmentIsKeptOutOfTheOutput(t *testing.T) {
	c := newCase(t, Desired{Run: []string{"sh", "-c", "echo bad $PW; false"}, Creates: "/x", Env: []string{"PW=hunter2hunter2"}})
	var failure *tasks.OutputError
	require.ErrorAs(t, c.Kind.Apply(t.Context(), []tasks.Op{plan(t, c)})[0], &failure)
	assert.Contains(t, failure.Output, "bad [secret]")
}

func TestAGuardThatCannotStartKeepsTheCommandFromRunning(t *testing.T) {
	c := newCase(t, Desired{Run: []string{"mkdir", "db"}, Unless: []string{"no-such-program", "-d", "db"}})
	require.ErrorContains(t, c.Kind.Apply(t.Context(), []tasks.Op{plan(t, c)})[0], "unless: cannot run no-such-program")
	assert.NoDirExists(t, c.Host.Root+"/db")
}
