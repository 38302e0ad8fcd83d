package executor_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/executor"
	"nodectl/state"
	"nodectl/tasks"
)

// Each row is a fault recipe and the calls it must lead to, resumes included.
func TestTraces(t *testing.T) {
	v1 := []string{"a=1 restarts:s refresh", "b=1 after:a restarts:s", "s=up"}
	v2 := []string{"a=2 restarts:s refresh", "b=2 after:a restarts:s", "s=up"}
	for name, row := range map[string]struct {
		from, to []string
		drift    map[string]string
		faults   map[string][]string
		calls    string
		result   state.Result
		node     string
		owed     int
		held     bool
	}{
		"nothing to do": {from: v1, to: v1, result: state.Unchanged, node: "a=1 b=1 s=up"},
		"one refresh and one restart": {
			from: v1, to: v2, calls: "a=2, b=2, refresh, restart s", result: state.Applied, node: "a=2 b=2 s=up",
		},
		"a failed step is restored too, and an untouched unit is spared": {
			from: v1, to: v2, faults: map[string][]string{"b=2": {"fail"}},
			calls: "a=2, b=2, b=1, a=1, refresh", result: state.RolledBack, node: "a=1 b=1 s=up", held: true,
		},
		"a failed restart is paid again on the old files": {
			from: v1, to: v2, faults: map[string][]string{"restart s": {"fail"}},
			calls:  "a=2, b=2, refresh, restart s, b=1, a=1, refresh, restart s",
			result: state.RolledBack, node: "a=1 b=1 s=up", held: true,
		},
		"a failed restore holds what it came after, and the restart": {
			from: v1, to: v2, faults: map[string][]string{"restart s": {"fail"}, "b=1": {"fail"}},
			calls:  "a=2, b=2, refresh, restart s, b=1, refresh",
			result: state.Failed, node: "a=2 b=2 s=up", owed: 2, held: true,
		},
		"a crash loses no restart": {
			from: v1, to: v2, faults: map[string][]string{"b=2": {"crash"}},
			calls: "a=2, b=2 | b=2, refresh, restart s", result: state.Applied, node: "a=2 b=2 s=up",
		},
		"a crash in an undo goes on undoing": {
			from: v1, to: v2, faults: map[string][]string{"b=2": {"fail"}, "a=1": {"crash"}},
			calls: "a=2, b=2, b=1, a=1 | a=1, refresh, restart s", result: state.RolledBack, node: "a=1 b=1 s=up", held: true,
		},
		"a crash loop ends in an undo": {
			from: v1, to: v2, faults: map[string][]string{"b=2": {"crash", "crash", "crash", "crash"}},
			calls: "a=2, b=2 | b=2 | b=2 | b=2 | b=1, a=1, refresh, restart s", result: state.RolledBack, node: "a=1 b=1 s=up", held: true,
		},
		"an abort undoes": {
			from: v1, to: v2, faults: map[string][]string{"a=2": {"abort"}},
			calls: "a=2, a=1, refresh", result: state.RolledBack, node: "a=1 b=1 s=up", held: true,
		},
		"a rejection in the first wave touches and holds nothing": {
			from: []string{"a=1", "b=1"}, to: []string{"a=2", "b=invalid"}, result: state.Failed, node: "a=1 b=1",
		},
		"releases go first, in reverse, and fire their restarts": {
			from: v1, to: []string{"s=up", "c=1"}, calls: "b=, a=, c=1, refresh, restart s", result: state.Applied, node: "c=1 s=up",
		},
		"a kept task stays": {from: []string{"a=1 keep"}, to: []string{}, result: state.Unchanged, node: "a=1"},
		"a failed repair is not undone and blocks no other": {
			from: []string{"a=1 restarts:s", "b=1"}, to: []string{"a=1 restarts:s", "b=1"},
			drift: map[string]string{"a": "x", "b": "x"}, faults: map[string][]string{"a=1": {"fail"}},
			calls: "a=1, b=1", result: state.Failed, node: "a=x b=1", owed: 1,
		},
		"what was failing already does not undo a change": {
			from: []string{"a=1", "b=1"}, to: []string{"a=1", "b=2"},
			drift: map[string]string{"a": "x"}, faults: map[string][]string{"a=1": {"fail"}},
			calls: "a=1, b=2", result: state.Failed, node: "a=x b=2",
		},
		"a check judges a change": {
			from: []string{"a=1"}, to: []string{"a=2", "ssh judge"}, faults: map[string][]string{"run ssh": {"fail"}},
			calls: "a=2, run ssh, a=1", result: state.RolledBack, node: "a=1", held: true,
		},
		"a check only reports on a repair": {
			from: []string{"a=1", "ssh judge"}, to: []string{"a=1", "ssh judge"},
			drift: map[string]string{"a": "x"}, faults: map[string][]string{"run ssh": {"fail"}},
			calls: "a=1, run ssh", result: state.Applied, node: "a=1",
		},
		"cluster work comes last and undoes nothing": {
			from: []string{"a=1"}, to: []string{"addon1=1", "addon2=1", "a=2 restarts:s"}, faults: map[string][]string{"addon1=1": {"fail"}},
			calls: "a=2, restart s, addon1=1, addon2=1", result: state.Partial, node: "a=2 addon2=1",
		},
		"a task after a restart waits for it": {
			from: []string{}, to: []string{"b=1 after:s", "a=1 restarts:s", "s=up"},
			calls: "a=1, s=up, restart s, b=1", result: state.Applied, node: "a=1 b=1 s=up",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.apply(row.from...)
			for name, v := range row.drift {
				b.node[name] = v
			}
			if row.faults != nil {
				b.faults = row.faults
			}
			report := b.apply(row.to...)
			calls := []string{b.calls()}
			for report == nil {
				report = b.resume()
				calls = append(calls, b.calls())
			}
			assert.Equal(t, row.calls, strings.Join(calls, " | "))
			assert.Equal(t, row.result, report.Result)
			assert.Equal(t, row.node, b.shows())
			assert.Len(t, b.head().Debts, row.owed)
			assert.Equal(t, row.held, len(b.head().Held) > 0)
		})
	}
}

func TestNothingToDoAddsNoEvent(t *testing.T) {
	b := newBench(t)
	b.apply("a=1")
	before := b.head()
	assert.Nil(t, b.apply("a=1").Run)
	assert.Equal(t, before, b.head())
}

func TestAProblemFoundInPlanningChangesNothing(t *testing.T) {
	b := newBench(t)
	_, err := b.try(nil, "a=1", "b=impossible")
	require.ErrorContains(t, err, "t:b: it cannot be done")
	assert.Empty(t, b.shows())
	assert.Zero(t, b.head().Seq)
}

func TestRollbackPutsBackWhatWasFoundAndWhatWasKept(t *testing.T) {
	b := newBench(t)
	b.node["a"] = "theirs"
	b.apply("a=1", "k=1 keep")
	first := b.head().Seq
	b.apply("a=2", "c=1")
	b.rollBackTo(first)
	assert.Equal(t, "a=1 k=1", b.shows())
	b.rollBackTo(0)
	assert.Equal(t, "a=theirs", b.shows())
}

func TestTheSameFailureOnlyRaisesACounter(t *testing.T) {
	b := newBench(t)
	b.apply("a=1")
	b.node["a"], b.faults["a=1"] = "x", []string{"fail", "fail"}
	assert.Equal(t, 2, b.apply("a=1").Run.Number)
	again := b.apply("a=1")
	assert.Equal(t, 2, again.Run.Number)
	assert.True(t, again.Repeat)

	report, err := b.try(func(r *executor.Request) { r.Waiting = []tasks.ID{"t:a"} }, "a=1")
	require.NoError(t, err)
	assert.Equal(t, []string{"t:a"}, report.Waiting)
	assert.Empty(t, b.calls())

	assert.Equal(t, 3, b.apply("a=1").Run.Number)
	assert.Empty(t, b.head().Failing)
}

func TestAFailedRunLeftInPlaceLeavesNoOrphans(t *testing.T) {
	b := newBench(t)
	b.apply("a=1")
	b.faults["restart s"] = []string{"fail"}
	report, err := b.try(func(r *executor.Request) { r.NoRollback = true }, "a=2", "new=1 restarts:s")
	require.NoError(t, err)
	assert.Equal(t, state.Failed, report.Result)
	assert.Equal(t, "a=2 new=1", b.shows())
	assert.NotNil(t, b.head().Pause)
	assert.Equal(t, state.Applied, b.apply("a=1").Result)
	assert.Equal(t, "a=1", b.shows())
}

func TestReleasingMostTasksIsRefused(t *testing.T) {
	b := newBench(t)
	b.apply("a=1", "b=1", "c=1", "d=1")
	guard := func(r *executor.Request) { r.GuardRelease = true }
	_, err := b.try(guard, "a=1")
	require.ErrorContains(t, err, "release 3 of the 4 tasks")
	_, err = b.try(guard, "a=1", "b=1")
	require.NoError(t, err)
}

func TestAnUndoneSpecLeavesNothingOwned(t *testing.T) {
	b := newBench(t)
	b.apply("a=1")
	b.node["a"], b.node["theirs"], b.faults["b=1"] = "x", "1", []string{"fail"}
	assert.Equal(t, state.RolledBack, b.apply("a=1", "theirs=1", "b=1").Result)
	b.node["theirs"] = "edited"
	b.apply("a=1")
	assert.Equal(t, "a=1 theirs=edited", b.shows())
}

func TestAResumeDoesNotTakeItsOwnWorkForWhatWasFound(t *testing.T) {
	b := newBench(t)
	b.faults["b=1"] = []string{"crash"}
	require.Nil(t, b.apply("a=any", "b=1 after:a"))
	b.node["a"] = "moved"
	b.resume()
	b.apply()
	assert.Empty(t, b.shows())
}
