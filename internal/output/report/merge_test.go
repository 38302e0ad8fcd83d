package report

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/state"
)

func TestARunIsReportedTaskByTask(t *testing.T) {
	step := func(task, partOf, action, reason string, outcome state.Outcome) state.Step {
		return state.Step{Intent: state.Intent{Task: task, PartOf: partOf, Action: action, Reason: reason}, Outcome: &outcome}
	}
	file, parent := step("file:/a.service", "service:a", "update", "content differs", state.Outcome{}), step("file:/d", "", "create", "new", state.Outcome{})
	parent.Implicit = true
	undone := step("file:/f", "", "update", "why", state.Outcome{})
	undone.Restored = &state.Outcome{}
	for want, steps := range map[string][]state.Step{
		"service:a update done (/a.service: content differs; is stopped)": {file, step("service:a", "", "update", "is stopped", state.Outcome{})},
		"service:a create failed (does not exist)":                        {file, step("service:a", "", "create", "does not exist", state.Outcome{Error: "no"})},
		"file:/f update undone (why)":                                     {parent, undone},
		"file:/d create done (new)":                                       {parent, step("file:/f", "", "create", "", state.Outcome{Stale: true, Untouched: true})},
		`file:/caf\xe9 delete not-begun (why)`:                            {step("file:/caf\x00e9", "", "delete", "why", state.Outcome{Untouched: true})},
	} {
		var got string
		for _, c := range (Builder{}).OfRun(t.Context(), &state.Run{Steps: steps}, false, nil).Changes {
			got += fmt.Sprintf("%s %s %s (%s)", c.ID, c.Action, c.Result, c.Reason)
		}
		assert.Equal(t, want, got)
	}
}
