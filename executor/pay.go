package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/storage/crash"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// bills returns what is still owed, but for what was paid since the last commit.
func (r *run) bills() []*planner.Bill {
	paid := map[tasks.ID]bool{}
	for _, receipt := range r.next.Paid {
		paid[tasks.ID(receipt.Target)] = true
	}
	return slices.DeleteFunc(planner.Bills(r.fold.Debts), func(b *planner.Bill) bool { return paid[b.Target] || r.unpayable[b.Target] })
}

// pay settles the debts to some targets, after any refresh, which is paid alone.
func (r *run) pay(ctx context.Context, targets []tasks.ID) error {
	for _, bill := range r.bills() {
		if bill.Has(tasks.Refresh) {
			if err := r.settle(ctx, []*planner.Bill{bill}); err != nil {
				return err
			}
		}
	}
	return r.settle(ctx, slices.DeleteFunc(r.bills(), func(b *planner.Bill) bool { return !slices.Contains(targets, b.Target) }))
}

// payTheRest pays what no schedule foresaw, such as a refresh with nothing to restart.
func (r *run) payTheRest(ctx context.Context) error {
	var targets []tasks.ID
	for _, bill := range r.bills() {
		targets = append(targets, bill.Target)
	}
	return r.pay(ctx, targets)
}

// payable reports whether a bill may be paid now. One that may not stays owed.
func (r *run) payable(bill *planner.Bill) bool {
	switch {
	case bill.Has(tasks.Refresh) || len(bill.Causes) == 0:
		return true
	case r.undoing() && !bill.Repair:
		// No unit is to start on a file that could not be put back.
		return !slices.ContainsFunc(bill.Causes, func(id tasks.ID) bool { return r.unrestored[id] })
	case bill.Repair && r.waits(bill.Target):
		return false
	}
	return slices.ContainsFunc(bill.Causes, func(id tasks.ID) bool { return !r.failed[id] })
}

func (r *run) undoing() bool { return r.record != nil && r.record.Undoing != nil }

func (r *run) settle(ctx context.Context, bills []*planner.Bill) error {
	bills = slices.DeleteFunc(bills, func(bill *planner.Bill) bool {
		r.unpayable[bill.Target] = !r.payable(bill)
		return r.unpayable[bill.Target]
	})
	r.foresee(ctx, bills, r.goalOf)
	for _, bill := range bills {
		// A restart on a stale unit would clear the debt and pick nothing up.
		if manager := tasks.NewID(bill.Target.Kind(), ""); r.unpayable[manager] && bill.Action != "" {
			bill.Err = fmt.Errorf("cannot %s it before its manager has read its configuration again", bill.Action)
		}
		payer, _ := r.in.Payer(bill.Target)
		if vetter, ok := payer.(tasks.PaymentVetter); ok && hasEffect(bill) {
			bill.Err = vetter.VetPayment(ctx, bill.Payment, bill.Action)
		}
	}
	// Nothing is restarted for a run that is already lost.
	rejected := slices.DeleteFunc(slices.Clone(bills), func(b *planner.Bill) bool { return b.Err == nil || b.Repair || r.onlyWarns(b) })
	if len(rejected) > 0 && !r.undoing() {
		bills = rejected
	}
	took, err := r.payAll(ctx, bills)
	if err != nil {
		return err
	}
	var fatal error
	for i, bill := range bills {
		// An error while the run is being stopped may be no more than that.
		if bill.Err == nil || ctx.Err() == nil {
			fatal = cmp.Or(fatal, r.receive(bill, took[i]))
		}
	}
	return cmp.Or(context.Cause(ctx), fatal)
}

// payAll records that payments begin, and makes them at the same time.
func (r *run) payAll(ctx context.Context, bills []*planner.Bill) ([]time.Duration, error) {
	took := make([]time.Duration, len(bills))
	if err := context.Cause(ctx); err != nil || !slices.ContainsFunc(bills, hasEffect) {
		return took, err
	}
	for _, bill := range bills {
		if hasEffect(bill) {
			r.next.Paying = append(r.next.Paying, string(bill.Target))
		}
	}
	if err := r.commit(); err != nil {
		return nil, err
	}
	var group errgroup.Group
	for i, bill := range bills {
		if hasEffect(bill) {
			r.Log.Debug().Msgf("%s %s", bill.Action, bill.Target)
			group.Go(func() error {
				started := r.Now()
				payer, err := r.in.Payer(bill.Target)
				if err == nil {
					bill.Err = payer.Pay(ctx, bill.Payment, bill.Action)
				}
				took[i] = r.Now().Sub(started)
				crash.Point("paid")
				return err
			})
		}
	}
	return took, group.Wait()
}

func hasEffect(bill *planner.Bill) bool {
	return bill.Err == nil && bill.Action != "" && bill.Skip == ""
}

// receive notes how a payment went.
func (r *run) receive(bill *planner.Bill, took time.Duration) (fatal error) {
	receipt := state.Receipt{Target: string(bill.Target), Silent: bill.Silent, Took: took, Undo: r.undoing()}
	if bill.Skip != "" {
		r.skip(bill.Target, bill.Action, bill.Skip)
	} else if bill.Action != "" {
		receipt.Action, receipt.Reason = string(bill.Action), bill.Reason()
		r.moved[bill.Target] = true
	}
	if bill.Err != nil {
		receipt.Error = bill.Err.Error()
		if receipt.Waived = r.onlyWarns(bill); receipt.Waived {
			r.warn(bill.Target, receipt.Error)
		} else {
			r.unpayable[bill.Target] = true
			fatal = r.fail(bill.Target, bill.Err, bill.Repair || r.undoing())
		}
	}
	r.next.Paid = append(r.next.Paid, receipt)
	return fatal
}

// onlyWarns is true of a check outside a change of spec, and of the command of
// a task that is being taken away: it may need what has gone, or be why its spec failed.
func (r *run) onlyWarns(bill *planner.Bill) bool {
	if task := r.in.Goal.Task(bill.Target); task != nil && task.Judge {
		return r.request.Mode != state.Change
	}
	return bill.Want == nil && slices.Equal(bill.Verbs, []tasks.Verb{tasks.Run})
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

// judge runs the checks, if the run did anything.
func (r *run) judge(ctx context.Context) error {
	if r.record == nil {
		return nil
	}
	return r.settle(ctx, r.judges())
}
