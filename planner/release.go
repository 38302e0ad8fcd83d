package planner

import (
	"cmp"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// leaving lists, in order of ID, the tasks that the journal answers for and the goal does not.
func (in *Input) leaving() []tasks.ID { return in.leavingWhere(func(tasks.ID) bool { return true }) }

func (in *Input) leavingWhere(matches func(tasks.ID) bool) []tasks.ID {
	if in.Abridged {
		return nil
	}
	// Only a rollback gives a task a record that the goal does not declare. Any other run need look but once.
	if in.undeclared == nil || in.rollback() {
		in.undeclared = in.findUndeclared()
	}
	var ids []tasks.ID
	for _, id := range in.undeclared {
		if matches(id) && in.leaves(string(id)) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (in *Input) findUndeclared() []tasks.ID {
	ids := []tasks.ID{}
	for name := range in.Fold.EachTask {
		if id := tasks.ID(name); in.Goal.Task(id) == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func (in *Input) leaves(task string) bool {
	if !in.rollback() {
		return in.Fold.Owns(task)
	}
	// A rollback takes back all that was taken on since, what was kept too.
	record, err := in.Fold.Record(task)
	return err != nil || record.After(in.Run.Back.Seq) < len(record.Tenures)
}

// Unexplained lists the stored specs that declared what neither Goal nor InForce does.
func (in *Input) Unexplained() []content.Digest {
	var digests []content.Digest
	for _, id := range in.leaving() {
		if in.InForce.Task(id) != nil {
			continue
		}
		if record, err := in.Fold.Record(string(id)); err == nil && record.DeclaredIn != "" && !slices.Contains(digests, record.DeclaredIn) {
			digests = append(digests, record.DeclaredIn)
		}
	}
	return digests
}

// former returns a task as it was last declared, or nil.
func (in *Input) former(id tasks.ID) *tasks.Task {
	if task := in.InForce.Task(id); task != nil {
		return task
	}
	if record, err := in.Fold.Record(string(id)); err == nil && in.Others[record.DeclaredIn].Task(id) != nil {
		return in.Others[record.DeclaredIn].Task(id)
	}
	// A release in this run may have dropped the record already. The stored record still names the newest spec.
	if record, err := in.Fold.Stored(string(id)); err == nil && in.Others[record.DeclaredIn].Task(id) != nil {
		return in.Others[record.DeclaredIn].Task(id)
	}
	if stray := in.Fold.Stray; stray != nil {
		return in.Others[stray.Spec.Tasks].Task(id)
	}
	return nil
}

// Leaving returns the tasks of one part that are to be released, in waves: each
// task before those it depended on.
func (in *Input) Leaving(part Part) [][]*tasks.Task {
	var leaving []*tasks.Task
	for _, id := range in.leavingWhere(func(id tasks.ID) bool { return in.partOf(id) == part }) {
		// With no declaration to say otherwise, nothing is removed.
		leaving = append(leaving, cmp.Or(in.former(id), &tasks.Task{ID: id, Keep: true}))
	}
	waves := levels(leaving)
	slices.Reverse(waves)
	return waves
}

// Dropped returns the named tasks of the spec in force that the goal gives up,
// and how many named tasks that spec has.
func (in *Input) Dropped() (dropped []tasks.ID, total int) {
	for i := range in.InForce.Tasks {
		task := &in.InForce.Tasks[i]
		if task.Implicit || task.Judge || task.PartOf != "" {
			continue
		}
		total++
		if now := in.Goal.counterpart(task.ID, i); (now == nil || now.Implicit) && in.Fold.Owns(string(task.ID)) {
			dropped = append(dropped, task.ID)
		}
	}
	return dropped, total
}

// NeedsLook reports whether a task that is leaving has to be observed.
func (in *Input) NeedsLook(task *tasks.Task) bool {
	return !in.Kept(task) && !in.restoresKindOf(task.ID)
}

// Kept reports whether a release leaves the node as it is.
func (in *Input) Kept(task *tasks.Task) bool {
	return task.Keep && !in.rollback() || slices.Contains(in.Goal.succeeded, task.ID)
}

func (in *Input) release(task *tasks.Task, seen tasks.Observation, upstream []*Step, final bool) *Step {
	step := &Step{Task: task, Release: true, Repair: in.failsAlone(task.ID), notify: task.Notify}
	if !in.NeedsLook(task) {
		step.Conceals = in.concealedByKeeping(task.ID)
		return step
	}
	kind, err := in.Kinds.Of(task.ID)
	if step.Observed, step.Err = seen.State, cmp.Or(err, seen.Err); step.Err != nil {
		return step
	}
	past := in.past(task.ID)
	situation := in.situation(past, seen.State, task, upstream)
	situation.Final = final
	// A kind may rely on Found in a release, so a record that does not decode stops here.
	if past.Found(); past.err == nil {
		step.Change, step.Err = kind.Release(situation)
	}
	step.Err = cmp.Or(past.err, step.Err)
	return step
}

// Left returns the tasks of the spec in force that the goal does not have.
func (in *Input) Left() (left []string) {
	for i := range in.InForce.Tasks {
		if id := in.InForce.Tasks[i].ID; in.Goal.counterpart(id, i) == nil {
			left = append(left, string(id))
		}
	}
	return left
}
