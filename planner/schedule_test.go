package planner_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/planner"
	"nodectl/state"
)

// In a row's rounds, "a" is the change of a task and "a!" the actions that are owed to it.
func TestSchedules(t *testing.T) {
	for name, row := range map[string]struct {
		spec   string
		owed   []state.Debt
		rounds string
	}{
		"independent tasks share a round":     {spec: "a; b", rounds: "a b | a! b!"},
		"after waits for the owed actions":    {spec: "a; b after:a", rounds: "a | a! | b | b!"},
		"payAfter lets the change go ahead":   {spec: "a; b payAfter:a", rounds: "a b | a! | b!"},
		"one restart follows all its causes":  {spec: "a restarts:s; b after:a restarts:s; s", rounds: "a s | a! | b | b! | s!"},
		"a unit need not be declared":         {spec: "a precedes:s", rounds: "a s | a! | s!"},
		"a task may restart itself":           {spec: "s restarts:s", rounds: "s | s!"},
		"a link to another part is ignored":   {spec: "a after:elsewhere", rounds: "a | a!"},
		"a refresh is not a target's to wait": {spec: "a", owed: []state.Debt{{Target: "t:", Verb: "refresh", Cause: "t:a"}}, rounds: "a | a!"},
		"a released task's command runs before its restart": {
			owed:   []state.Debt{{Target: "t:s", Verb: "restart", Cause: "t:gone"}, {Target: "t:gone", Verb: "run", Cause: "t:gone"}},
			rounds: "s gone | gone! | s!",
		},
	} {
		t.Run(name, func(t *testing.T) {
			goal, _ := parseSpec(t, row.spec)
			in := planner.Input{Kinds: kinds, Goal: goal}
			schedule := planner.NewSchedule(in.Declared(planner.Node), row.owed)
			var rounds []string
			for {
				stage, mark, ready := planner.Changing, "", schedule.Take(planner.Changing)
				if len(ready) == 0 {
					stage, mark, ready = planner.Paying, "!", schedule.Take(planner.Paying)
				}
				if len(ready) == 0 {
					break
				}
				var names []string
				for _, id := range ready {
					names = append(names, id.Name()+mark)
					schedule.Done(id, stage)
				}
				rounds = append(rounds, strings.Join(names, " "))
			}
			assert.Equal(t, row.rounds, strings.Join(rounds, " | "))
		})
	}
}
