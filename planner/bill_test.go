package planner_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

func TestABillNamesItsFirstCauses(t *testing.T) {
	causes := []tasks.ID{"t:a", "t:b", "t:c", "t:d", "t:e"}
	for count, want := range map[int]string{0: "", 1: "t:a changed", 3: "t:a, t:b, t:c changed", 5: "t:a, t:b, t:c and 2 more changed"} {
		assert.Equal(t, want, (&planner.Bill{Causes: causes[:count]}).Reason())
	}
}

func TestWhatAKindIsToldOfOwedActions(t *testing.T) {
	undoing := state.Event{Undoing: &state.Failure{Message: "a check failed"}}
	for name, row := range map[string]struct {
		spec   string
		events []state.Event
		want   tasks.Payment
	}{
		"a declared target":    {spec: "s=new", want: tasks.Payment{Want: &value{"new"}}},
		"a target that leaves": {spec: "", want: tasks.Payment{Former: &value{"old"}}},
		"a second attempt": {
			spec: "s=new", events: []state.Event{{Paying: []string{"t:s"}}}, want: tasks.Payment{Want: &value{"new"}, Attempted: true},
		},
		"an undo before the restart": {
			spec: "s=new", events: []state.Event{undoing}, want: tasks.Payment{Want: &value{"old"}, Undoing: true, Exposed: startOfRuns},
		},
		"an undo after the restart": {
			spec: "s=new", events: []state.Event{{Paying: []string{"t:s"}}, {Paid: []state.Receipt{{Target: "t:s"}}}, undoing},
			want: tasks.Payment{Want: &value{"old"}, Undoing: true, Attempted: true},
		},
		"an undo after a crash": {
			spec: "s=new", events: []state.Event{{Resumed: &state.Resumed{}}, undoing}, want: tasks.Payment{Want: &value{"old"}, Undoing: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := after("s=old").play(t)
			in := w.towards(row.spec)
			w.record(state.Event{Began: in.Run})
			for _, event := range row.events {
				w.record(event)
			}
			bill := planner.Bills([]state.Debt{{Target: "t:s", Verb: "restart", Cause: "t:a"}})[0]
			in.Foresee(bill, w.observe("t:s"), nil)

			require.NoError(t, bill.Err)
			row.want.Target, row.want.Verbs, row.want.Observed = "t:s", []tasks.Verb{tasks.Restart}, &value{"old"}
			assert.Equal(t, row.want, bill.Payment)
			assert.Equal(t, tasks.Restarted, bill.Action)
		})
	}
}

func TestOwedActionsThatCannotBePredicted(t *testing.T) {
	w := after().over("s=unreadable").play(t)
	for target, want := range map[tasks.ID]string{"t:s": "cannot look", "plain:s": "internal error", "new:s": `no "new" tasks`} {
		bill := &planner.Bill{Payment: tasks.Payment{Target: target}}
		w.towards("").Foresee(bill, w.observe(target), nil)
		require.ErrorContains(t, bill.Err, want)
		assert.Empty(t, bill.Action)
	}
}
