package planner

import (
	"cmp"
	"slices"

	"nodectl/state"
	"nodectl/tasks"
)

// Step is what a run has to do for one task. With no Action it changes nothing on the node.
type Step struct {
	// Task is as the goal declares it or, in a release, as it was last declared.
	Task     *tasks.Task
	Observed tasks.State
	tasks.Change
	// Err says why the task cannot be observed or done.
	Err error

	// Drift means that the node, not the spec, moved.
	Drift bool
	// Repair means that the step fails alone and is never undone.
	Repair  bool
	Release bool
	// Adopt means that Observed is to be recorded as the task's state.
	Adopt bool
	// Restores means that the step brings one place back, and that Task is made up to name it.
	Restores bool
	// Conceals lists what is secret from now on, whatever a later spec says of it. See state.Head.Concealed.
	Conceals []string

	notify []tasks.Notice
	// writers are the first and the last task that wrote the place which the step restores.
	writers []tasks.ID
	// uncovered means that the run itself has put another subject in the task's place.
	uncovered bool
}

// Before is the state to record ahead of the change, and to go back to.
func (s *Step) Before() tasks.State {
	if s.From != nil {
		return s.From
	}
	return s.Observed
}

// Writer is the task that first wrote the place which a step restores.
//
// Deprecated: It is internal to nodectl.
func (s *Step) Writer() tasks.ID { return s.writers[0] }

// Debts are the actions that the change calls for.
func (s *Step) Debts() []state.Debt { return s.debts(s.Owes) }

// UndoDebts are the actions that undoing it calls for.
func (s *Step) UndoDebts() []state.Debt { return s.debts(s.UndoOwes) }

func (s *Step) debts(own []tasks.Notice) []state.Debt {
	if s.Action == "" {
		return nil
	}
	if !s.Quiet {
		own = slices.Concat(own, s.notify)
	}
	var debts []state.Debt
	for _, notice := range own {
		debts = append(debts, state.Debt{Target: string(notice.Target), Verb: string(notice.Verb), Cause: string(s.Task.ID), Repair: s.Repair})
	}
	return debts
}

// diff plans a declared task.
func (in *Input) diff(task *tasks.Task, seen tasks.Observation, upstream []*Step, final bool) *Step {
	past, previous := in.past(task.ID), in.InForce.Task(task.ID)
	step := &Step{Task: task, Observed: seen.State, Err: seen.Err, notify: task.Notify}
	situation := in.situation(past, seen.State, previous, upstream)
	situation.Final = final
	if step.Err == nil {
		step.Change, step.Err = task.Want.Diff(situation)
	}
	owned := in.Fold.Owns(string(task.ID))
	unchanged := owned && (task == previous || task.WantsSame(previous))
	if step.Err == nil && (step.Action != "" || !unchanged) {
		differs := owned && moved(past, seen.State) && !in.takenDown(task.ID)
		step.uncovered = differs && in.uncovered(task.ID)
		step.Drift = differs && !step.uncovered
		// Without this, a task that was changed by hand to what the spec now
		// asks would count as drifted for ever.
		step.Adopt = step.Action == "" && (!owned || differs)
		step.Conceals = in.concealedBy(step, past.Last())
	}
	step.Err = cmp.Or(step.Err, past.err)
	step.Repair = in.failsAlone(task.ID) || unchanged && !situation.Force && in.onlyRepairs(step, upstream)
	if in.rollback() && previous != nil {
		// What picked up the newer state must pick up the older one too.
		step.notify = slices.Concat(task.Notify, previous.Notify)
	}
	if task.Implicit && previous != nil && !previous.Implicit && step.Action == tasks.Update {
		// It has left the spec and stays as a parent. Giving back what its entry had changed is a change like any other.
		named := *task
		named.Implicit, step.Task = false, &named
	}
	return step
}

// onlyRepairs reports whether the spec in force would ask for a step too, given
// that both specs declare its task alike.
func (in *Input) onlyRepairs(step *Step, upstream []*Step) bool {
	if earlier := in.stepSoFar(step.Task.ID); earlier != nil {
		return earlier.Repair
	}
	if step.Drift || step.uncovered {
		return step.Drift
	}
	if step.Err == nil && (in.rollback() || in.Fold.Stray != nil) {
		return false
	}
	// After a resume, the change that causes an error may be done, and so no longer upstream.
	hasChanged := func(id tasks.ID) bool { return in.stepSoFar(id) != nil && !in.stepSoFar(id).Repair }
	if step.Err != nil && (in.uncovered(step.Task.ID) || slices.ContainsFunc(step.Task.After, hasChanged)) {
		return false
	}
	return !slices.ContainsFunc(upstream, func(s *Step) bool { return !s.Repair })
}

func (in *Input) stepSoFar(id tasks.ID) *state.Step {
	if in.Fold.Open == nil {
		return nil
	}
	return in.Fold.Open.FirstStep(string(id))
}

// uncovered reports whether this change of spec has moved what a task's path leads to, as a mount
// does. What is found there is someone's data, not drift, and an undo must put it back.
func (in *Input) uncovered(id tasks.ID) bool {
	if in.Fold.Open == nil {
		return false
	}
	visited := map[tasks.ID]bool{}
	var follows, reveals func(tasks.ID) bool
	follows = func(id tasks.ID) bool {
		return slices.ContainsFunc([]*tasks.Task{in.Goal.Task(id), in.InForce.Task(id)}, func(task *tasks.Task) bool {
			return task != nil && slices.ContainsFunc(task.After, reveals)
		})
	}
	reveals = func(id tasks.ID) bool {
		if visited[id] {
			return false
		}
		visited[id] = true
		step := in.stepSoFar(id)
		return step != nil && step.Reveals && !step.Repair || follows(id)
	}
	return follows(id)
}

// takenDown reports whether another task's change may have stopped this one, which is no drift.
func (in *Input) takenDown(id tasks.ID) bool {
	return in.rollback() && slices.ContainsFunc(in.Fold.Debts, func(d state.Debt) bool { return d.Verb == string(tasks.Revive) && d.Target == string(id) })
}

func moved(past *past, observed tasks.State) bool {
	last := past.Last()
	return last != nil && !observed.Same(last)
}

func (in *Input) situation(past *past, observed tasks.State, previous *tasks.Task, upstream []*Step) tasks.Situation {
	situation := tasks.Situation{
		ID: past.id, Observed: observed, Past: past, Now: in.Now, Offline: in.Offline, Rollback: in.rollback(),
		Requested: in.Run.LiftsHolds || in.rollback(), MayUninstall: in.Run.MayUninstall,
		// A resumed run must not do anew what it has done anew already.
		Force: slices.Contains(in.Run.Force, string(past.id)) && in.stepSoFar(past.id) == nil,
	}
	if previous != nil {
		situation.Previous = previous.Want
	}
	for _, step := range upstream {
		situation.Upstream = append(situation.Upstream, tasks.Upstream{ID: step.Task.ID, Action: step.Action, To: step.To})
	}
	return situation
}
