package service

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

// job is what systemd is asked to do for an owed action.
type job int

const (
	noJob job = iota
	startJob
	reloadJob
	restartJob
)

// jobFor picks the job from how the unit is now, since another job may have started it meanwhile.
func jobFor(p tasks.Payment, action tasks.Action, status systemd.Status) job {
	onlyNeedsToRun := action != tasks.Ran && !p.Has(tasks.Restart) && !p.Has(tasks.Reload)
	switch {
	case onlyNeedsToRun && status.Active == "active" && status.Job == 0:
		return noJob
	case onlyNeedsToRun && (status.Up() || p.Only(tasks.Revive)):
		// systemd merges this with a job that is already bringing the unit up.
		return startJob
	case action == tasks.Reloaded:
		return reloadJob
	case !status.Up() && !status.Looping() && status.Job == 0:
		return startJob
	}
	return restartJob
}

func (k *kind) runJob(ctx context.Context, unit string, p tasks.Payment, action tasks.Action) error {
	status, err := k.systemd.Status(ctx, unit)
	if err != nil {
		return err
	}
	// A job goes on when the run that asked for it is killed. Wait for it, unless it is what is being undone.
	if status.Job != 0 && !p.Undoing && !p.Rollback && (p.Attempted || action == tasks.Ran) {
		err := k.systemd.Await(ctx, unit)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("cannot %s %s: %w", action, unit, err)
		}
		if err == nil && p.Attempted && action == tasks.Ran {
			return nil
		}
	}
	switch job := jobFor(p, action, status); {
	case job == noJob:
		return nil
	case path.Ext(unit) == ".socket" && (job != startJob || !status.Up()):
		return k.restartSocket(ctx, unit)
	case job == startJob:
		return k.systemd.Start(ctx, unit)
	case job == reloadJob:
		return k.reload(ctx, status)
	}
	return k.systemd.Restart(ctx, unit)
}

// reload lets a unit finish starting first, since it may have read the old configuration already.
func (k *kind) reload(ctx context.Context, status systemd.Status) error {
	if status.Changing() {
		can, err := k.systemd.Abilities(ctx, status.Name)
		// A unit that cannot reload is restarted, which need not wait.
		if err == nil && can.Reload {
			err = k.systemd.AwaitSteady(ctx, status.Name)
		}
		if err != nil {
			return fmt.Errorf("cannot reload %s before it has finished starting: %w", status.Name, err)
		}
	}
	return k.systemd.Reload(ctx, status.Name)
}

// restartSocket stops the socket's service for the moment, because systemd refuses to listen while that runs.
func (k *kind) restartSocket(ctx context.Context, socket string) error {
	service, err := k.serviceHolding(ctx, socket)
	if err != nil {
		return err
	}
	if service == "" {
		return k.startOrRestart(ctx, socket)
	}
	if err := k.systemd.Stop(ctx, service); err != nil {
		return err
	}
	crash.Point("service of socket stopped")
	// The service is started even if its socket fails.
	return cmp.Or(k.startOrRestart(ctx, socket), k.systemd.Start(ctx, service))
}

// startOrRestart avoids a restart where a start will do, since a unit may refuse to be stopped.
func (k *kind) startOrRestart(ctx context.Context, unit string) error {
	status, err := k.systemd.Status(ctx, unit)
	if err != nil {
		return err
	}
	if status.Up() {
		return k.systemd.Restart(ctx, unit)
	}
	return k.systemd.Start(ctx, unit)
}
