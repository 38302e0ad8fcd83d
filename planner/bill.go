package planner

import (
	"fmt"
	"slices"
	"strings"

	"nodectl/state"
	"nodectl/tasks"
)

// Bill is all the actions that are owed to one target, and the one action that they come to.
type Bill struct {
	tasks.Payment
	tasks.Forecast
	// Causes are the tasks whose changes called for the actions.
	Causes []tasks.ID
	// Repair means that only repairs called for the actions, so they fail alone.
	Repair bool
	Err    error
}

// Bills groups owed actions by target, in the order they were first owed.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
func Bills(debts []state.Debt) []*Bill {
	var bills []*Bill
	byTarget, seen := map[string]*Bill{}, map[[2]string]bool{}
	for _, debt := range debts {
		bill := byTarget[debt.Target]
		if bill == nil {
			bill = &Bill{Payment: tasks.Payment{Target: tasks.ID(debt.Target)}, Repair: true}
			byTarget[debt.Target], bills = bill, append(bills, bill)
		}
		if verb := tasks.Verb(debt.Verb); !bill.Has(verb) {
			bill.Verbs = append(bill.Verbs, verb)
		}
		if pair := [2]string{debt.Target, debt.Cause}; !seen[pair] {
			seen[pair], bill.Causes = true, append(bill.Causes, tasks.ID(debt.Cause))
		}
		bill.Repair = bill.Repair && debt.Repair
	}
	return bills
}

// Reason says why the bill is owed.
func (b *Bill) Reason() string {
	const shown = 3
	var names []string
	for _, cause := range b.Causes[:min(shown, len(b.Causes))] {
		names = append(names, string(cause))
	}
	switch more := len(b.Causes) - shown; {
	case len(names) == 0:
		return ""
	case more > 0:
		return fmt.Sprintf("%s and %d more changed", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ") + " changed"
}

// Foresee fills a bill in. Goal is the state that the run gives the target, if any.
func (in *Input) Foresee(bill *Bill, seen tasks.Observation, goal tasks.State) {
	open, target := in.Fold.Open, string(bill.Target)
	bill.Observed, bill.Goal, bill.Offline, bill.Rollback = seen.State, goal, in.Offline, in.rollback()
	bill.Attempted = slices.Contains(in.Fold.Attempted, target)
	want, former := in.Goal.Task(bill.Target), (*tasks.Task)(nil)
	if bill.Undoing = open != nil && open.Undoing != nil; bill.Undoing {
		want, former = in.InForce.Task(bill.Target), want
		bill.Attempted = bill.Attempted || open.Paying[target]
		owesRepair := slices.ContainsFunc(in.Fold.Debts, func(d state.Debt) bool { return d.Target == target && d.Repair })
		if !bill.Attempted && !owesRepair && len(open.Resumes) == 0 {
			bill.Exposed = open.Started
		}
	} else if want == nil {
		former = in.former(bill.Target)
	}
	if want != nil {
		bill.Want = want.Want
	} else if former != nil {
		bill.Former = former.Want
	}
	payer, err := in.Payer(bill.Target)
	if err == nil {
		err = seen.Err
	}
	if bill.Err = err; err == nil {
		bill.Forecast = payer.Foresee(bill.Payment)
	}
}

// Payer returns the kind that carries out the actions owed to a target.
func (in *Input) Payer(target tasks.ID) (tasks.Payer, error) {
	kind, err := in.Kinds.Of(target)
	if err != nil {
		return nil, err
	}
	payer, ok := kind.(tasks.Payer)
	if !ok {
		return nil, fmt.Errorf("internal error: %s is owed something, and its kind cannot pay", target)
	}
	return payer, nil
}
