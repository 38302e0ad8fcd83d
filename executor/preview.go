package executor

import (
	"context"
	"errors"
	"slices"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// Preview is what Apply would do.
type Preview struct {
	// Steps has a step for every task, those with nothing to do too.
	Steps []*planner.Step
	Bills []*planner.Bill
	// Refusal is the error that Apply would stop with before any change.
	Refusal error
}

// Preview plans a request. It needs no lock, and changes neither the node nor the state folder.
func (x *Executor) Preview(ctx context.Context, reader *state.Reader, fold *state.Fold, request Request) (*Preview, error) {
	s, err := x.newSurvey(ctx, reader, fold, &request)
	if err != nil {
		return nil, err
	}
	s.isPreview = true
	plan := s.plan(ctx, planner.Node)
	for _, j := range s.findJoints(plan) {
		s.join(ctx, j, true)
	}
	preview := &Preview{Steps: plan.All(), Refusal: errors.Join(s.refusal(plan, request.GuardRelease), s.impossibleActions(ctx, plan))}
	debts := slices.Clone(x.Owed(&fold.Head))
	for _, step := range preview.Steps {
		debts = append(debts, step.Debts()...)
	}
	preview.Bills = planner.Bills(slices.DeleteFunc(slices.Clone(debts), isReboot))
	if slices.ContainsFunc(preview.Steps, changes) {
		preview.Bills = append(preview.Bills, s.checks()...)
	}
	s.foresee(ctx, preview.Bills, func(id tasks.ID) tasks.State {
		if step := plan.Step(id); step != nil {
			return step.To
		}
		return nil
	})
	for _, bill := range preview.Bills {
		// Refusal has the obstacles that are certain. The run itself may remove the others.
		if obstacle, ok := errors.AsType[*obstacleError](bill.Err); ok {
			bill.Err, bill.Skip = nil, obstacle.reason
		}
	}
	if reboot := rebootAmong(debts); reboot != nil {
		s.foreseeReboot(reboot)
		preview.Bills = append(preview.Bills, reboot)
	}
	if request.Cluster {
		preview.Steps = append(preview.Steps, s.plan(ctx, planner.Cluster).All()...)
	}
	return preview, context.Cause(ctx)
}

func changes(step *planner.Step) bool { return step.Action != "" }
