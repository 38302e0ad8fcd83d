package executor

import (
	"cmp"
	"context"
	"slices"

	"nodectl/planner"
	"nodectl/tasks"
)

// This file keeps the changes of a tasks.Joint kind in one wave. That wave takes the place of the
// kind's declared tasks in the schedule. If only releases change, it comes before the schedule.

// jointSteps are all the steps of one joint kind.
type jointSteps struct {
	kind               tasks.Joint
	declared, releases []*planner.Step
}

func (j *jointSteps) all() []*planner.Step { return slices.Concat(j.declared, j.releases) }

func (j *jointSteps) has(step *planner.Step) bool { return step.Task.ID.Kind() == j.kind.Name() }

func isDeferred(step *planner.Step) bool { return step.Deferred }

func (x *Executor) isJoint(id tasks.ID) bool {
	kind, _ := x.Kinds.Of(id)
	_, joint := kind.(tasks.Joint)
	return joint
}

// findJoints returns the joint kinds that have steps in a plan.
func (s *survey) findJoints(plan *planner.Plan) (joints []*jointSteps) {
	for _, op := range s.jointOps {
		// A rollback also takes back the changes of tasks that the journal has let go of since.
		plan.AddRelease(op.ID)
	}
	for _, kind := range s.Kinds {
		joint, ok := kind.(tasks.Joint)
		if !ok {
			continue
		}
		j := &jointSteps{kind: joint}
		other := func(step *planner.Step) bool { return !j.has(step) }
		j.declared = slices.DeleteFunc(slices.Clone(plan.Steps), other)
		j.releases = slices.DeleteFunc(slices.Concat(plan.Releases...), other)
		if len(j.all()) > 0 {
			joints = append(joints, j)
		}
	}
	return joints
}

// join has a kind rewrite its steps, and reports whether it did.
func (s *survey) join(ctx context.Context, j *jointSteps, preview bool) bool {
	steps := j.all()
	since := slices.DeleteFunc(slices.Clone(s.jointOps), func(op tasks.Op) bool { return op.ID.Kind() != j.kind.Name() })
	if slices.ContainsFunc(steps, isDeferred) || len(since) == 0 && !slices.ContainsFunc(steps, changes) {
		return false
	}
	joining := &tasks.Joining{Since: since, Rollback: s.in.Run.Back != nil, Preview: preview}
	// The operation is undone as a whole, so it is a repair only if each of its changes is one.
	repair := len(since) == 0 || s.in.Run.Persevere
	for _, step := range steps {
		subject := s.in.Subject(step.Task.ID)
		joining.Parts = append(joining.Parts, tasks.Part{
			ID: subject.ID, Past: subject.Past, Want: subject.Want, Former: subject.Former, Change: step.Change, Err: step.Err,
		})
		repair = repair && (step.Repair || !changes(step))
	}
	ctx, cancel := context.WithTimeout(ctx, stepDeadline)
	defer cancel()
	err := j.kind.Join(ctx, joining)
	if err != nil {
		first := max(slices.IndexFunc(steps, changes), 0)
		for i, step := range steps {
			if i == first || changes(step) && repair {
				step.Err, step.Repair = cmp.Or(step.Err, err), repair
			}
		}
		return true
	}
	for i, step := range steps {
		step.Adopt = !step.Release && (step.Adopt || changes(step))
		step.Change, step.Err = joining.Parts[i].Change, joining.Parts[i].Err
		if changes(step) || step.Err != nil {
			step.Repair, step.Adopt = repair, false
		}
	}
	return true
}

// joinAll joins the steps that are not joined yet, and stores what they need.
func (r *run) joinAll(ctx context.Context, plan *planner.Plan) {
	if r.joints == nil {
		r.joints = r.findJoints(plan)
	}
	for _, j := range r.joints {
		r.prepareJoint(ctx, j)
	}
}

func (r *run) prepareJoint(ctx context.Context, j *jointSteps) {
	steps := j.all()
	backsOff := func(step *planner.Step) bool {
		return changes(step) && step.Repair && slices.Contains(r.request.Waiting, step.Task.ID)
	}
	if slices.ContainsFunc(steps, backsOff) {
		// The changes wait together, unless one of them is new.
		if !slices.ContainsFunc(steps, func(step *planner.Step) bool { return changes(step) && !step.Repair }) {
			r.request.Waiting = slices.Concat(r.request.Waiting, idsOf(steps))
			return
		}
	}
	isNew := func(step *planner.Step) bool { return !r.joined[step] }
	if slices.ContainsFunc(steps, isNew) && r.join(ctx, j, false) {
		for _, step := range steps {
			r.joined[step] = true
		}
	}
}

func idsOf(steps []*planner.Step) []tasks.ID {
	ids := make([]tasks.ID, len(steps))
	for i, step := range steps {
		ids[i] = step.Task.ID
	}
	return ids
}

// releaseJointly makes the joint releases that have no declared change to go with. It reports whether they changed the node.
func (r *run) releaseJointly(ctx context.Context, plan *planner.Plan) (changed bool, err error) {
	for _, j := range r.joints {
		if slices.ContainsFunc(j.declared, changes) {
			continue
		}
		releases := take(&j.releases)
		changed = changed || slices.ContainsFunc(releases, changes)
		if err := r.waveAfresh(ctx, plan, releases); err != nil {
			return changed, err
		}
	}
	return changed, nil
}

// jointOf returns nil unless a step belongs to a joint operation that has something to do.
func (r *run) jointOf(step *planner.Step) *jointSteps {
	for _, j := range r.joints {
		if j.has(step) && (len(j.releases) > 0 || slices.ContainsFunc(j.declared, changes)) {
			return j
		}
	}
	return nil
}

// withJointReleases completes a wave that has the declared tasks of a joint kind.
func (r *run) withJointReleases(ctx context.Context, steps []*planner.Step) []*planner.Step {
	for _, j := range r.joints {
		if slices.ContainsFunc(steps, j.has) {
			r.prepareJoint(ctx, j)
			steps = slices.Concat(steps, take(&j.releases))
		}
	}
	return steps
}

// stillJoined spares a second download where nothing has moved.
func (r *run) stillJoined(step, revised *planner.Step) bool {
	return r.joined[step] && revised.Err == nil && step.Observed != nil && revised.Observed.Same(step.Observed)
}
