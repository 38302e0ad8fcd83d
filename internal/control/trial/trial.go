// Package trial is the guard of `apply --try`. It makes sure that something is running which will
// revert the change, and takes that away once the change has been confirmed or reverted.
package trial

import (
	"context"
	"fmt"
	"slices"
	"time"

	"nodectl/executor"
	"nodectl/internal/control/rollback"
	"nodectl/state"
)

const guardName = "trial"

// Reverter is the process that reverts a trial at its deadline, or after the next boot.
type Reverter interface {
	// Arm returns once the reverter has been seen running.
	Arm(ctx context.Context, deadline time.Time) error
	// Armed reports whether there is a reverter for this state folder.
	Armed() bool
	// Upgrade gives an armed reverter this version of nodectl. It leaves the running process alone.
	Upgrade() error
	// Restart starts an armed reverter again, and returns once it has been seen running.
	Restart(ctx context.Context, deadline time.Time) error
	// Disarm takes the reverter away, if there is one.
	Disarm(ctx context.Context) error
	// Rebooted reports whether the node has booted since Arm.
	Rebooted() bool
	// ExcuseBoot makes Rebooted false until the next boot.
	ExcuseBoot() error
}

// AwaitsBoot reports whether the run on trial has asked for a reboot. That boot does not end the trial.
func AwaitsBoot(fold *state.Fold) bool {
	return fold.Trial != nil && fold.Open != nil && fold.Open.Number == fold.Trial.Run && fold.Open.Rebooting != nil
}

// Guard puts a run on trial.
type Guard struct {
	Reverter Reverter
	// Length is how long the change stands unless it is confirmed.
	Length time.Duration
	Now    func() time.Time
}

// Claim leaves out a run that only repairs, since a repair is never taken back.
func (g Guard) Claim(p executor.Proposal) (*state.Claim, error) {
	if p.Run.Mode != state.Change || p.OnlyRepairs() {
		return nil, nil
	}
	return &state.Claim{Guard: guardName}, nil
}

// Acquire sets the deadline and arms the reverter.
func (g Guard) Acquire(ctx context.Context, p executor.Proposal) error {
	p.Run.Trial = g.Now().Add(g.Length).UTC()
	return g.Reverter.Arm(ctx, p.Run.Trial)
}

// Keeper disarms the reverter when the journal no longer has a trial.
type Keeper struct {
	Reverter Reverter
	Journal  *state.Journal
}

// Name is that of the guard.
func (Keeper) Name() string { return guardName }

// Rejoin has nothing to do, since the reverter is a process of its own.
func (Keeper) Rejoin(context.Context, state.Claim) {}

// Release keeps the claim for as long as the trial lasts.
func (k Keeper) Release(ctx context.Context, _ state.Claim) (done bool, err error) {
	if k.Journal.Now().Trial != nil {
		return false, nil
	}
	err = k.Reverter.Disarm(ctx)
	return err == nil, err
}

// Adopt claims a reverter that the journal has no claim for, so that it is disarmed when its trial ends.
// Versions that wrote journal format 1 recorded no claims.
func (k Keeper) Adopt(now time.Time, actor state.Actor) error {
	claimed := slices.ContainsFunc(k.Journal.Now().Claims, func(claim state.Claim) bool { return claim.Guard == guardName })
	if claimed || !k.Reverter.Armed() {
		return nil
	}
	return k.Journal.AddClaim(now, actor, state.Claim{Guard: guardName})
}

// RevertRequest returns the executor's request for taking a trial back.
func RevertRequest(reader *state.Reader, trial state.Trial, actor state.Actor) (executor.Request, error) {
	earlier, err := reader.At(trial.Before)
	if err != nil {
		return executor.Request{}, err
	}
	target := trial.Before
	if earlier.Stray != nil {
		// The trial began on a half-changed node, which no spec describes. Go back to the last whole spec.
		target = earlier.Stray.Before
	}
	request, err := rollback.ToEvent(reader, target)
	// One broken task must not undo the revert, and so bring the trial back.
	request.Persevere = true
	// Whoever let the trial reboot the node has let its revert do so too.
	if run, err := reader.Run(trial.Run); err == nil {
		request.MayReboot = run.MayReboot
	}
	request.Actor = actor
	request.Command, request.Message = "rollback", fmt.Sprintf("the trial of run %d was not confirmed", trial.Run)
	return request, err
}
