package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

// Apply links and stops. What is to be started is owed instead.
func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	var stopping sync.WaitGroup
	for i, op := range ops {
		stopping.Go(func() { errs[i] = k.stop(ctx, op) })
	}
	stopping.Wait()
	crash.Point("units stopped")
	// Units share their link folders.
	for i, op := range ops {
		if errs[i] == nil {
			errs[i] = k.relink(ctx, op)
		}
	}
	return errs
}

func (k *kind) stop(ctx context.Context, op tasks.Op) error {
	from, to, want := stateOf(op.From), stateOf(op.To), declared(op.Want)
	unit := cmp.Or(to.Unit, op.ID.Name())
	// A unit that is left as it is may have been started since it was seen at rest.
	meant := from.Activity == running || from.Activity == looping || want.Mode == Stopped || from.Exists && !to.Exists
	if k.host.Offline || !to.Activity.atRest() || !meant {
		return nil
	}
	if self, err := k.systemd.WouldKillUs(ctx, unit); err != nil || self {
		return err
	}
	if err := k.noteDependents(ctx, unit); err != nil {
		return err
	}
	k.noteStopped(unit)
	job, cancel := systemd.Within(ctx, cmp.Or(want.Timeout, systemd.JobTimeout))
	defer cancel()
	if err := k.systemd.Stop(job, unit); err != nil || to.Activity == failed && to.Exists {
		return err
	}
	return k.systemd.ResetFailed(ctx, unit)
}

func (k *kind) relink(ctx context.Context, op tasks.Op) error {
	from, to := stateOf(op.From), stateOf(op.To)
	old, links := from.Links, to.Links
	if from.Mask != to.Mask && from.Mask != "" {
		old = old.With(systemd.MaskLink(from.Mask))
	}
	if from.Mask != to.Mask && to.Mask != "" {
		there, err := k.fs.Observe(to.Mask)
		if err != nil {
			return err
		}
		// Where the spec's unit file took a mask's place, that file's task puts the mask back.
		if there.Type != rootfs.File || op.Want != nil {
			links = links.With(systemd.MaskLink(to.Mask))
		}
	}
	// A link that is in both states may be changing under the task of a unit that Also names.
	changed := slices.DeleteFunc(slices.Clone(links), func(l systemd.Link) bool { return slices.Contains(old, l) })
	if err := k.systemd.Relink(ctx, old.Without(links), changed); err != nil || op.Want == nil || from.Mask == "" || to.Mask != "" {
		return err
	}
	unit, _, err := k.systemd.Describe(op.ID.Name())
	if err == nil && unit.Mask != "" {
		err = fmt.Errorf("cannot unmask it: %s masks it too", unit.Mask)
	}
	return err
}
