package planner_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

func TestOrderPutsEachTaskAfterWhatItWaitsFor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		set := make(tasks.Set, 30)
		for i := range set {
			set[i].ID = tasks.NewID("t", strconv.Itoa(i))
			for range random.IntN(min(i, 3) + 1) {
				set[i].After = append(set[i].After, set[random.IntN(i)].ID)
			}
		}
		random.Shuffle(len(set), func(i, j int) { set[i], set[j] = set[j], set[i] })
		sorted, err := planner.Order(set)
		require.NoError(t, err)
		require.ElementsMatch(t, set, sorted)
		for i, task := range sorted {
			for _, id := range task.After {
				require.True(t, slices.ContainsFunc(sorted[:i], func(other tasks.Task) bool { return other.ID == id }))
			}
		}
	}
}

func TestOrderRefuses(t *testing.T) {
	for want, set := range map[string]tasks.Set{
		"a.yaml:1: t:a comes after t:b, which the spec does not declare": {{ID: "t:a", Origin: "a.yaml:1", After: []tasks.ID{"t:b"}}},
		"cycle: t:a waits for t:a":                                       {{ID: "t:a", After: []tasks.ID{"t:a"}}},
		"cycle: t:unit waits for t:conf waits for t:unit": {
			{ID: "t:bystander", After: []tasks.ID{"t:conf"}},
			{ID: "t:conf", After: []tasks.ID{"t:unit"}, Notify: []tasks.Notice{{Target: "t:unit", Verb: tasks.Restart}}},
			{ID: "t:unit"},
		},
	} {
		_, err := planner.Order(set)
		assert.ErrorContains(t, err, want)
	}
}

func TestABillFailsAloneOnlyIfAllItsDebtsDo(t *testing.T) {
	bills := planner.Bills([]state.Debt{
		{Target: "t:unit", Verb: "reload", Cause: "t:a", Repair: true},
		{Target: "t:other", Verb: "restart", Cause: "t:a", Repair: true},
		{Target: "t:unit", Verb: "restart", Cause: "t:b"},
	})
	require.Len(t, bills, 2)
	assert.Equal(t, []tasks.Verb{tasks.Reload, tasks.Restart}, bills[0].Verbs)
	assert.Equal(t, "t:a, t:b changed", bills[0].Reason())
	assert.Equal(t, []bool{false, true}, []bool{bills[0].Repair, bills[1].Repair})
}
