package cert

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// Apply stages a key and its certificate together, and renames neither unless both are staged.
func (k *Kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := k.write(ctx, ops, func(i int) []file { return asState(ops[i].To).pair() })
	crash.Point("certificates in place")
	for i, op := range ops {
		if errs[i] != nil {
			errs[i] = errors.Join(errs[i], k.undoHalfSwitch(effect.ForTask(ctx, string(op.ID)), asState(op.From), asState(op.To)))
		}
	}
	// The old paths are released only once the new ones are durable.
	formerErrs := k.write(ctx, ops, func(i int) []file {
		return slices.DeleteFunc(slices.Clone(asState(ops[i].To).Former), func(f file) bool {
			return errs[i] != nil || k.takenOver(f, asState(ops[i].From))
		})
	})
	for i := range errs {
		errs[i] = cmp.Or(errs[i], formerErrs[i])
	}
	return errs
}

// write puts files of each operation in place as one batch.
func (k *Kind) write(ctx context.Context, ops []tasks.Op, filesOf func(index int) []file) []error {
	var writes []rootfs.Write
	var owners []int
	for i, op := range ops {
		for _, f := range filesOf(i) {
			writes, owners = append(writes, rootfs.Write{Path: f.Path, To: f.Entry, Group: string(op.ID)}), append(owners, i)
		}
	}
	errs := make([]error, len(ops))
	for i, err := range k.fs.Apply(ctx, writes) {
		errs[owners[i]] = cmp.Or(errs[owners[i]], err)
	}
	return errs
}

// takenOver reports whether another task has written a path that this one is giving up.
func (k *Kind) takenOver(former file, from *state) bool {
	recorded, _ := from.at(former.Path)
	now, err := k.fs.Observe(former.Path)
	return err == nil && now.Exists() && now.Digest != recorded.Digest && now.Digest != former.Digest
}

// undoHalfSwitch restores the old pair if only one of its two files was replaced.
// A failed repair is never undone, so nothing else would do that.
func (k *Kind) undoHalfSwitch(ctx context.Context, from, to *state) error {
	if !from.paired() || from.KeyFacts.ID == to.KeyFacts.ID {
		return nil
	}
	var switched []rootfs.Write
	for _, f := range from.pair() {
		now, err := k.fs.Observe(f.Path)
		if err != nil {
			return err
		}
		if now.Digest != f.Digest {
			switched = append(switched, rootfs.Write{Path: f.Path, To: f.Entry})
		}
	}
	if len(switched) != 1 {
		return nil
	}
	return k.fs.Apply(ctx, switched)[0]
}
