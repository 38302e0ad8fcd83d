package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/node/boot"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// A reboot is an owed action that no kind carries out. It comes after all others. The run records that it
// waits for a boot, and returns. The caller reboots, and the next Resume finds the action done.

// errRebooting leaves the run open, as it is meant to be.
var errRebooting = errors.New("the run goes on after a reboot")

func isReboot(debt state.Debt) bool { return debt.Verb == string(tasks.Reboot) }

func (x *Executor) boot() string {
	if x.Boot != nil {
		return x.Boot()
	}
	return boot.ID()
}

// Owed returns the actions that are owed now. A reboot is not, once the machine has booted for any reason.
func (x *Executor) Owed(head *state.Head) []state.Debt {
	if head.Boot == "" || head.OpenAt != 0 || head.Boot == x.boot() {
		return head.Debts
	}
	return slices.DeleteFunc(slices.Clone(head.Debts), isReboot)
}

// rebootAmong returns the bill for a reboot, or nil.
func rebootAmong(debts []state.Debt) *planner.Bill {
	for _, bill := range planner.Bills(debts) {
		if bill.Has(tasks.Reboot) {
			return bill
		}
	}
	return nil
}

// foreseeReboot says whether a run will carry a reboot out.
func (s *survey) foreseeReboot(bill *planner.Bill) {
	switch bill.Action = tasks.Rebooted; {
	case s.Offline:
		bill.Skip = "it needs a running system"
	case !s.in.Run.MayReboot:
		bill.Skip = fmt.Sprintf("%s; it stays owed until the node boots, or `nodectl apply --reboot`", bill.Reason())
	}
}

// noteEarlierBoot clears a reboot that an earlier run left owed, if the machine has booted since.
func (r *run) noteEarlierBoot() {
	if len(r.Owed(&r.fold.Head)) < len(r.fold.Debts) {
		r.next.Paid = append(r.next.Paid, state.Receipt{Target: string(tasks.Machine)})
	}
}

// noteResume records the reboot that the run waited for, or else counts an attempt.
func (r *run) noteResume(actor state.Actor) {
	bill := rebootAmong(r.fold.Debts)
	if r.record.Rebooting == nil || bill == nil || r.fold.Boot == r.boot() {
		r.next.Resumed = &state.Resumed{Actor: actor}
		if bill != nil {
			// A boot in the middle of the changes may have come too early to pick them up.
			r.next.Boot = r.boot()
		}
		return
	}
	r.next.Booted = true
	r.next.Paid = append(r.next.Paid, state.Receipt{
		Target: string(tasks.Machine), Action: string(tasks.Rebooted), Reason: bill.Reason(), Undo: r.undoing(), Took: max(r.Now().Sub(r.record.Rebooting.Asked), 0),
	})
}

// dueReboot returns the reboot that is owed, or nil.
func (r *run) dueReboot() *planner.Bill {
	if slices.ContainsFunc(r.next.Paid, func(receipt state.Receipt) bool { return receipt.Target == string(tasks.Machine) }) {
		return nil
	}
	return rebootAmong(r.fold.Debts)
}

// rebootIfOwed returns errRebooting if the run is to wait for a boot. On its way forward it does so only once.
func (r *run) rebootIfOwed() error {
	bill := r.dueReboot()
	if bill == nil {
		return nil
	}
	if r.foreseeReboot(bill); bill.Skip == "" && r.record != nil && r.record.Reboots > 0 {
		bill.Skip = bill.Reason() + " again after the boot; it stays owed"
	}
	if bill.Skip == "" {
		return r.awaitBoot()
	}
	if r.skip(tasks.Machine, bill.Action, bill.Skip); r.Offline {
		r.next.Paid = append(r.next.Paid, state.Receipt{Target: string(tasks.Machine)})
	}
	return nil
}

// rebootToUndo reboots only if the machine has booted with what the undo has taken back.
func (r *run) rebootToUndo(whole bool) error {
	bill := r.dueReboot()
	switch {
	case bill == nil || bill.Repair:
	case r.record.FirstBoot == r.boot():
		// What earlier runs have left owed stays so.
		r.next.Paid = append(r.next.Paid, state.Receipt{Target: string(tasks.Machine)})
		r.next.Owed = slices.DeleteFunc(slices.Clone(r.fold.Debts), func(debt state.Debt) bool { return !isReboot(debt) || !debt.Repair })
	case r.request.MayReboot && whole:
		return r.awaitBoot()
	default:
		r.skip(tasks.Machine, tasks.Rebooted, "the node has booted with the change, so the undo takes effect only after another reboot")
	}
	return nil
}

func (r *run) awaitBoot() error {
	rebooting := &state.Rebooting{Asked: r.Now()}
	for _, failure := range r.report.Failures {
		rebooting.Failing = append(rebooting.Failing, failure.Task)
	}
	rebooting.Failing = append(rebooting.Failing, r.report.Waiting...)
	r.next.Rebooting, r.next.Boot = rebooting, r.boot()
	return cmp.Or(r.commit(), errRebooting)
}

// judgeBoot fails a change of spec if anything has stopped working with the boot, whether or not the change was to it.
func (r *run) judgeBoot(ctx context.Context) (fatal error) {
	if r.record == nil || r.record.Reboots == 0 {
		return nil
	}
	isChange := r.request.Mode == state.Change
	isNew := func(id tasks.ID) bool { return !slices.Contains(r.record.FailingBeforeBoot, string(id)) }
	if i := slices.IndexFunc(r.report.Failures, func(f Failure) bool { return isNew(tasks.ID(f.Task)) }); i >= 0 && isChange {
		// It failed as a repair. What stops the run is told first.
		failures := r.report.Failures
		failures[0], failures[i] = failures[i], failures[0]
		return errFailed
	}
	// The checks follow anyway.
	declared := slices.DeleteFunc(slices.Clone(r.in.Goal.Tasks), func(task tasks.Task) bool { return task.Judge })
	for _, vital := range r.Examine(ctx, Examination{Declared: declared, Changed: r.record.Reported(), Probes: true}) {
		if vital.Err != nil && ctx.Err() == nil && isNew(vital.ID) && !r.failed[vital.ID] {
			fatal = cmp.Or(fatal, r.fail(vital.ID, fmt.Errorf("after the reboot: %w", vital.Err), !isChange))
		}
	}
	return cmp.Or(context.Cause(ctx), fatal)
}
