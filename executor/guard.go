package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"nodectl/planner"
	"nodectl/state"
)

// Guard is something that a run acquires before its first change, such as a turn in a fleet.
// The executor records a claim before it calls Acquire. A GuardKeeper later releases the guard
// from that claim alone, whether the run succeeded, was undone, or was finished by another process.
type Guard interface {
	// Claim returns what the keeper will need, or nil if this run can do without the guard. It changes nothing.
	Claim(Proposal) (*state.Claim, error)
	// Acquire takes the guard. An error calls the run off.
	Acquire(context.Context, Proposal) error
}

// GuardKeeper looks after the claims of one type of guard.
type GuardKeeper interface {
	// Name is the Guard field of its claims.
	Name() string
	// Rejoin is called before an interrupted run is resumed. It must not wait: a resume needs no network.
	Rejoin(context.Context, state.Claim)
	// Release is called when no run is open, also if Acquire failed or was never reached. Unless it reports
	// that it is done, the claim stays and Release is called again after the next run. It must be safe to repeat.
	Release(context.Context, state.Claim) (done bool, err error)
}

// Proposal is a run that is ready to begin: it is planned, and all that it needs is stored.
type Proposal struct {
	// Run is not yet in the journal, so Acquire may set its Trial.
	Run *state.Began
	// Plan is the node's part of the run. Tasks with nothing to do may have no step in it.
	// In a rollback of thousands of files, neither may those that have left the spec and call for no action.
	Plan *planner.Plan
}

// Owes returns the actions that the planned changes call for.
func (p Proposal) Owes() (debts []state.Debt) {
	for _, step := range p.Plan.All() {
		debts = append(debts, step.Debts()...)
	}
	return debts
}

// OnlyRepairs reports whether the spec in force would ask for every planned change too.
func (p Proposal) OnlyRepairs() bool {
	return !slices.ContainsFunc(p.Plan.All(), func(step *planner.Step) bool { return changes(step) && !step.Repair })
}

// acquireGuards acquires the request's guards in order.
func (r *run) acquireGuards(ctx context.Context, plan *planner.Plan) error {
	proposal := Proposal{Run: &r.request.Began, Plan: plan}
	if r.request.MayReboot {
		r.request.MayReboot = !r.Offline && slices.ContainsFunc(slices.Concat(r.Owed(&r.fold.Head), proposal.Owes()), isReboot)
	}
	for _, guard := range r.request.Guards {
		claim, err := guard.Claim(proposal)
		if err != nil {
			return err
		}
		if claim == nil {
			continue
		}
		if r.keeperOf(*claim) == nil {
			return fmt.Errorf("cannot acquire the guard %q: the executor has no keeper to release it", claim.Guard)
		}
		if err := r.journal.AddClaim(r.Now(), r.request.Actor, *claim); err != nil {
			return err
		}
		if err := guard.Acquire(ctx, proposal); err != nil {
			return err
		}
	}
	if r.request.BeforeChange != nil && !proposal.OnlyRepairs() {
		return r.request.BeforeChange(ctx, proposal.Run)
	}
	return nil
}

func (x *Executor) rejoinGuards(ctx context.Context, journal *state.Journal) {
	for _, claim := range journal.Now().Claims {
		if keeper := x.keeperOf(claim); keeper != nil {
			keeper.Rejoin(ctx, claim)
		}
	}
}

// ReleaseGuards releases the guards that are claimed, newest first. Apply and Resume call it themselves.
// While a run is open it does nothing. It leaves alone the claims that the executor has no keeper for.
func (x *Executor) ReleaseGuards(ctx context.Context, journal *state.Journal, actor state.Actor) error {
	if journal.Now().Open != nil {
		return nil
	}
	// The run is over, and a guard left behind would hold others up. Keepers set their own deadlines.
	ctx = context.WithoutCancel(ctx)
	var problems []error
	for _, claim := range slices.Backward(journal.Now().Claims) {
		keeper := x.keeperOf(claim)
		if keeper == nil {
			continue
		}
		done, err := keeper.Release(ctx, claim)
		problems = append(problems, err)
		if !done {
			continue
		}
		if err := journal.EndClaim(x.Now(), actor, claim); err != nil {
			return errors.Join(append(problems, err)...)
		}
	}
	return errors.Join(problems...)
}

// releaseGuardsAfter follows a run that returned report and err. A guard that cannot be released fails no run.
func (x *Executor) releaseGuardsAfter(ctx context.Context, journal *state.Journal, actor state.Actor, report *Report, err error) {
	if _, broken := errors.AsType[*state.WriteError](err); broken {
		// The fold in memory may be ahead of the disk, where the run is still open.
		return
	}
	switch err := x.ReleaseGuards(ctx, journal, actor); {
	case err == nil:
	case report == nil:
		x.Log.Warn().Msg(err.Error())
	default:
		report.Warnings = append(report.Warnings, Warning{Message: err.Error()})
	}
}

func (x *Executor) keeperOf(claim state.Claim) GuardKeeper {
	for _, keeper := range x.Keepers {
		if keeper.Name() == claim.Guard {
			return keeper
		}
	}
	return nil
}
