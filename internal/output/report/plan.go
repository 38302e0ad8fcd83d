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
	m := newMerger(0)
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
	for _, owed := range preview.Bills {
		r.addOwed(m, owed)
	}
	r.setChanges(m.changes, folders)
}

// AddDrift adds to a status the drift that the plan of a repair has found, and that plan's problems.
func (b Builder) AddDrift(ctx context.Context, status *Status, repair *executor.Preview) {
	var plan Report
	b.AddPlan(ctx, &plan, repair)
	status.Drift = slices.DeleteFunc(plan.Changes, func(c Change) bool { return !c.Drift })
	status.Warnings, status.DriftUnknown = append(status.Warnings, plan.Warnings...), len(plan.Failures) > 0
	for _, failure := range plan.Failures {
		status.Warnings = append(status.Warnings, failure.Task+": "+failure.Message)
	}
}

func (r *Report) addOwed(m *merger, owed *planner.Bill) {
	id, action := string(owed.Target), string(owed.Action)
	switch {
	case owed.Err != nil:
		r.Fail(Error{Task: id, Message: owed.Err.Error()})
	case owed.Skip != "":
		r.skip(state.Skipped{Task: id, Action: action, Reason: owed.Skip})
	case action != "":
		m.addAction(Change{ID: id, Action: action, Reason: owed.Reason()}, owed.Silent)
	}
}

// setChanges leaves out the implicit parent folders, unless nothing else has changed.
func (r *Report) setChanges(changes, folders []Change) {
	r.Changes = changes
	if len(changes) == 0 {
		r.Changes = append(r.Changes, folders...)
	}
	for i := range r.Changes {
		r.Changes[i].ID = tasks.ID(r.Changes[i].ID).String()
	}
	r.Changed = len(r.Changes)
}

func (r *Report) skip(skipped state.Skipped) {
	// A refresh of a kind's manager, such as a daemon-reload, has no name and would only confuse.
	if id := tasks.ID(skipped.Task); id.Name() == "" && id != tasks.ID(id.Kind()) {
		return
	}
	r.Skipped = append(r.Skipped, Change{ID: skipped.Task, Action: skipped.Action, Reason: skipped.Reason})
}

// Warn adds warnings about a task, or with no ID about the spec.
func (r *Report) Warn(id tasks.ID, messages ...string) {
	for _, message := range messages {
		if id != "" {
			message = id.String() + ": " + message
		}
		if !slices.Contains(r.Warnings, message) {
			r.Warnings = append(r.Warnings, message)
		}
	}
}

// ErrorOf describes an error, with its task and output if it has them.
func ErrorOf(err error) Error {
	failure := Error{Message: err.Error()}
	if task, ok := errors.AsType[*executor.TaskError](err); ok {
		failure.Task = string(task.Task)
	}
	if output, ok := errors.AsType[*tasks.OutputError](err); ok {
		failure.Output = output.Output
	}
	return failure
}
