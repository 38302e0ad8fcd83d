package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"nodectl/internal/node/command"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

// onceTimeout is longer than other jobs', since such a unit may install packages.
const onceTimeout = 30 * time.Minute

// VetPayment runs the unit's `validate`.
func (k *kind) VetPayment(ctx context.Context, p tasks.Payment, _ tasks.Action) error {
	want := declared(p.Want)
	if len(want.Validate) == 0 {
		return nil
	}
	if err := command.Run(ctx, want.Timeout, want.Validate); err != nil {
		return fmt.Errorf("its configuration was rejected: %w", want.withhold(err))
	}
	return nil
}

// withhold drops a command's output if the unit is secret, since the output may quote its text.
func (d *Desired) withhold(err error) error {
	if failure, ok := errors.AsType[*tasks.OutputError](err); ok && failure.Output != "" && d.Secret {
		failure.Output = "(the output is withheld because the unit is secret)"
	}
	return err
}

// Pay runs the job, and waits until the unit is healthy.
func (k *kind) Pay(ctx context.Context, p tasks.Payment, action tasks.Action) error {
	if p.Has(tasks.Refresh) {
		return k.systemd.DaemonReload(ctx)
	}
	want := *declared(cmp.Or(p.Want, p.Former))
	want.Mode = modeOf(p)
	if p.Want == nil {
		// The probe may test something that has just been removed.
		want.Health.Probe = nil
	}
	unit := unitOf(p)
	err := k.bringUp(ctx, unit, &want, p, action)
	if goal := stateOf(p.Goal); goal != nil && goal.Activity == looping && ctx.Err() == nil && (p.Undoing || p.Rollback) {
		// It kept failing before the change too, so this failure restores how it was.
		return nil
	}
	if goal := stateOf(p.Goal); err != nil && goal != nil && goal.MayFail && ctx.Err() == nil {
		k.host.Diagnostics.Warn(fmt.Sprintf("%s had failed, and going back did not mend it: %v", unit, err))
		return nil
	}
	if want.Secret {
		// A log line may quote the unit's text.
		return want.withhold(err)
	}
	return k.systemd.WithLog(ctx, err, unit, k.began)
}

func (k *kind) bringUp(ctx context.Context, unit string, want *Desired, p tasks.Payment, action tasks.Action) error {
	timeout := cmp.Or(want.Timeout, systemd.JobTimeout)
	if want.Mode == Once {
		timeout = cmp.Or(want.Timeout, onceTimeout)
	}
	job, cancel := systemd.Within(ctx, timeout)
	defer cancel()
	if err := k.runJob(job, unit, p, action); err != nil {
		return err
	}
	crash.Point("job done")
	switch {
	case want.Health.None:
		return nil
	case action != tasks.Ran:
		return k.watch(ctx, unit, want.Health)
	case want.Health.Probe != nil:
		return want.Health.Probe.Wait(ctx, nil)
	}
	return nil
}
