package executor

import (
	"context"
	"slices"

	"nodectl/planner"
	"nodectl/tasks"
)

// queue sorts what a schedule hands out into waves of changes and of owed actions.
type queue struct {
	*run
	// plan is nil in an undo, which only has owed actions left.
	plan     *planner.Plan
	schedule *planner.Schedule

	ready, deferred []*planner.Step
	due             []tasks.ID
}

func (q *queue) drain(ctx context.Context) (err error) {
	for err == nil {
		q.collect()
		switch {
		case len(q.ready) > 0:
			err = q.change(ctx, take(&q.ready), false)
		case len(q.due) > 0:
			due := take(&q.due)
			err = q.pay(ctx, due)
			for _, id := range due {
				q.schedule.Done(id, planner.Paying)
			}
		case len(q.deferred) > 0:
			// A refresh may bring what these steps wait for, such as a generated unit.
			if err = q.pay(ctx, nil); err == nil {
				err = q.change(ctx, take(&q.deferred), true)
			}
		default:
			return nil
		}
	}
	return err
}

func take[T *planner.Step | tasks.ID](list *[]T) []T {
	taken := *list
	*list = nil
	return taken
}

// collect passes over all that has nothing to do, so that waves are as few as can be.
func (q *queue) collect() {
	owed := map[tasks.ID]bool{}
	for _, bill := range q.bills() {
		owed[bill.Target] = true
	}
	for {
		changing, paying := q.schedule.Take(planner.Changing), q.schedule.Take(planner.Paying)
		if len(changing)+len(paying) == 0 {
			return
		}
		for _, id := range changing {
			if !q.enqueue(id) {
				q.schedule.Done(id, planner.Changing)
			}
		}
		for _, id := range paying {
			if owed[id] {
				q.due = append(q.due, id)
			} else {
				q.schedule.Done(id, planner.Paying)
			}
		}
	}
}

// enqueue reports whether a task needs a place in a wave.
func (q *queue) enqueue(id tasks.ID) bool {
	if q.plan == nil {
		return false
	}
	step := q.plan.Step(id)
	if step == nil || step.Release {
		return false
	}
	q.setMoved(id, slices.ContainsFunc(step.Task.After, func(before tasks.ID) bool { return q.moved[before] }))
	switch joint := q.jointOf(step); {
	case joint != nil && slices.ContainsFunc(joint.declared, isDeferred):
		q.deferred = append(q.deferred, step)
	case joint != nil:
		q.ready = append(q.ready, step)
	case step.Deferred && !q.moved[id]:
		q.deferred = append(q.deferred, step)
	case changes(step) || step.Adopt || step.Err != nil || q.moved[id]:
		q.ready = append(q.ready, step)
	default:
		q.note(step)
		return false
	}
	return true
}

func (q *queue) change(ctx context.Context, steps []*planner.Step, final bool) error {
	stale := slices.DeleteFunc(slices.Clone(steps), func(s *planner.Step) bool { return !final && !q.moved[s.Task.ID] })
	q.revise(ctx, q.plan, stale, final)
	steps = slices.DeleteFunc(steps, func(step *planner.Step) bool {
		later := step.Deferred && !final
		if later {
			q.deferred = append(q.deferred, step)
		}
		return later
	})
	wave := q.withJointReleases(ctx, steps)
	err := q.waveAfresh(ctx, q.plan, wave)
	if err == nil && slices.ContainsFunc(wave, q.movesPaths) {
		_, err = q.restoreWithinReach(ctx)
	}
	for _, step := range steps {
		id := step.Task.ID
		q.setMoved(id, q.moved[id] || final || step.Reveals)
		q.schedule.Done(id, planner.Changing)
	}
	return err
}

// setMoved keeps no entry for the many tasks that have moved nothing.
func (q *queue) setMoved(id tasks.ID, moved bool) {
	if delete(q.moved, id); moved {
		q.moved[id] = true
	}
}
