package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// This file asks kinds about owed actions before they begin. See tasks.PaymentInspector.

// inspectionsAtOnce hides the time that each question waits for its answer.
const inspectionsAtOnce = 8

// managerOf returns the target of a refresh for a task's kind.
func managerOf(id tasks.ID) tasks.ID { return tasks.NewID(id.Kind(), "") }

// inspector returns nil for a kind that has nothing to say.
func (s *survey) inspector(target tasks.ID) tasks.PaymentInspector {
	payer, _ := s.in.Payer(target)
	inspector, _ := payer.(tasks.PaymentInspector)
	return inspector
}

// inspectEach calls inspect for each bill that has an action and an inspector. An error becomes the bill's.
func (s *survey) inspectEach(bills []*planner.Bill, inspect func(i int, with tasks.PaymentInspector) error) {
	var group errgroup.Group
	group.SetLimit(inspectionsAtOnce)
	for i, bill := range bills {
		if inspector := s.inspector(bill.Target); inspector != nil && hasEffect(bill) && !bill.Has(tasks.Refresh) {
			group.Go(func() error {
				bill.Err = inspect(i, inspector)
				return nil
			})
		}
	}
	_ = group.Wait() // The errors are in the bills.
}

// refreshes returns the refreshes that must come before some bills: those that
// are owed, and those that a kind asks for because it sees an outdated target.
func (r *run) refreshes(ctx context.Context, due []*planner.Bill) []*planner.Bill {
	refreshes := r.billsWhere(func(b *planner.Bill) bool { return b.Has(tasks.Refresh) })
	due = slices.DeleteFunc(due, func(b *planner.Bill) bool { return b.Only(tasks.Revive) || !r.mayTry(b) })
	for _, batch := range byKind(due, func(b *planner.Bill) tasks.ID { return b.Target }) {
		manager := managerOf(batch[0].Target)
		inspector := r.inspector(manager)
		if inspector == nil || r.unpayable[manager] || slices.ContainsFunc(refreshes, func(b *planner.Bill) bool { return b.Target == manager }) {
			continue
		}
		refresh := &planner.Bill{Payment: tasks.Payment{Target: manager, Verbs: []tasks.Verb{tasks.Refresh}}, Repair: true}
		var targets []tasks.ID
		for _, bill := range batch {
			targets, refresh.Repair = append(targets, bill.Target), refresh.Repair && bill.Repair
		}
		// A kind that cannot tell gets a refresh too: that is safe, and reports the cause if it fails.
		if needed, err := inspector.NeedsRefresh(ctx, targets); !needed && err == nil {
			continue
		}
		refreshes = append(refreshes, refresh)
		if !refresh.Repair && !r.undoing() {
			r.next.UndoOwed = append(r.next.UndoOwed, state.Debt{Target: string(manager), Verb: string(tasks.Refresh), Cause: string(targets[0])})
		}
	}
	return refreshes
}

// obstacleError is an action that a new spec asks for, and that can never succeed.
type obstacleError struct {
	action tasks.Action
	reason string
}

func (e *obstacleError) Error() string { return fmt.Sprintf("cannot %s it: %s", e.action, e.reason) }

// findObstacles fails or skips the actions that can never succeed, so that none of them stays owed.
func (s *survey) findObstacles(ctx context.Context, bills []*planner.Bill) {
	s.inspectEach(bills, func(i int, with tasks.PaymentInspector) error {
		bill := bills[i]
		reason, err := with.Obstacle(ctx, bill.Payment, bill.Action)
		if reason != "" && s.askedByNewSpec(bill) {
			return &obstacleError{action: bill.Action, reason: reason}
		}
		bill.Skip = reason
		return err
	})
}

// askedByNewSpec is false for repairs, releases and going back, which an obstacle must never block.
func (s *survey) askedByNewSpec(bill *planner.Bill) bool {
	return !bill.Repair && !bill.Undoing && !bill.Rollback && !bill.Only(tasks.Revive) &&
		slices.ContainsFunc(bill.Causes, func(id tasks.ID) bool { return s.in.Goal.Task(id) != nil })
}

// impossibleActions returns an error for each action that a plan asks for and that can never succeed.
func (s *survey) impossibleActions(ctx context.Context, plan *planner.Plan) error {
	var debts []state.Debt
	// A step that redefines a target may remove its obstacle. Such a target is inspected when its turn comes.
	redefined := map[tasks.ID]bool{}
	for _, step := range plan.All() {
		owed := step.Debts()
		debts = append(debts, owed...)
		if !slices.ContainsFunc(owed, func(d state.Debt) bool { return d.Verb == string(tasks.Refresh) }) {
			continue
		}
		for _, debt := range owed {
			redefined[tasks.ID(debt.Target)] = true
		}
		for _, id := range step.Task.Precedes {
			redefined[id] = true
		}
	}
	bills := slices.DeleteFunc(planner.Bills(debts), func(b *planner.Bill) bool {
		return redefined[b.Target] || s.inspector(b.Target) == nil || !s.askedByNewSpec(b)
	})
	s.foresee(ctx, bills, func(id tasks.ID) tasks.State {
		if step := plan.Step(id); step != nil {
			return step.To
		}
		return nil
	})
	var problems []error
	for _, bill := range bills {
		if _, impossible := errors.AsType[*obstacleError](bill.Err); impossible {
			cause := slices.IndexFunc(bill.Causes, func(id tasks.ID) bool { return s.in.Goal.Task(id) != nil })
			problems = append(problems, &TaskError{Task: bill.Target, Origin: s.in.Goal.Task(bill.Causes[cause]).Origin, Err: bill.Err})
		}
	}
	return errors.Join(problems...)
}

// actionsOf returns the bills that have something to do, each with the other targets that it involves.
func (s *survey) actionsOf(ctx context.Context, bills []*planner.Bill) []*action {
	couplings := make([]tasks.Coupling, len(bills))
	s.inspectEach(bills, func(i int, with tasks.PaymentInspector) (err error) {
		couplings[i], err = with.Coupling(ctx, bills[i].Payment, bills[i].Action)
		return err
	})
	var actions []*action
	for i, bill := range bills {
		if hasEffect(bill) {
			// A bill whose kind is no Payer has an error, and so no effect.
			payer, _ := s.in.Payer(bill.Target)
			actions = append(actions, &action{Bill: bill, Coupling: couplings[i], payer: payer})
		}
	}
	return actions
}
