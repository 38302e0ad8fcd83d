package planner

import (
	"cmp"
	"slices"
	"strings"

	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// A rollback brings files back place by place, from the undo log. The tasks of the kind that does
// so need no release, and their diffs have only drift left to find.

// restoresKindOf reports whether this run is a rollback, and the task is of the kind that restores places.
func (in *Input) restoresKindOf(id tasks.ID) bool {
	kind, _ := in.Kinds.Of(id)
	_, restores := kind.(tasks.Restorer)
	return restores && in.rollback()
}

// Restoration is what the kind needs in order to plan the way back of one place.
func (in *Input) Restoration(target effect.Target) tasks.Restoration {
	r, id := tasks.Restoration{Target: target}, tasks.ID(target.Task)
	if task := in.Goal.Task(id); task != nil {
		r.Want = task.Want
		if target.Drift {
			r.Earlier = in.past(id).Earlier()
		}
	}
	if former := in.former(id); former != nil {
		r.Former = former.Want
	}
	return r
}

// RestoreStep turns a planned restoration into a step. An obstacle becomes a warning.
func (in *Input) RestoreStep(r *tasks.Restoration) *Step {
	writer := tasks.ID(r.Target.Task)
	task := &tasks.Task{ID: r.ID, Implicit: r.Target.Implicit, PartOf: tasks.ID(r.Target.PartOf)}
	switch {
	case !in.restoresKindOf(writer):
		task.PartOf = cmp.Or(task.PartOf, writer)
	case strings.HasPrefix(writer.Name(), r.Target.Path+"/"):
		// It is a folder that was made on the way.
		task.Implicit = true
	}
	step := &Step{Task: task, Observed: r.Change.From, Change: r.Change, Err: r.Err, Restores: true, Repair: in.Run.Persevere}
	step.writers = []tasks.ID{writer, tasks.ID(r.Target.LastTask)}
	// A parent is expected to stay for what others have put in it.
	if r.Obstacle != "" && (!task.Implicit || r.Target.To.Exists()) {
		step.Warnings = []string{"it is not as it was: " + r.Obstacle}
	}
	// What picked up the newer state must pick up the older one too.
	for _, id := range append(slices.Clone(step.writers), r.ID) {
		for _, declared := range []*tasks.Task{in.Goal.Task(id), in.former(id)} {
			if declared == nil {
				continue
			}
			for _, notice := range declared.Notify {
				if !slices.Contains(step.notify, notice) {
					step.notify = append(step.notify, notice)
				}
			}
		}
	}
	return step
}

// SetRestores adds a rollback's changes to places. The diffs that they make void are dropped: those
// tasks are looked at again once the places are back.
func (p *Plan) SetRestores(restores []*Step) {
	p.Restores = restores
	void := map[tasks.ID]bool{}
	for _, step := range restores {
		if step.Action != "" {
			void[step.Task.ID], void[step.writers[0]], void[step.writers[1]] = true, true, true
		}
	}
	// Another kind's step, such as an unmount, may be about to bring places within reach.
	underway := len(void) > 0 || slices.ContainsFunc(p.All(), func(s *Step) bool { return s.Reveals && !p.in.restoresKindOf(s.Task.ID) })
	for _, step := range p.Steps {
		id := step.Task.ID
		if !p.in.restoresKindOf(id) {
			continue
		}
		void[id] = void[id] || underway && step.Err != nil || slices.ContainsFunc(step.Task.After, func(before tasks.ID) bool { return void[before] })
		if void[id] {
			*step = Step{Task: step.Task, Observed: step.Observed}
		}
	}
}
