package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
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

// withhold drops what a command said of a secret unit, since that may quote its text.
func (d *Desired) withhold(err error) error {
	if failure, ok := errors.AsType[*tasks.OutputError](err); ok && failure.Output != "" && d.Secret {
		failure.Output = "(the output is withheld because the unit is secret)"
	}
	return err
}

// Pay runs the job, and sees the unit healthy.
func (k *kind) Pay(ctx context.Context, p tasks.Payment, action tasks.Action) error {
	if p.Has(tasks.Refresh) {
		return k.systemd.DaemonReload(ctx)
	}
	want := *declared(cmp.Or(p.Want, p.Former))
	want.Mode = modeOf(p)
	if p.Want == nil {
		// The probe may have tested what has just been taken away.
		want.Health.Probe = nil
	}
	unit := cmp.Or(stateOf(p.Observed).Unit, p.Target.Name())
	err := k.bringUp(ctx, unit, &want, p, action)
	if goal := stateOf(p.Goal); goal != nil && goal.Activity == looping && ctx.Err() == nil && (p.Undoing || p.Rollback) {
		// It was failing before too, so it is as it was.
		return nil
	}
	if goal := stateOf(p.Goal); err != nil && goal != nil && goal.Hopeful && ctx.Err() == nil {
		k.host.Diagnostics.Warn(fmt.Sprintf("%s had failed, and going back did not mend it: %v", unit, err))
		return nil
	}
	if err == nil && p.Undoing {
		err = k.reviveDependents(ctx, unit)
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

func (k *kind) runJob(ctx context.Context, unit string, p tasks.Payment, action tasks.Action) error {
	status, err := k.systemd.Status(ctx, unit)
	if err != nil {
		return err
	}
	// A job outlives the run that asked for it. It is let finish, unless it is what is being undone.
	if status.Job != 0 && !p.Undoing && !p.Rollback && (p.Attempted || action == tasks.Ran) {
		err := k.systemd.Await(ctx, unit)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("cannot %s %s: %w", action, unit, err)
		}
		if err == nil && p.Attempted && action == tasks.Ran {
			return nil
		}
	}
	if err := k.noteDependents(ctx, unit); err != nil {
		return err
	}
	switch idle := !status.Up() && !status.Looping() && status.Job == 0; {
	case action != tasks.Ran && status.Up() && !p.Has(tasks.Restart) && !p.Has(tasks.Reload):
		return k.systemd.Start(ctx, unit)
	case path.Ext(unit) == ".socket":
		return k.restartSocket(ctx, unit)
	case action == tasks.Reloaded:
		return k.systemd.Reload(ctx, unit)
	case idle:
		return k.systemd.Start(ctx, unit)
	}
	return k.systemd.Restart(ctx, unit)
}
