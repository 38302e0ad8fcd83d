// Package reboot is the guard of a run that will reboot the node. It makes sure that something finishes the run after the boot.
package reboot

import (
	"context"

	"nodectl/executor"
	"nodectl/state"
)

const guardName = "reboot"

// Resumer is what runs `nodectl resume` at the next boot.
type Resumer interface {
	Arm(context.Context) error
	Disarm(context.Context) error
}

// Guard is its own keeper.
type Guard struct{ Resumer Resumer }

// Claim leaves out a run that will not reboot.
func (Guard) Claim(p executor.Proposal) (*state.Claim, error) {
	if !p.Run.MayReboot {
		return nil, nil
	}
	return &state.Claim{Guard: guardName}, nil
}

// Acquire comes before the first change, so that the run is finished after a power cut too.
func (g Guard) Acquire(ctx context.Context, _ executor.Proposal) error { return g.Resumer.Arm(ctx) }

// Name is that of the guard.
func (Guard) Name() string { return guardName }

// Rejoin has nothing to do, since the resumer stays armed.
func (Guard) Rejoin(context.Context, state.Claim) {}

// Release disarms the resumer.
func (g Guard) Release(ctx context.Context, _ state.Claim) (done bool, err error) {
	err = g.Resumer.Disarm(ctx)
	return err == nil, err
}
