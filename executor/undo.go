package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// undo restores every step that has an intent, newest wave first, and then carries out
// the actions that this calls for. It reports whether the node is as it was.
func (r *run) undo(ctx context.Context) (whole bool, err error) {
	if !r.undoing() {
		if err := r.beginUndo(); err != nil {
			return false, err
		}
	}
	r.Log.Info().Msgf("undoing run %d", r.record.Number)
	clear(r.unpayable)
	for end := len(r.record.Steps); end > 0; {
		start := end - 1
		for start > 0 && r.record.Steps[start-1].Wave == r.record.Steps[start].Wave {
			start--
		}
		if err := r.restore(ctx, start, end); err != nil {
			return false, err
		}
		end = start
	}
	q := &queue{run: r, schedule: planner.NewSchedule(pointers(r.in.InForce.Tasks), r.fold.Debts)}
	if err := q.drain(ctx); err != nil {
		return false, err
	}
	if err := r.payTheRest(ctx); err != nil {
		return false, err
	}
	unpaid := slices.ContainsFunc(r.fold.Debts, func(d state.Debt) bool {
		return !d.Repair && r.unpayable[tasks.ID(d.Target)] && !r.wasDown(d.Target)
	})
	// A unit that is still down may need the reboot. A file that is not back may keep the machine from booting.
	if err := r.rebootToUndo(len(r.unrestored) == 0); err != nil {
		return false, err
	}
	return len(r.unrestored) == 0 && !unpaid, nil
}

// wasDown reports whether a target needed repair before the run: that it still
// does is no fault of the undo.
func (r *run) wasDown(target string) bool {
	step := r.record.FirstStep(target)
	return step != nil && step.Repair && step.Drift
}

// beginUndo replaces the failed run's owed actions with the undo's, in one commit.
func (r *run) beginUndo() error {
	r.next.Undoing = new(r.report.Failures[0].Failure)
	r.next.Owed = append(r.next.Owed, r.record.UndoOwed...)
	untouched := map[int]bool{}
	for _, outcome := range r.next.Outcomes {
		untouched[outcome.Step] = outcome.Untouched
	}
	for i := range r.record.Steps {
		if step := &r.record.Steps[i]; step.Stands() && !untouched[i] {
			r.next.Owed = append(r.next.Owed, step.UndoOwes...)
		}
	}
	return r.commit()
}

// restore puts back the steps of one wave.
func (r *run) restore(ctx context.Context, start, end int) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	var jobs, byKinds, byPlaces []*job
	for i := start; i < end; i++ {
		step := &r.record.Steps[i]
		if step.Repair || !step.Stands() {
			continue
		}
		j := r.jobFor(i)
		j.From, j.To, j.Want, j.Unfinished = j.To, j.From, nil, !step.Succeeded()
		if r.neededByUnrestored(j.ID) {
			j.err = errors.New("what came after it could not be put back")
		}
		jobs = append(jobs, j)
		// Other kinds have more to take back than files. The undo log then finds what they have missed.
		if j.err == nil && (step.Unlogged || !r.isRestorers(j.ID)) {
			byKinds = append(byKinds, j)
		}
		if j.err == nil && !step.Unlogged {
			byPlaces = append(byPlaces, j)
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepDeadline)
	defer cancel()
	r.apply(ctx, byKinds)
	r.undoPlaces(ctx, byPlaces)
	for _, j := range jobs {
		r.next.Restored = append(r.next.Restored, j.result())
		if j.err != nil {
			r.unrestored[j.ID] = true
			_ = r.fail(j.ID, fmt.Errorf("cannot restore it: %w", j.err), true)
		}
	}
	return r.commit()
}

// undoPlaces brings back the places that some jobs wrote. It leaves out the jobs that have failed.
func (r *run) undoPlaces(ctx context.Context, jobs []*job) {
	byStep, byTask := map[int]*job{}, map[string]*job{}
	for _, j := range jobs {
		if j.err == nil {
			byStep[j.step], byTask[string(j.ID)] = j, j
		}
	}
	effects := slices.DeleteFunc(r.record.Effects(), func(e effect.Effect) bool { return byStep[e.Step] == nil })
	var targets effect.Targets
	for _, e := range effects {
		if !e.Undo {
			targets.Add(&e, r.record.WriterOf(e.Step))
		}
	}
	for _, e := range strayWrites(effects, targets.List()) {
		targets.Add(&e, r.record.WriterOf(e.Step))
	}
	restorer, list := r.Kinds.Restorer(), targets.List()
	places := make([]tasks.Restoration, len(list))
	if restorer == nil || len(places) == 0 {
		return
	}
	for i, target := range list {
		places[i].Target = target
	}
	restorer.Undo(r.withUndoLog(ctx, ctx, jobs), places)
	crash.Point("applied")
	for i := range places {
		target := &places[i].Target
		j := byTask[target.Task]
		if j.err = cmp.Or(j.err, places[i].Err); places[i].Obstacle != "" {
			r.warn(j.ID, bytename.Display(target.Path)+" is left in place: "+places[i].Obstacle)
		}
	}
}

func (r *run) neededByUnrestored(id tasks.ID) bool {
	for other := range r.unrestored {
		if task := r.in.Goal.Task(other); task != nil && slices.Contains(task.After, id) {
			return true
		}
	}
	return false
}

// jobFor rebuilds a recorded step's operation.
func (r *run) jobFor(i int) *job {
	step := &r.record.Steps[i]
	j := &job{Op: tasks.Op{ID: tasks.ID(step.Task)}, step: i, repair: step.Repair, reveals: step.Reveals}
	if j.From, j.err = r.in.Decode(j.ID, step.Before); j.err == nil {
		j.To, j.err = r.in.Decode(j.ID, step.After)
	}
	if task := r.in.Goal.Task(j.ID); task != nil && !step.Release && !step.Restores {
		j.Want = task.Want
	}
	return j
}

func pointers(set tasks.Set) []*tasks.Task {
	list := make([]*tasks.Task, len(set))
	for i := range set {
		list[i] = &set[i]
	}
	return list
}
