// Package query answers the commands that only read: plan, status, history, diff and fleet status.
// Nothing here takes the run lock, or changes the node or the state folder.
package query

import (
	"context"
	"fmt"
	"slices"

	"nodectl/executor"
	"nodectl/internal/control/admission"
	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/review"
	"nodectl/internal/control/rollback"
	"nodectl/internal/output/report"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// Plan says what apply would do.
func Plan(ctx context.Context, e *env.Env, allowRelease bool) *outcome.Outcome {
	fold, err := e.Reader.Fold()
	if err != nil {
		return e.Refused(err)
	}
	l := loader.New(e)
	loaded, err := l.Load(ctx, fold)
	if err != nil {
		return e.Refused(err)
	}
	decision := l.Admit(admission.Apply, loaded, &fold.Head, allowRelease)
	o := preview(ctx, e, fold, decision.Request(loaded.Spec, loaded.Goal))
	o.Warn(loaded.Warnings...)
	if omission := l.OmittedSources(ctx, loaded, fold.InForce.Spec); omission != "" {
		o.Warn(omission)
	}

	// A hold outlasts a pause, so ask what the timer will do once it runs again.
	unpaused := fold.Head
	unpaused.Pause = nil
	if decision.Obstacle == admission.OnTrial {
		o.Warn(fmt.Sprintf("run %d is on trial: apply will refuse a new spec until it is confirmed or reverted", fold.Trial.Run))
	} else if l.Admit(admission.Reconcile, loaded, &unpaused, allowRelease).Obstacle == admission.Held {
		o.Warn(fmt.Sprintf("this spec is held, because %s: the timer leaves it alone, and apply lifts the hold", fold.HoldOn(loaded.Spec.Identity).Reason))
	}
	if decision.NeedsTurn {
		o.WarnOf(fleet.Foresee(ctx, e.FleetClient(e.Parts.Host.Kubeconfig), l.Fleet, e.Parts.Host.NodeName, l.Rollout(loaded)))
	}
	return o
}

// PlanRollback says what rollback would do.
func PlanRollback(ctx context.Context, e *env.Env, options rollback.Options) *outcome.Outcome {
	fold, err := e.Reader.Fold()
	if err != nil {
		return e.Refused(err)
	}
	request, err := rollback.Request(ctx, e, fold, options)
	if err != nil {
		return e.Refused(err)
	}
	o := preview(ctx, e, fold, request)
	o.AddLasting(rollback.LeftByRollback(e.Reader, &request.Began, fold.Seq, fold.Seq))
	return o
}

func preview(ctx context.Context, e *env.Env, fold *state.Fold, request executor.Request) *outcome.Outcome {
	plan, err := e.Executor.Preview(ctx, e.Reader, fold, request)
	if err != nil {
		return e.Refused(err)
	}
	details := report.New(e.Actor, e.Now())
	details.Spec = report.SpecOf(request.Spec)
	builder := e.Builder(report.WithDiffs)
	builder.Concealed = fold.Concealed
	builder.AddPlan(ctx, details, plan)
	if request.Back == nil && plan.Refusal == nil {
		details.PlanID = review.PlanID(request.Spec, plan)
	}
	o := outcome.New(details)
	o.Warn(e.Diagnostics.TakeWarnings()...)
	if hasWork(plan) {
		o.Result = outcome.Planned
	}
	switch {
	case fold.Open != nil && e.Reader.Holder() != "":
		o.Warn(fmt.Sprintf("run %d is going on, so the node may be changing", fold.Open.Number))
	case fold.Open != nil:
		o.Result = outcome.Planned
		o.Warn(fmt.Sprintf("run %d was interrupted: it is finished or undone first", fold.Open.Number))
	}
	failing := failingTasks(plan)
	switch {
	case plan.Refusal != nil:
		o.Refuse(plan.Refusal)
	case slices.ContainsFunc(failing, func(id tasks.ID) bool { return !e.Executor.Kinds.IsRemote(id) }):
		o.Result, o.Harmless = outcome.Failed, true
	case len(failing) > 0:
		o.Result = outcome.Partial
	}
	return o
}

func hasWork(plan *executor.Preview) bool {
	changes := func(step *planner.Step) bool { return step.Action != "" && step.Err == nil }
	acts := func(owed *planner.Bill) bool {
		return owed.Action != "" && owed.Err == nil && owed.Skip == "" && !owed.Silent
	}
	return slices.ContainsFunc(plan.Steps, changes) || slices.ContainsFunc(plan.Bills, acts)
}

// failingTasks lists the tasks that would fail alone, without stopping the run.
func failingTasks(plan *executor.Preview) []tasks.ID {
	var ids []tasks.ID
	for _, step := range plan.Steps {
		if step.Err != nil && step.Repair {
			ids = append(ids, step.Task.ID)
		}
	}
	for _, owed := range plan.Bills {
		if owed.Err != nil {
			ids = append(ids, owed.Target)
		}
	}
	return ids
}
