package report

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"nodectl/executor"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// AddPlan fills a report in from a preview.
func (b Builder) AddPlan(ctx context.Context, r *Report, preview *executor.Preview) {
	m := newMerger()
	var folders []Change
	for _, step := range preview.Steps {
		owner := cmp.Or(step.Task.PartOf, step.Task.ID)
		r.Warn(owner, step.Warnings...)
		for _, skip := range step.Skipped {
			r.skip(state.Skipped{Task: string(owner), Action: string(skip.Action), Reason: skip.Reason})
		}
		if step.Err != nil && step.Repair {
			r.Fail(Error{Task: string(step.Task.ID), Message: step.Err.Error()})
		}
		if step.Action == "" || step.Err != nil {
			continue
		}
		change := Change{ID: string(step.Task.ID), Action: string(step.Action), Drift: step.Drift, Reason: step.Reason}
		if step.Task.Implicit {
			folders = append(folders, change)
			continue
		}
		if step.To != nil {
			b.Compare(ctx, &change, step.Before(), step.To)
		}
		m.addStep(change, string(step.Task.PartOf))
	}
	for _, bill := range preview.Bills {
		r.addBill(m, bill)
	}
	if r.setChanges(m.changes, folders); r.Changed > 0 {
		r.Result = Planned
	}
}

func (r *Report) addBill(m *merger, bill *planner.Bill) {
	id, action := string(bill.Target), string(bill.Action)
	switch {
	case bill.Err != nil:
		r.Fail(Error{Task: id, Message: bill.Err.Error()})
	case bill.Skip != "":
		r.skip(state.Skipped{Task: id, Action: action, Reason: bill.Skip})
	case action != "":
		m.addPayment(Change{ID: id, Action: action, Reason: bill.Reason()}, bill.Silent)
	}
}

// setChanges leaves out the folders that nobody asked for, unless they are all there is to tell.
func (r *Report) setChanges(changes, folders []Change) {
	if r.Changes = changes; len(changes) == 0 {
		r.Changes = append(r.Changes, folders...)
	}
	r.Changed = len(r.Changes)
}

func (r *Report) skip(skipped state.Skipped) {
	// A manager's own refresh has no name, and means nothing to a reader.
	if id := tasks.ID(skipped.Task); id.Name() == "" && id != tasks.ID(id.Kind()) {
		return
	}
	r.Skipped = append(r.Skipped, Change{ID: skipped.Task, Action: skipped.Action, Reason: skipped.Reason})
}

// Warn adds warnings about a task, or with no ID about the spec.
func (r *Report) Warn(id tasks.ID, messages ...string) {
	for _, message := range messages {
		if id != "" {
			message = string(id) + ": " + message
		}
		if !slices.Contains(r.Warnings, message) {
			r.Warnings = append(r.Warnings, message)
		}
	}
}

// Refuse records an error that came before any change from the spec.
func (r *Report) Refuse(err error) {
	if r.Result != Failed && r.Result != Interrupted {
		r.Result, r.Harmless = Failed, true
	}
	failure := Error{Message: err.Error()}
	if task, ok := errors.AsType[*executor.TaskError](err); ok {
		failure.Task = string(task.Task)
	}
	if output, ok := errors.AsType[*tasks.OutputError](err); ok {
		failure.Output = output.Output
	}
	r.Fail(failure)
}
