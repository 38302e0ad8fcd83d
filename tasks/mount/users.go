package mount

import (
	"context"
	"errors"
	"slices"

	"nodectl/tasks"
)

// allowEviction lets an undo or a rollback stop the units that wait for the filesystem. They
// would otherwise keep it busy until their restart, which comes only after everything else is back.
func (d *Desired) allowEviction(s tasks.Situation, now, to *state, change *tasks.Change) {
	from := *now
	from.Evicts, change.From = d.Before, &from
	for _, unit := range now.seen.users {
		change.UndoOwes = append(change.UndoOwes, tasks.Notice{Target: tasks.NewID("service", unit), Verb: tasks.Revive})
	}
	if s.Rollback {
		to.Evicts, change.Owes = d.Before, change.UndoOwes
	}
}

// findUsers notes the units that must be started again if they are stopped for an unmount.
func (k *kind) findUsers(ctx context.Context, s *state, d *Desired) (err error) {
	if d != nil && !k.host.Offline {
		s.seen.users, err = k.upWith(ctx, d.Before)
	}
	return err
}

// upWith returns those of some units that are up, and all that stopping them would take down.
func (k *kind) upWith(ctx context.Context, units []string) ([]string, error) {
	statuses, err := k.systemd.Statuses(ctx, units)
	if err != nil {
		return nil, err
	}
	var up []string
	for i, status := range statuses {
		if !status.Up() && !status.Looping() {
			continue
		}
		dependents, err := k.systemd.Dependents(ctx, status.Name)
		if err != nil {
			return nil, err
		}
		up = slices.Concat(up, units[i:i+1], dependents)
	}
	return up, nil
}

// evictAndUnmount stops the units that To allows, and unmounts. If that works, the run starts them again later.
// If it fails, they are started at once.
func (k *kind) evictAndUnmount(ctx context.Context, j job) error {
	users, err := k.upWith(ctx, j.to.Evicts)
	if err != nil {
		return err
	}
	for _, unit := range users {
		if self, err := k.systemd.WouldKillUs(ctx, unit); err != nil || self {
			return errors.Join(errBusy, err)
		}
	}
	for _, unit := range users {
		err = errors.Join(err, k.systemd.Stop(ctx, unit))
	}
	if err == nil {
		if err = unmount(j.path); err == nil {
			return nil
		}
	}
	for _, unit := range users {
		err = errors.Join(err, k.systemd.Start(ctx, unit))
	}
	return err
}
