package planner

import (
	"slices"

	"nodectl/state"
	"nodectl/tasks"
)

// MaySift reports whether a run can do without its settled tasks. It cannot if it takes anything
// back or finishes earlier work, since that may affect a task with which it has no link.
func (in *Input) MaySift(leaving [][]*tasks.Task) bool {
	return len(leaving) == 0 && !in.rollback() && len(in.Run.Force) == 0 &&
		in.Fold.Open == nil && in.Fold.Stray == nil && len(in.Fold.Debts) == 0 && len(in.InForce.Tasks) > 0
}

// Sift returns the node's tasks that need a step. settled has a flag for each of the goal's tasks.
func (in *Input) Sift(settled []bool) (needed []*tasks.Task) {
	for i, isLeft := range in.Unsifted(settled) {
		if task := &in.Goal.Tasks[i]; isLeft && !task.Judge && in.partOf(task.ID) == Node {
			needed = append(needed, task)
		}
	}
	return needed
}

// Unsifted flags the goal's tasks that a run cannot do without. It can do without a task that is
// settled, if the spec in force declares it alike, and it can do without all that the task waits for.
func (in *Input) Unsifted(settled []bool) []bool {
	left, isLeft := make([]bool, len(settled)), map[tasks.ID]bool{}
	for i := range in.Goal.Tasks {
		task := &in.Goal.Tasks[i]
		waits := len(task.PayAfter) > 0 || slices.ContainsFunc(task.After, func(id tasks.ID) bool { return isLeft[id] })
		if waits || !settled[i] || !in.isUnchanged(task, i) {
			left[i], isLeft[task.ID] = true, true
		}
	}
	return left
}

// isUnchanged reports whether nodectl manages a task already, and under the same declaration.
func (in *Input) isUnchanged(task *tasks.Task, position int) bool {
	return in.Fold.Owns(string(task.ID)) && (in.InForce == in.Goal || task.WantsSame(in.InForce.counterpart(task.ID, position)))
}

// NextRepair returns the input of a repair that follows this run, once the goal is in force.
func (in *Input) NextRepair() *Input {
	next := &Input{Kinds: in.Kinds, Run: &state.Began{Mode: state.Repair}, Fold: in.Fold, Goal: in.Goal, InForce: in.Goal}
	if !in.rollback() {
		next.undeclared = in.undeclared
	}
	return next
}
