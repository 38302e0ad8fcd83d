package query

import (
	"cmp"
	"context"
	"slices"

	"nodectl/executor"
	"nodectl/internal/control/admission"
	"nodectl/internal/control/env"
	"nodectl/internal/control/join"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/ownunits"
	"nodectl/internal/output/report"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// Status describes the node at a glance.
func Status(ctx context.Context, e *env.Env) (*report.Status, error) {
	fold, err := e.Reader.Fold()
	if err != nil {
		return nil, err
	}
	status := &report.Status{
		Spec: report.SpecOf(fold.InForce.Spec), LastCheck: outcome.ReadLastCheck(e.StateDir).Report(), Head: fold.Hash,
		Drift: []report.Change{}, Owed: owedActions(e.Executor.Owed(&fold.Head)), Failing: fold.Failing, Held: append([]state.Hold{}, fold.Held...),
		Pause: admission.ActivePause(&fold.Head, e.Now()), Certificates: Expiries(e, fold),
		Warnings: join.Warnings(e),
	}
	if fold.InForce.Run != 0 {
		status.Run = &fold.InForce.Run
	}
	if fold.Latest != nil {
		status.Latest = report.OfSummary(fold.Latest, false)
	}
	if fold.Stray != nil {
		status.HalfChangedBy = fold.Stray.Run
	}
	if fold.Trial != nil {
		status.Trial = &report.Trial{Run: fold.Trial.Run, Deadline: fold.Trial.Deadline}
	}
	if fold.Open != nil {
		status.Open, status.DriftUnknown = report.OfSummary(&fold.Open.Summary, e.Reader.Holder() != ""), true
		if fold.Open.Rebooting != nil {
			status.Open.Result = report.Rebooting
		}
	} else if err := addDrift(ctx, e, fold, status); err != nil {
		status.Warnings, status.DriftUnknown = append(status.Warnings, "cannot look for drift: "+err.Error()), true
	}
	timer, err := ownunits.New(e.Parts.Host, e.Parts.Systemd).Timer(ctx)
	if err != nil {
		status.Warnings = append(status.Warnings, "cannot ask about the timer: "+err.Error())
	}
	status.Timer = report.Timer(timer)
	return status, nil
}

func owedActions(debts []state.Debt) []report.Change {
	changes := []report.Change{}
	for _, owed := range planner.Bills(debts) {
		id := string(owed.Target)
		if owed.Has(tasks.Refresh) {
			id = owed.Target.Kind() + " manager"
		}
		verb := owed.Verbs[0]
		if owed.Has(tasks.Restart) {
			verb = tasks.Restart
		}
		changes = append(changes, report.Change{ID: id, Action: string(verb), Reason: owed.Reason()})
	}
	return changes
}

// addDrift plans a repair. It also replaces the recorded expiry dates with those that it sees on the node.
func addDrift(ctx context.Context, e *env.Env, fold *state.Fold, status *report.Status) error {
	goal, err := loader.GoalInForce(ctx, e, fold)
	if err != nil {
		return err
	}
	repair := executor.Request{Began: state.Began{Mode: state.Repair, Spec: fold.InForce.Spec}, Goal: goal}
	plan, err := e.Executor.Preview(ctx, e.Reader, fold, repair)
	if err != nil {
		return err
	}
	e.Builder(report.Brief).AddDrift(ctx, status, plan)
	for i := range status.Certificates {
		expiry := &status.Certificates[i]
		at := slices.IndexFunc(plan.Steps, func(step *planner.Step) bool { return string(step.Task.ID) == expiry.ID })
		if at >= 0 && plan.Steps[at].Observed != nil {
			kind := e.Executor.Kinds.Renewable(tasks.ID(expiry.ID))
			expiry.NotAfter = cmp.Or(kind.Expiry(plan.Steps[at].Observed), expiry.NotAfter)
		}
	}
	return nil
}

// Expiries lists the tasks that expire, as nodectl left them, and the node's own certificate. The soonest to expire comes first.
func Expiries(e *env.Env, fold *state.Fold) []report.Expiry {
	expiries := append([]report.Expiry{}, join.Expiries(e)...)
	for _, task := range fold.Tasks() {
		kind := e.Executor.Kinds.Renewable(tasks.ID(task))
		if kind == nil {
			continue
		}
		record, err := fold.Record(task)
		if err != nil || !record.Owned() {
			continue
		}
		if last, err := kind.DecodeState(record.Last.Data); err == nil && !kind.Expiry(last).IsZero() {
			expiries = append(expiries, report.Expiry{ID: task, NotAfter: kind.Expiry(last)})
		}
	}
	slices.SortFunc(expiries, func(a, b report.Expiry) int { return cmp.Or(a.NotAfter.Compare(b.NotAfter), cmp.Compare(a.ID, b.ID)) })
	return expiries
}
