package planner_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// history is what happened before a plan: the node as it was found, the specs applied, and hand edits since.
type history struct {
	found   string
	applied []string
	edits   string
}

func (h history) play(t *testing.T) *world {
	w := newWorld(t)
	w.edit(h.found)
	for _, spec := range h.applied {
		w.applied(spec)
	}
	w.edit(h.edits)
	return w
}

func after(specs ...string) history { return history{applied: specs} }

func (h history) edited(edits string) history {
	h.edits = edits
	return h
}

func (h history) over(found string) history {
	h.found = found
	return h
}

func TestPlanningAChangeOfSpec(t *testing.T) {
	for name, row := range map[string]struct {
		history
		spec, want string
	}{
		"a new task is made":                    {after(), "a=1 restarts:s", "a >1 restart:s"},
		"a new task that is right is adopted":   {after().over("a=1"), "a=1 restarts:s", "a adopt"},
		"an unchanged task needs nothing":       {after("a=1"), "a=1", "a"},
		"a changed task is no drift":            {after("a=1"), "a=2", "a 1>2"},
		"drift in an unchanged task is mended":  {after("a=1").edited("a=x"), "a=1; b=1", "a x>1 drift repair; b >1"},
		"drift in a changed task is no repair":  {after("a=1").edited("a=x"), "a=2", "a x>2 drift"},
		"an edit that the spec follows":         {after("a=1").edited("a=2"), "a=2", "a adopt drift"},
		"a kind is told what changes before it": {after("a=1; b=1"), "a=2; b=1; c=1 after:a after:b", "a 1>2; b; c >1 (after a)"},
		"a check has no step":                   {after(), "a=1; ok check", "a >1"},
		"cluster work is another part":          {after("cluster:old=1"), "a=1; cluster:new=1", "a >1"},
		"a task that cannot be done":            {after(), "a=bad", "a [cannot be done]"},
		"a new task that cannot be seen":        {after().over("a=unreadable"), "a=1", "a [cannot look]"},
		"an unchanged task fails alone":         {after("a=1").edited("a=unreadable"), "a=1", "a repair [cannot look]"},

		"a release puts back what was found":  {after("a=1 restarts:s").over("a=theirs"), "", "a 1>theirs release restart:s"},
		"a release goes back to the first":    {after("a=1", "a=2").over("a=theirs"), "", "a 2>theirs release"},
		"releases come first, in reverse":     {after("a=1; b=1 after:a"), "c=1", "b 1> release; a 1> release (after b); c >1"},
		"a kept task stays":                   {after("a=1 keep restarts:s"), "", "a release"},
		"a kept task is not released twice":   {after("a=1 keep", ""), "", ""},
		"a kept task is found anew":           {after("a=1 keep", "", "a=2"), "", "a 2>1 release"},
		"a task with a successor stays":       {after("a=1"), "b=1 succeeds:a", "a release; b >1"},
		"a leaving task that cannot be seen":  {after("a=1").edited("a=unreadable"), "", "a release [cannot look]"},
		"a leaving task of a kind that's new": {after("new:a=1"), "", `a release [cannot handle new:a: this version of nodectl has no "new" tasks]`},
	} {
		t.Run(name, func(t *testing.T) {
			w := row.play(t)
			assert.Equal(t, row.want, summaries(w.plan(w.towards(row.spec), planner.Node)))
		})
	}
}

func TestPlanningARollback(t *testing.T) {
	for name, row := range map[string]struct {
		history
		to   int
		want string
	}{
		"to the run before":                  {after("a=1", "a=2; b=1"), 1, "b 1> release; a 2>1"},
		"to the node before nodectl":         {after("a=1", "a=2").over("a=theirs"), 0, "a 2>theirs release"},
		"a kept task goes too":               {after("a=1 keep restarts:s", ""), 0, "a 1> release restart:s"},
		"a task that was taken on twice":     {after("a=1 keep", "", "a=2").over("a=theirs"), 0, "a 2>theirs release"},
		"only to what was kept by then":      {after("a=1 keep", "", "a=2"), 2, "a 2>1 release"},
		"what the spec leaves open":          {after("a=any", "a=2").over("a=theirs"), 1, "a 2>theirs"},
		"the units of both specs are owed":   {after("a=1 restarts:old", "a=2 restarts:new"), 1, "a 2>1 restart:old restart:new"},
		"drift is still mended as a repair":  {after("a=1", "a=1; b=1").edited("a=x"), 1, "b 1> release; a x>1 drift repair"},
		"a released task is made once again": {after("a=1", ""), 1, "a >1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := row.play(t)
			assert.Equal(t, row.want, summaries(w.plan(w.backTo(row.to), planner.Node)))
		})
	}
}

func TestWhichStepsFailAlone(t *testing.T) {
	for name, row := range map[string]struct {
		adjust func(*state.Began)
		part   planner.Part
		want   string
	}{
		"none in a change of spec": {func(*state.Began) {}, planner.Node, "a 1>2; b"},
		"all in a repair":          {func(run *state.Began) { run.Mode = state.Repair }, planner.Node, "a 1>2 repair; b"},
		"all in a trial's revert":  {func(run *state.Began) { run.Persevere = true }, planner.Node, "a 1>2 repair; b"},
		"not a forced one":         {func(run *state.Began) { run.Force = []string{"t:b"} }, planner.Node, "a 1>2; b 1>1"},
		"all cluster work":         {func(*state.Began) {}, planner.Cluster, "old 1> release repair; new >1 repair"},
	} {
		t.Run(name, func(t *testing.T) {
			w := after("a=1; b=1; cluster:old=1").play(t)
			in := w.towards("a=2; b=1; cluster:new=1")
			row.adjust(in.Run)
			assert.Equal(t, row.want, summaries(w.plan(in, row.part)))
		})
	}
}

func TestPlanningAgainInAnOpenRun(t *testing.T) {
	mount := state.Intent{Task: "t:mount", Action: "update", Reveals: true, Before: payload(""), After: payload("1")}
	remount := mount
	remount.Repair = true
	for name, row := range map[string]struct {
		done  state.Intent
		force []string
		edits string
		want  string
	}{
		"what a new mount shows is no drift": {done: mount, edits: "file=theirs", want: "file theirs>1"},
		"what a repaired mount shows is":     {done: remount, edits: "file=theirs", want: "file theirs>1 drift repair"},
		"a forced step is not made twice": {
			done: state.Intent{Task: "t:file", Action: "update", Before: payload("1"), After: payload("1")}, force: []string{"t:file"}, want: "file",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := after("dir=1; file=1 after:dir").edited(row.edits).play(t)
			in := w.towards("mount=1; dir=1 after:mount; file=1 after:dir")
			in.Run.Force = row.force
			w.record(state.Event{Began: in.Run, Intents: []state.Intent{row.done}})
			w.record(state.Event{Outcomes: []state.Outcome{{Step: 0}}})
			assert.Equal(t, row.want, summary(w.plan(in, planner.Node).Step("t:file")))
		})
	}
}

func TestRevisingAStep(t *testing.T) {
	for name, row := range map[string]struct {
		id    tasks.ID
		edits string
		final bool
		want  string
	}{
		"what moved since the plan is no drift": {"t:a", "a=x", false, "a x>2"},
		"a step can turn out to be needless":    {"t:a", "a=2", false, "a adopt"},
		"a kind is told of its last chance":     {"t:a", "", true, "a 1>2 (final)"},
		"a release is revised too":              {"t:b", "b=x", true, "b x> release (final)"},
	} {
		t.Run(name, func(t *testing.T) {
			w := after("a=1; b=1").play(t)
			plan := w.plan(w.towards("a=2"), planner.Node)
			w.edit(row.edits)
			assert.Equal(t, row.want, summary(plan.Revise(plan.Step(row.id), w.observe(row.id), row.final)))
		})
	}
}

func TestARecordThatCannotBeReadStopsItsTask(t *testing.T) {
	w := newWorld(t)
	w.edit("a=1")
	w.record(state.Event{
		Began: &state.Began{Mode: state.Change}, Adopted: []state.Adoption{{Task: "t:a", Seen: state.Payload{Data: []byte("[]")}}},
		Committed: true, Ended: &state.Ended{Result: state.Applied},
	})
	require.ErrorContains(t, w.plan(w.towards("a=2"), planner.Node).Step("t:a").Err, "cannot read the recorded state of t:a")

	assert.Equal(t, "a release", summaries(w.plan(w.towards(""), planner.Node)), "with no declaration, nothing is removed")
	w.inForce, _ = parseSpec(t, "a=1")
	assert.ErrorContains(t, w.plan(w.towards(""), planner.Node).Step("t:a").Err, "cannot read the recorded state of t:a")
}

func TestDroppedCountsOnlyNamedTasks(t *testing.T) {
	w := after("a=1; b=1; c=1; dir=1 implicit; part=1 partOf:a; ok check").play(t)
	dropped, total := w.towards("a=1; b=1 implicit").Dropped()
	assert.Equal(t, []tasks.ID{"t:b", "t:c"}, dropped)
	assert.Equal(t, 3, total)
}

func TestASubjectCarriesItsDeclaration(t *testing.T) {
	in := after("a=1; b=2").play(t).towards("a=3")
	declared, leaving, unknown := in.Subject("t:a"), in.Subject("t:b"), in.Subject("t:c")
	assert.Equal(t, []tasks.Desired{&value{"3"}, nil}, []tasks.Desired{declared.Want, declared.Former})
	assert.Equal(t, []tasks.Desired{nil, &value{"2"}}, []tasks.Desired{leaving.Want, leaving.Former})
	assert.Equal(t, &value{"2"}, leaving.Past.Last())
	assert.Nil(t, unknown.Past.Found())
	assert.Nil(t, unknown.Past.Last())
}

func TestAQuietChangeOwesOnlyItsOwnActions(t *testing.T) {
	w := newWorld(t)
	step := w.plan(w.towards("a=1 restarts:s"), planner.Node).Step("t:a")
	step.Quiet, step.From = true, &value{"recorded"}
	step.Owes, step.UndoOwes = []tasks.Notice{{Target: "t:a", Verb: tasks.Start}}, []tasks.Notice{{Target: "t:a", Verb: tasks.Revive}}
	assert.Equal(t, "a recorded>1 start:a", summary(step))
	assert.Equal(t, []state.Debt{{Target: "t:a", Verb: "revive", Cause: "t:a"}}, step.UndoDebts())
}
