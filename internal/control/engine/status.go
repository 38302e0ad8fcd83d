package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"nodectl/executor"
	"nodectl/internal/output/report"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// Status takes no lock and changes nothing.
func (e *Engine) Status(ctx context.Context) (*report.Status, error) {
	fold, err := e.reader.Fold()
	if err != nil {
		return nil, err
	}
	status := &report.Status{
		Spec: report.SpecOf(fold.InForce.Spec), LastCheck: e.lastCheck(), Head: fold.Hash,
		Drift: []report.Change{}, Owed: owed(fold.Debts), Failing: fold.Failing, Held: append([]state.Hold{}, fold.Held...),
		Pause: activePause(&fold.Head, e.options.Now()), Certificates: e.recordedExpiries(fold),
	}
	if fold.InForce.Run != 0 {
		status.Run = &fold.InForce.Run
	}
	if fold.Latest != nil {
		status.Latest = report.OfSummary(fold.Latest, false)
	}
	if fold.Stray != nil {
		status.Stray = fold.Stray.Run
	}
	if fold.Trial != nil {
		status.Trial = &report.Trial{Run: fold.Trial.Run, Deadline: fold.Trial.Deadline}
	}
	if fold.Open != nil {
		status.Open = report.OfSummary(&fold.Open.Summary, e.reader.Holder() != "")
	} else if err := e.lookForDrift(ctx, fold, status); err != nil {
		status.Warnings = append(status.Warnings, "cannot look for drift: "+err.Error())
	}
	if status.Timer, err = e.units().Timer(ctx); err != nil {
		status.Warnings = append(status.Warnings, "cannot ask about the timer: "+err.Error())
	}
	return status, nil
}

func owed(debts []state.Debt) []report.Change {
	changes := []report.Change{}
	for _, bill := range planner.Bills(debts) {
		id := string(bill.Target)
		if bill.Has(tasks.Refresh) {
			id = bill.Target.Kind() + " manager"
		}
		verb := bill.Verbs[0]
		if bill.Has(tasks.Restart) {
			verb = tasks.Restart
		}
		changes = append(changes, report.Change{ID: id, Action: string(verb), Reason: bill.Reason()})
	}
	return changes
}

// lookForDrift plans a repair, and takes the certificates' dates from the node while it is there.
func (e *Engine) lookForDrift(ctx context.Context, fold *state.Fold, status *report.Status) error {
	goal, err := e.inForce(ctx, fold)
	if err != nil {
		return err
	}
	preview, err := e.executor.Preview(ctx, e.reader, fold, executor.Request{Began: state.Began{Mode: state.Repair, Spec: fold.InForce.Spec}, Goal: goal})
	if err != nil {
		return err
	}
	plan := e.blank()
	e.builder(report.Brief).AddPlan(ctx, plan, preview)
	status.Drift = slices.DeleteFunc(plan.Changes, func(c report.Change) bool { return !c.Drift })
	status.Warnings = append(status.Warnings, plan.Warnings...)
	for _, failure := range plan.Failures {
		status.Warnings = append(status.Warnings, failure.Task+": "+failure.Message)
	}
	for i := range status.Certificates {
		expiry := &status.Certificates[i]
		if at := slices.IndexFunc(preview.Steps, func(s *planner.Step) bool { return string(s.Task.ID) == expiry.ID }); at >= 0 {
			expiry.NotAfter = cmp.Or(notAfter(preview.Steps[at].Observed), expiry.NotAfter)
		}
	}
	return nil
}

// recordedExpiries lists the certificates as nodectl left them, the soonest to end first.
func (e *Engine) recordedExpiries(fold *state.Fold) []report.Expiry {
	expiries := []report.Expiry{}
	for _, task := range fold.Tasks() {
		if !strings.HasPrefix(task, "cert:") {
			continue
		}
		if record, err := fold.Record(task); err == nil && record.Owned() {
			if end := notAfter(e.builder(report.Brief).Decode(task, record.Last)); !end.IsZero() {
				expiries = append(expiries, report.Expiry{ID: task, NotAfter: end})
			}
		}
	}
	slices.SortFunc(expiries, func(a, b report.Expiry) int { return cmp.Or(a.NotAfter.Compare(b.NotAfter), cmp.Compare(a.ID, b.ID)) })
	return expiries
}

func notAfter(s tasks.State) time.Time {
	if expiring, ok := s.(interface{ NotAfter() time.Time }); ok {
		return expiring.NotAfter()
	}
	return time.Time{}
}

// Install puts the service and the timer in place.
func (e *Engine) Install(ctx context.Context, interval time.Duration) error {
	return e.units().Install(ctx, interval)
}

// Uninstall takes them away. The node and the journal stay as they are.
func (e *Engine) Uninstall(ctx context.Context) error { return e.units().Uninstall(ctx) }
