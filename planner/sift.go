package planner

import (
	"slices"

	"nodectl/tasks"
)

// MaySift reports whether a run can do without its settled tasks. It cannot if it takes anything
// back or finishes earlier work, since that may affect a task with which it has no link.
func (in *Input) MaySift(leaving [][]*tasks.Task) bool {
	return len(leaving) == 0 && !in.rollback() && len(in.Run.Force) == 0 &&
		in.Fold.Open == nil && in.Fold.Stray == nil && len(in.Fold.Debts) == 0 && len(in.InForce.Tasks) > 0
}

// Sift returns the declared tasks that need a step. It leaves a task out if it is settled,
// the spec in force declares it alike, and all that it waits for is left out too.
func (in *Input) Sift(declared []*tasks.Task, isSettled func(*tasks.Task) bool) []*tasks.Task {
	var needed []*tasks.Task
	isNeeded := map[tasks.ID]bool{}
	for _, task := range declared {
		waits := len(task.PayAfter) > 0 || slices.ContainsFunc(task.After, func(id tasks.ID) bool { return isNeeded[id] })
		if waits || !isSettled(task) || !in.isUnchanged(task) {
			needed, isNeeded[task.ID] = append(needed, task), true
		}
	}
	return needed
}

// isUnchanged reports whether nodectl manages a task already, and under the same declaration.
func (in *Input) isUnchanged(task *tasks.Task) bool {
	return in.Fold.Owns(string(task.ID)) && (in.InForce == in.Goal || task.WantsSame(in.InForce.Task(task.ID)))
}
