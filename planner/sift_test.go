package planner_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/planner"
	"nodectl/state"
)

func TestWhichTasksNeedAStep(t *testing.T) {
	for name, row := range map[string]struct {
		history
		spec, want string
	}{
		"none, where all is as it was":     {after("a=1; b=1 after:a"), "a=1; b=1 after:a", ""},
		"one that has drifted":             {after("a=1; b=1").edited("b=x"), "a=1; b=1", "b"},
		"one that changes":                 {after("a=1; b=1"), "a=2; b=1", "a"},
		"a new one that is right already":  {after("a=1").over("b=1"), "a=1; b=1", "b"},
		"a changed one that is right":      {after("a=1").edited("a=2"), "a=2", "a"},
		"all that follow one with a step":  {after("a=1; b=1; c=1; d=1"), "a=2; b=1 after:a; c=1 after:b; d=1", "a b c"},
		"one whose restart waits":          {after("a=1; b=1 payAfter:a"), "a=1; b=1 payAfter:a", "b"},
		"not one that only precedes":       {after("a=1 restarts:b; b=1"), "a=1 restarts:b; b=2", "b"},
		"all, where something is released": {after("a=1; b=1"), "a=1", "all"},
		"all, in the first run":            {after(), "a=1", "all"},
	} {
		t.Run(name, func(t *testing.T) {
			w := row.play(t)
			assert.Equal(t, row.want, w.needingSteps(w.towards(row.spec)))
		})
	}
}

func TestNothingIsSiftedWhileOtherWorkIsDue(t *testing.T) {
	for name, change := range map[string]func(*planner.Input){
		"a rollback":     func(in *planner.Input) { in.Run.Back = &state.Position{Seq: in.Fold.Seq} },
		"a rotation":     func(in *planner.Input) { in.Run.Force = []string{"t:a"} },
		"an owed action": func(in *planner.Input) { in.Fold.Debts = []state.Debt{{Target: "t:a", Verb: "restart"}} },
		"a stray run":    func(in *planner.Input) { in.Fold.Stray = &state.Stray{} },
		"an open run":    func(in *planner.Input) { in.Fold.Open = &state.Run{} },
	} {
		w := after("a=1").play(t)
		in := w.towards("a=1")
		change(in)
		assert.Equal(t, "all", w.needingSteps(in), name)
	}
}

func (w *world) needingSteps(in *planner.Input) string {
	if !in.MaySift(in.Leaving(planner.Node)) {
		return "all"
	}
	var settled []bool
	for _, task := range in.Goal.Tasks {
		settled = append(settled, w.node[task.ID] == task.Want.(*value).Text)
	}
	var names []string
	for _, task := range in.Sift(settled) {
		names = append(names, task.ID.Name())
	}
	return strings.Join(names, " ")
}
