package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"nodectl/internal/storage/crash"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// This file carries out owed actions. A bill is all that is owed to one target.

// bills returns what is owed and can still be tried in this run.
func (r *run) bills() []*planner.Bill {
	// The fold does not know of what was done since the last commit.
	done := map[tasks.ID]bool{}
	for _, receipt := range r.next.Paid {
		done[tasks.ID(receipt.Target)] = true
	}
	return slices.DeleteFunc(planner.Bills(r.fold.Debts), func(b *planner.Bill) bool {
		return done[b.Target] || r.unpayable[b.Target] || b.Has(tasks.Reboot)
	})
}

func (r *run) billsWhere(match func(*planner.Bill) bool) []*planner.Bill {
	return slices.DeleteFunc(r.bills(), func(b *planner.Bill) bool { return !match(b) })
}

// pay carries out what is owed to some targets. Any refresh comes first, with nothing else running.
func (r *run) pay(ctx context.Context, targets []tasks.ID) error {
	due := setOf(targets)
	isDue := func(b *planner.Bill) bool { return due[b.Target] && !b.Has(tasks.Refresh) }
	for _, refresh := range r.refreshes(ctx, r.billsWhere(isDue)) {
		if err := r.carryOut(ctx, []*planner.Bill{refresh}); err != nil {
			return err
		}
	}
	if err := r.carryOut(ctx, r.billsWhere(isDue)); err != nil {
		return err
	}
	// What those actions took down must not wait for the end of the run.
	return r.carryOut(ctx, r.billsWhere(func(b *planner.Bill) bool {
		return b.Only(tasks.Revive) && slices.ContainsFunc(b.Causes, func(cause tasks.ID) bool { return due[cause] })
	}))
}

// payTheRest carries out what the schedule did not cover, such as a refresh with nothing to restart.
func (r *run) payTheRest(ctx context.Context) error {
	var targets []tasks.ID
	for _, bill := range r.bills() {
		targets = append(targets, bill.Target)
	}
	return r.pay(ctx, targets)
}

// mayTry reports whether a bill may be carried out now. One that may not stays owed.
func (r *run) mayTry(bill *planner.Bill) bool {
	switch {
	case bill.Has(tasks.Refresh) || len(bill.Causes) == 0:
		return true
	case r.undoing() && !bill.Repair:
		// A unit must not start on a file that could not be put back.
		return !slices.ContainsFunc(bill.Causes, func(id tasks.ID) bool { return r.unrestored[id] })
	case bill.Repair && r.waits(bill.Target):
		return false
	}
	return slices.ContainsFunc(bill.Causes, func(id tasks.ID) bool { return !r.failed[id] })
}

func (r *run) undoing() bool { return r.record != nil && r.record.Undoing != nil }

// carryOut validates all the bills, and then runs their actions round by round.
// A failure that ends the run leaves the later rounds untouched.
func (r *run) carryOut(ctx context.Context, bills []*planner.Bill) error {
	bills = slices.DeleteFunc(bills, func(bill *planner.Bill) bool {
		r.unpayable[bill.Target] = !r.mayTry(bill)
		return r.unpayable[bill.Target]
	})
	r.foresee(ctx, bills, r.goalOf)
	r.validate(ctx, bills)
	actions := r.actionsOf(ctx, bills)

	// Nothing is restarted for a run that has already failed.
	rejected := slices.DeleteFunc(slices.Clone(bills), func(b *planner.Bill) bool { return b.Err == nil || b.Repair || r.onlyWarns(b) })
	if len(rejected) > 0 && !r.undoing() {
		bills = rejected
	}
	var fatal error
	for _, bill := range bills {
		if !hasEffect(bill) {
			fatal = cmp.Or(fatal, r.recordResult(ctx, bill, 0))
		}
	}
	for _, round := range inRounds(actions) {
		if fatal != nil || ctx.Err() != nil {
			break
		}
		fatal = r.runRound(ctx, round)
	}
	return cmp.Or(context.Cause(ctx), fatal)
}

// validate sets the error of each bill whose action must not begin.
func (r *run) validate(ctx context.Context, bills []*planner.Bill) {
	for _, bill := range bills {
		// A restart on an outdated definition would count as done, and pick nothing up.
		if r.unpayable[managerOf(bill.Target)] && bill.Action != "" {
			bill.Err = fmt.Errorf("cannot %s it before its manager has read its configuration again", bill.Action)
		}
		payer, _ := r.in.Payer(bill.Target)
		if vetter, ok := payer.(tasks.PaymentVetter); ok && hasEffect(bill) {
			bill.Err = vetter.VetPayment(ctx, bill.Payment, bill.Action)
		}
	}
}

// runRound records that some actions begin and what they may take down, and then runs them at the same time.
func (r *run) runRound(ctx context.Context, round []*action) (fatal error) {
	for _, a := range round {
		r.next.Paying = append(r.next.Paying, string(a.Target))
		r.next.Owed = append(r.next.Owed, a.revivals(a.Interrupts)...)
		if !a.Repair && !r.undoing() {
			r.next.UndoOwed = slices.Concat(r.next.UndoOwed, a.revivals(a.Interrupts), a.revivals(a.Displaces))
		}
	}
	if err := r.commit(); err != nil {
		return err
	}
	took := make([]time.Duration, len(round))
	var running sync.WaitGroup
	for i, a := range round {
		r.Log.Debug().Msgf("%s %s", a.Action, a.Target)
		running.Go(func() {
			started := r.Now()
			a.Err = a.payer.Pay(ctx, a.Payment, a.Action)
			took[i] = r.Now().Sub(started)
			crash.Point("paid")
		})
	}
	running.Wait()
	for i, a := range round {
		fatal = cmp.Or(fatal, r.recordResult(ctx, a.Bill, took[i]))
	}
	return fatal
}

func hasEffect(bill *planner.Bill) bool {
	return bill.Err == nil && bill.Action != "" && bill.Skip == ""
}

// recordResult adds how a bill ended to the next event and to the report.
func (r *run) recordResult(ctx context.Context, bill *planner.Bill, took time.Duration) (fatal error) {
	if bill.Err != nil && ctx.Err() != nil {
		// The error may only mean that the run is being stopped.
		return nil
	}
	receipt := state.Receipt{Target: string(bill.Target), Silent: bill.Silent, Took: took, Undo: r.undoing()}
	switch {
	case bill.Skip != "":
		r.skip(bill.Target, bill.Action, bill.Skip)
	case bill.Action != "":
		receipt.Action, receipt.Reason = string(bill.Action), bill.Reason()
		r.moved[bill.Target] = true
	case bill.Warning != "":
		r.warn(bill.Target, bill.Warning)
	}
	if bill.Err != nil {
		receipt.Error = bill.Err.Error()
		if receipt.Waived = r.onlyWarns(bill); receipt.Waived {
			r.warn(bill.Target, receipt.Error)
		} else {
			fatal = r.leaveOwed(bill)
		}
	}
	r.next.Paid = append(r.next.Paid, receipt)
	return fatal
}

// leaveOwed reports a failed action. If later runs will try it again and no
// edit of the spec can stop them, it names the way out.
func (r *run) leaveOwed(bill *planner.Bill) (fatal error) {
	r.unpayable[bill.Target] = true
	outlivesRun := bill.Repair || r.undoing()
	if outlivesRun && bill.Want == nil {
		r.warn(bill.Target, fmt.Sprintf("later runs will try this again; `nodectl forget %s` gives it up", bill.Target))
	}
	return r.fail(bill.Target, bill.Err, outlivesRun)
}

// onlyWarns reports whether a failed action is dropped with a warning, and does not fail the run.
func (r *run) onlyWarns(bill *planner.Bill) bool {
	if task := r.in.Goal.Task(bill.Target); task != nil && task.Judge {
		// A check can only reject a change of spec.
		return r.request.Mode != state.Change
	}
	if bill.Only(tasks.Revive) {
		// The spec says nothing of this target, so only an undo has promised to bring it back.
		return bill.Want == nil && !r.undoing()
	}
	// The command of a task that is leaving may need what has gone, or be the reason why its spec failed.
	return bill.Want == nil && bill.Only(tasks.Run)
}

// goalOf returns the state that this run, or its undo, gave a task.
func (r *run) goalOf(id tasks.ID) tasks.State {
	if r.record == nil || r.record.LastStep(string(id)) == nil {
		return nil
	}
	step := r.record.LastStep(string(id))
	payload := step.After
	if r.undoing() && !step.Repair {
		payload = r.record.FirstStep(string(id)).Before
	}
	// A state that does not decode has failed its step already.
	goal, _ := r.in.Decode(id, payload)
	return goal
}

// runChecks runs all checks if the run did anything. Otherwise a change of spec must still pass those that it brings.
func (r *run) runChecks(ctx context.Context) error {
	checks := r.checks()
	if r.record == nil {
		checks = slices.DeleteFunc(checks, func(check *planner.Bill) bool {
			return r.request.Mode != state.Change || r.Offline || r.in.Goal.Task(check.Target).WantsSame(r.in.InForce.Task(check.Target))
		})
	}
	if len(checks) == 0 {
		return nil
	}
	return r.carryOut(ctx, checks)
}

func setOf(ids []tasks.ID) map[tasks.ID]bool {
	set := make(map[tasks.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
