package executor

import (
	"context"
	"errors"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// preflight does all that can fail without touching the node: it plans, makes
// keys, downloads, and stores what is about to be replaced.
func (r *run) preflight(ctx context.Context) (*planner.Plan, error) {
	plan, err := r.planChanges(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(r.refusal(plan, r.request.GuardRelease), r.impossibleActions(ctx, plan)); err != nil {
		return nil, err
	}
	r.prepareAll(ctx, plan)
	r.joinAll(ctx, plan)
	if err := errors.Join(context.Cause(ctx), r.refusal(plan, false)); err != nil {
		return nil, err
	}
	if err := r.storeAhead(ctx, plan); err != nil {
		return nil, err
	}
	if err := r.acquireGuards(ctx, plan); err != nil {
		return nil, err
	}
	return plan, nil
}

// refusal returns every reason why a plan must not begin.
func (s *survey) refusal(plan *planner.Plan, guardRelease bool) error {
	var problems []error
	if guardRelease && s.in.Goal != s.in.InForce {
		if dropped, total := s.in.Dropped(); 2*len(dropped) > total {
			problems = append(problems, &ReleaseError{Dropped: dropped, Total: total})
		}
	}
	for _, step := range plan.All() {
		if step.Err != nil && !step.Repair {
			problems = append(problems, &TaskError{Task: step.Task.ID, Origin: step.Task.Origin, Err: step.Err})
		}
	}
	return errors.Join(problems...)
}

// prepareAll prepares in the goal's order, so that a task sees what was prepared for those before it.
func (r *run) prepareAll(ctx context.Context, plan *planner.Plan) {
	for _, step := range plan.Steps {
		if !changes(step) || r.preparer(step) == nil {
			continue
		}
		if len(plan.Upstream(step.Task)) > 0 {
			*step = *plan.Revise(step, tasks.Observation{State: step.Observed}, false)
		}
		r.prepare(ctx, step)
	}
}

func (r *run) preparer(step *planner.Step) tasks.Preparer {
	kind, _ := r.Kinds.Of(step.Task.ID)
	preparer, _ := kind.(tasks.Preparer)
	return preparer
}

func (r *run) prepare(ctx context.Context, step *planner.Step) {
	preparer := r.preparer(step)
	if preparer == nil || !changes(step) || step.Err != nil || step.Deferred || step.Release || r.prepared[step] ||
		step.Repair && slices.Contains(r.request.Waiting, step.Task.ID) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepDeadline)
	defer cancel()
	prepared, err := preparer.Prepare(ctx, opOf(step))
	step.To, step.Err, step.Warnings = prepared.To, err, append(step.Warnings, prepared.Warnings...)
	if err == nil && prepared.To == nil {
		step.Action, step.Adopt = "", !r.fold.Owns(string(step.Task.ID))
	}
	r.prepared[step] = true
}

// storeAhead stores all that a change of spec needs, so that it can be finished
// or undone with no sources and no network. A repair's tasks each store their own.
func (r *run) storeAhead(ctx context.Context, plan *planner.Plan) error {
	var needed []content.Digest
	// An operator's apply of a spec read afresh also replaces content that was lost.
	whole := r.request.Mode == state.Change || r.request.LiftsHolds && r.request.Goal != nil
	if spec := r.request.Spec; whole || spec.Tasks != r.fold.InForce.Tasks || spec.Inputs != r.fold.InForce.Inputs {
		needed = append(needed, spec.Tasks, spec.Inputs)
	}
	if whole {
		needed = append(needed, r.in.Goal.Tasks.Content()...)
	}
	for _, step := range plan.All() {
		if !step.Repair {
			needed = append(needed, contentOf(step)...)
		}
	}
	err := r.store(ctx, needed)
	if fetch, ok := errors.AsType[*content.FetchError](err); ok {
		for _, step := range plan.All() {
			if slices.Contains(contentOf(step), fetch.Digest) || !step.Release && !step.Restores && slices.Contains(step.Task.Want.Content(), fetch.Digest) {
				return &TaskError{Task: step.Task.ID, Origin: step.Task.Origin, Err: fetch}
			}
		}
	}
	return err
}

// contentOf lists the content that recording a step would name.
func contentOf(step *planner.Step) []content.Digest {
	if step.Err != nil || !changes(step) && !step.Adopt {
		return nil
	}
	var digests []content.Digest
	for _, s := range []tasks.State{step.Before(), step.To, step.Found} {
		if s != nil {
			digests = append(digests, s.Content()...)
		}
	}
	return digests
}

func opOf(step *planner.Step) tasks.Op {
	op := tasks.Op{ID: step.Task.ID, From: step.Before(), To: step.To}
	if !step.Release && !step.Restores {
		op.Want = step.Task.Want
	}
	return op
}
