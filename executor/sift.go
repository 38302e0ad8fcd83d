package executor

import (
	"context"

	"nodectl/planner"
	"nodectl/tasks"
)

// planChanges is plan for the node's part, without the tasks that are certain to have no part in the run.
func (s *survey) planChanges(ctx context.Context) *planner.Plan {
	declared, leaving := s.in.Declared(planner.Node), s.in.Leaving(planner.Node)
	if s.in.MaySift(leaving) {
		settled := s.settled(ctx, declared)
		declared = s.in.Sift(declared, func(task *tasks.Task) bool { return settled[task] })
	}
	return s.planTasks(ctx, planner.Node, declared, leaving)
}

// settled asks each kind that is a tasks.Sifter.
func (s *survey) settled(ctx context.Context, declared []*tasks.Task) map[*tasks.Task]bool {
	ctx, cancel := context.WithTimeout(ctx, stepDeadline)
	defer cancel()
	settled := make(map[*tasks.Task]bool, len(declared))
	for _, batch := range byKind(declared, func(task *tasks.Task) tasks.ID { return task.ID }) {
		kind, _ := s.Kinds.Of(batch[0].ID)
		if sifter, ok := kind.(tasks.Sifter); ok {
			for i, isSettled := range sifter.Settled(ctx, batch) {
				settled[batch[i]] = isSettled
			}
		}
	}
	return settled
}
