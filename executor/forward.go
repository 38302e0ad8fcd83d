package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// changeNode does the node's part of a run.
func (r *run) changeNode(ctx context.Context, plan *planner.Plan) error {
	r.joinAll(ctx, plan)
	// The places are planned again when their turn comes.
	previewedRestores := len(plan.Restores)
	plan.Restores = nil
	if len(r.places) > 0 {
		if err := r.adoptOwners(ctx, plan, func(*planner.Step) bool { return true }); err != nil {
			return err
		}
	}
	released, err := r.releaseAll(ctx, plan)
	if err != nil {
		return err
	}
	plan.ShedReleases()
	restored, err := r.beginRestoring(ctx, plan)
	if err != nil {
		return err
	}
	releasedJointly, err := r.releaseJointly(ctx, plan)
	if err != nil {
		return err
	}
	if released || releasedJointly || restored || previewedRestores+len(r.places) > 0 {
		// What has gone or come back may have been in a declared task's way, or under it.
		r.revise(ctx, plan, plan.Steps, false)
	}
	if err := r.converge(ctx, plan); err != nil {
		return err
	}
	if err := r.releaseRetained(ctx, plan); err != nil {
		return err
	}
	if err := r.restoreTheRest(ctx); err != nil {
		return err
	}
	if err := r.payTheRest(ctx); err != nil {
		return err
	}
	if err := cmp.Or(context.Cause(ctx), r.judgeBoot(ctx)); err != nil {
		return err
	}
	if err := r.rebootIfOwed(); err != nil {
		return err
	}
	return r.runChecks(ctx)
}

// changeCluster does the cluster's part. What is new goes in before what is old goes out.
func (r *run) changeCluster(ctx context.Context) error {
	plan := r.plan(ctx, planner.Cluster)
	if err := r.converge(ctx, plan); err != nil {
		return err
	}
	_, err := r.releaseAll(ctx, plan)
	return err
}

// releaseAll gives up the tasks that have left, and reports whether that changed the node.
func (r *run) releaseAll(ctx context.Context, plan *planner.Plan) (changed bool, err error) {
	released := map[tasks.ID]bool{}
	for _, wave := range plan.Releases {
		wave = slices.DeleteFunc(slices.Clone(wave), func(step *planner.Step) bool { return r.isJoint(step.Task.ID) })
		if changed {
			r.revise(ctx, plan, wave, true)
		}
		changed = changed || slices.ContainsFunc(wave, changes)
		if slices.ContainsFunc(wave, r.movesPaths) {
			if _, err := r.restoreBeforeUnmount(ctx); err != nil {
				return changed, err
			}
		}
		if slices.ContainsFunc(wave, func(step *planner.Step) bool { return step.Encloses }) {
			if _, err := r.restorePlacesOf(ctx, released); err != nil {
				return changed, err
			}
		}
		if err := r.waveAfresh(ctx, plan, wave); err != nil {
			return changed, err
		}
		// A task that could not be released still needs what it came after.
		for _, step := range wave {
			released[step.Task.ID] = true
			for _, id := range step.Task.After {
				if below := plan.Step(id); r.failed[step.Task.ID] && below != nil && below.Release {
					r.failed[id] = true
				}
			}
		}
	}
	return changed, nil
}

// releaseRetained tries again what had to stay, such as a folder that this run has since emptied.
// Otherwise that would be left for the next run, which is to have nothing to do.
func (r *run) releaseRetained(ctx context.Context, plan *planner.Plan) error {
	for _, wave := range plan.Releases {
		retained := slices.DeleteFunc(slices.Clone(wave), func(s *planner.Step) bool { return !s.Retain || changes(s) || r.failed[s.Task.ID] })
		if r.record == nil || len(retained) == 0 {
			continue
		}
		// The second look says anew what still has to be skipped.
		r.report.Skipped = slices.DeleteFunc(r.report.Skipped, func(skipped state.Skipped) bool {
			return slices.Contains(idsOf(retained), tasks.ID(skipped.Task))
		})
		r.revise(ctx, plan, retained, true)
		if err := r.waveAfresh(ctx, plan, retained); err != nil {
			return err
		}
	}
	return nil
}

// converge takes the declared tasks through the schedule. Every change that is
// ready is made before any owed action, so that a unit restarts once.
func (r *run) converge(ctx context.Context, plan *planner.Plan) error {
	if len(r.fold.Debts) == 0 && !slices.ContainsFunc(plan.Steps, changes) {
		return r.waveAfresh(ctx, plan, r.withJointReleases(ctx, plan.Steps))
	}
	if err := r.adoptOwners(ctx, plan, changes); err != nil {
		return err
	}
	declared := make([]*tasks.Task, len(plan.Steps))
	for i, step := range plan.Steps {
		declared[i] = step.Task
	}
	q := &queue{run: r, plan: plan, schedule: planner.NewSchedule(declared, r.fold.Debts)}
	return q.drain(ctx)
}

// adoptOwners records how a task was found before any of its parts changes that. In a rollback any part may, by a restore.
func (r *run) adoptOwners(ctx context.Context, plan *planner.Plan, mayChange func(part *planner.Step) bool) error {
	var owners []*planner.Step
	adopted := map[tasks.ID]bool{}
	for _, adoption := range r.next.Adopted {
		adopted[tasks.ID(adoption.Task)] = true
	}
	for _, step := range plan.Steps {
		owner := plan.Step(step.Task.PartOf)
		if mayChange(step) && owner != nil && owner.Err == nil && !r.fold.Owns(string(owner.Task.ID)) && !adopted[owner.Task.ID] {
			owners = append(owners, &planner.Step{Task: owner.Task, Observed: owner.Observed, Adopt: true, Repair: owner.Repair})
			owner.Adopt, adopted[owner.Task.ID] = false, true
		}
	}
	return r.waveAfresh(ctx, plan, owners)
}

// waveAfresh makes independent changes, in as few waves as memory allows.
func (r *run) waveAfresh(ctx context.Context, plan *planner.Plan, steps []*planner.Step) error {
	waves := r.split(steps)
	for _, wave := range waves {
		if err := r.waveUntilFresh(ctx, plan, wave); err != nil {
			return err
		}
		if len(waves) > 1 {
			plan.Shed(slices.DeleteFunc(wave, func(step *planner.Step) bool { return !changes(step) || !r.isRestorers(step.Task.ID) }))
		}
	}
	return nil
}

// waveUntilFresh is wave, and plans again the steps that the node has overtaken.
func (r *run) waveUntilFresh(ctx context.Context, plan *planner.Plan, steps []*planner.Step) error {
	const tries = 3
	for range tries {
		stale, err := r.wave(ctx, steps)
		if err != nil || len(stale) == 0 {
			return err
		}
		if err := r.commit(); err != nil {
			return err
		}
		steps = stale
		r.revise(ctx, plan, steps, true)
	}
	var fatal error
	for _, step := range steps {
		fatal = cmp.Or(fatal, r.fail(step.Task.ID, errors.New("it keeps changing while nodectl works on it"), step.Repair))
	}
	return fatal
}

// revise looks at steps again, where earlier work may have changed what they see.
func (r *run) revise(ctx context.Context, plan *planner.Plan, steps []*planner.Step, final bool) {
	ids := make([]tasks.ID, 0, len(steps))
	for _, step := range steps {
		if !step.Release || r.in.NeedsLook(step.Task) {
			ids = append(ids, step.Task.ID)
		}
		if !changes(step) && !r.prepared[step] && r.isRestorers(step.Task.ID) {
			// Nothing will be compared with it, and there may be too many to hold twice.
			step.Observed = nil
		}
	}
	observed := r.observe(ctx, ids)
	for _, step := range steps {
		revised := plan.Revise(step, observed[step.Task.ID], final)
		if r.stillPrepared(plan, step, revised) || r.stillJoined(step, revised) {
			continue
		}
		*step = *revised
		delete(r.joined, step)
		delete(r.prepared, step)
	}
}

// stillPrepared spares a second key, or a second request to a signer, where nothing has moved.
func (r *run) stillPrepared(plan *planner.Plan, step, revised *planner.Step) bool {
	return r.prepared[step] && step.Err == nil && revised.Err == nil && revised.Observed.Same(step.Observed) &&
		!slices.ContainsFunc(plan.Upstream(step.Task), func(up *planner.Step) bool {
			return r.preparer(up) != nil && (!r.prepared[up] || r.preparedLate[up])
		})
}
