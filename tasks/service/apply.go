package service

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

// stopsAtOnce bounds the load on the node.
const stopsAtOnce = 64

// Apply stops units and changes their links. It starts nothing: a start is an owed action.
func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	// Sockets, timers and paths stop first, or they could start their service again.
	for _, triggers := range []bool{true, false} {
		var stopping errgroup.Group
		stopping.SetLimit(stopsAtOnce)
		for i, op := range ops {
			if isTrigger(op.ID.Name()) == triggers {
				stopping.Go(func() error {
					errs[i] = k.stop(ctx, op)
					return nil
				})
			}
		}
		_ = stopping.Wait() // The errors are in errs.
	}
	crash.Point("units stopped")

	relinkings := make([]systemd.Relinking, len(ops))
	for i, op := range ops {
		if errs[i] == nil {
			relinkings[i], errs[i] = k.relinking(op)
		}
	}
	for i, err := range k.systemd.RelinkAll(ctx, relinkings) {
		if errs[i] = cmp.Or(errs[i], err); errs[i] == nil {
			errs[i] = k.checkUnmasked(ops[i])
		}
	}
	k.setPresets(ctx, ops, errs)
	return errs
}

func isTrigger(unit string) bool {
	return slices.Contains([]string{".socket", ".timer", ".path", ".automount"}, path.Ext(unit))
}

func realName(op tasks.Op) string { return cmp.Or(stateOf(op.To).Unit, op.ID.Name()) }

func (k *kind) stop(ctx context.Context, op tasks.Op) error {
	from, to, want, unit := stateOf(op.From), stateOf(op.To), declared(op.Want), realName(op)
	// If the spec leaves the unit as it is, someone may have started it since it was seen stopped. It then stays up.
	meant := from.Activity == running || from.Activity == looping || want.Mode == Stopped || from.Exists && !to.Exists
	if k.host.Offline || !to.Activity.isDown() || !meant {
		return nil
	}
	if self, err := k.systemd.WouldKillUs(ctx, unit); err != nil || self {
		return err
	}
	// systemd may refuse to stop a unit even if it is down already.
	status, err := k.systemd.Status(ctx, unit)
	if err == nil && (!activityOf(status).isDown() || status.Changing()) {
		job, cancel := systemd.Within(ctx, cmp.Or(want.Timeout, systemd.JobTimeout))
		defer cancel()
		err = k.systemd.Stop(job, unit)
	}
	if err != nil || to.Activity == failed && to.Exists {
		return err
	}
	return k.systemd.ResetFailed(ctx, unit)
}

// relinking returns the links and masks that an operation removes and makes.
func (k *kind) relinking(op tasks.Op) (systemd.Relinking, error) {
	from, to := stateOf(op.From), stateOf(op.To)
	old, links := from.Links, to.Links
	for _, mask := range from.masks() {
		if !slices.Contains(to.masks(), mask) {
			old = old.With(systemd.MaskLink(mask))
		}
	}
	for _, mask := range to.masks() {
		if slices.Contains(from.masks(), mask) {
			continue
		}
		there, err := k.fs.Observe(mask)
		if err != nil {
			return systemd.Relinking{}, err
		}
		// If the spec's unit file took a mask's place, that file's task puts the mask back.
		if there.Type != rootfs.File || op.Want != nil {
			links = links.With(systemd.MaskLink(mask))
		}
	}
	// A link that is in both states is left alone: the task of a unit that Also names may be changing it.
	changed := slices.DeleteFunc(slices.Clone(links), func(l systemd.Link) bool { return slices.Contains(old, l) })
	return systemd.Relinking{From: old.Without(links), To: changed, Task: string(op.ID)}, nil
}

// checkUnmasked reads an unmasking back.
func (k *kind) checkUnmasked(op tasks.Op) error {
	if op.Want == nil || stateOf(op.From).Mask == "" || stateOf(op.To).Mask != "" {
		return nil
	}
	unit, _, err := k.systemd.Describe(op.ID.Name())
	if err == nil && unit.Mask != "" {
		return fmt.Errorf("cannot unmask it: %s masks it too", unit.Mask)
	}
	return err
}

// setPresets writes the presets of all operations at once, since they share a file.
func (k *kind) setPresets(ctx context.Context, ops []tasks.Op, errs []error) {
	presets := systemd.Presets{}
	var changed []int
	for i, op := range ops {
		if to := stateOf(op.To).Preset; errs[i] == nil && to != stateOf(op.From).Preset {
			presets[realName(op)], changed = to, append(changed, i)
		}
	}
	err := k.systemd.SetPresets(ctx, presets)
	for _, i := range changed {
		errs[i] = err
	}
}
