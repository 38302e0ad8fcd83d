// Package rollback finds the point in the journal that a rollback returns to. It only reads.
package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"nodectl/executor"
	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/state"
)

// Options are the flags of rollback.
type Options struct {
	// To is a run's number, or nil for the spec before the present one.
	To      *int
	Cluster bool
	// AllowRelease lets the cluster work uninstall addons.
	AllowRelease bool
}

// Request returns the executor's request for an operator's rollback.
func Request(ctx context.Context, e *env.Env, fold *state.Fold, options Options) (executor.Request, error) {
	seq, err := target(e.Reader, fold, options.To)
	if options.Cluster && options.To == nil && fold.Stray == nil && fold.Open == nil {
		// The cluster first catches up with the node. A further step back could uninstall every addon.
		if lags, lagErr := clusterLags(ctx, e, fold); lags || lagErr != nil {
			seq, err = fold.Seq, lagErr
		}
	}
	if err != nil {
		return executor.Request{}, err
	}
	request, err := ToEvent(e.Reader, seq)
	if err != nil {
		return request, err
	}
	// Inputs that are lost give no leave.
	inForce, _ := loader.StoredInputs(ctx, e.Reader, fold.InForce.Spec)
	request.MayReboot = *cmp.Or(e.Reboot, &inForce.Settings.Reboot)
	if !options.Cluster {
		warnOfAddons(ctx, e, fold, request.Spec)
		return request, nil
	}
	request.Cluster, request.MayUninstall = true, options.AllowRelease
	return request, loader.UseClusterOf(ctx, e, fold.Applied)
}

// HasUnfinishedChange reports whether an interrupted run was on its way to a new spec.
func HasUnfinishedChange(fold *state.Fold) bool {
	open := fold.Open
	return open != nil && open.FromSources && open.Mode == state.Change && !open.Committed
}

// target returns the last event of the time to go back to.
func target(reader *state.Reader, fold *state.Fold, to *int) (uint64, error) {
	switch {
	case to != nil:
		return EndOfRun(reader, *to)
	case fold.Stray != nil:
		return fold.Stray.Before, nil
	case HasUnfinishedChange(fold):
		return fold.Open.First - 1, nil
	case fold.InForce.Identity == "":
		return 0, errors.New("there is nothing to roll back: no spec is in force")
	}
	return fold.InForce.Before, nil
}

// EndOfRun returns the last event of a run. Run 0 is the time before nodectl.
func EndOfRun(reader *state.Reader, number int) (uint64, error) {
	if number == 0 {
		return 0, nil
	}
	run, err := reader.Run(number)
	if err != nil {
		return 0, err
	}
	if run.Result == "" {
		return 0, fmt.Errorf("run %d has not ended: wait for it, or run `nodectl resume`", number)
	}
	return run.Last, nil
}

// ToEvent returns the request that takes the node back to how it was after an event.
func ToEvent(reader *state.Reader, seq uint64) (executor.Request, error) {
	retained, err := reader.Retained(seq)
	if err != nil {
		return executor.Request{}, err
	}
	if !retained {
		return executor.Request{}, errors.New("cannot go back there: retention has dropped its content; choose a later run, or --to 0, and raise settings.keepSpecs to keep more")
	}
	earlier, err := reader.At(seq)
	if err != nil {
		return executor.Request{}, err
	}
	if failed := earlier.Stray; failed != nil {
		return executor.Request{}, fmt.Errorf("cannot go back there: run %d had left the node between two specs; choose another run from `nodectl history`", failed.Run)
	}
	return executor.Request{Began: state.Began{
		Mode: state.Rollback, Spec: earlier.InForce.Spec, Back: &state.Position{Seq: seq, InForce: earlier.InForce},
	}}, nil
}
