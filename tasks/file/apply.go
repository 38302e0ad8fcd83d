package file

import (
	"context"
	"errors"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	writes, writing := make([]rootfs.Write, 0, len(ops)), make([]int, 0, len(ops))
	for i, op := range ops {
		if errs[i] = k.emptyFolder(ctx, op.ID.Name(), stateOf(op.From).Tree); errs[i] == nil {
			writes, writing = append(writes, writeOf(op)), append(writing, i)
		}
	}
	for n, err := range k.fs.Apply(ctx, writes) {
		errs[writing[n]] = err
	}
	for i, op := range ops {
		to := stateOf(op.To)
		if errs[i] == nil && to.Type == rootfs.Directory {
			errs[i] = k.fillFolder(ctx, op.ID.Name(), to.Tree)
		}
		// A service may have written in a folder that its failed run created. Its data stays.
		if op.Want == nil && !to.Exists() && errors.Is(errs[i], rootfs.ErrNotEmpty) {
			k.host.Log.Warn().Str("task", string(op.ID)).Msg("the folder holds others' files, and is left in place")
			errs[i] = nil
		}
	}
	return errs
}

func writeOf(op tasks.Op) rootfs.Write {
	to := stateOf(op.To)
	// Only the planned side says how to write, and an undo swaps the sides.
	inPlace := to.InPlace || stateOf(op.From).InPlace
	return rootfs.Write{Path: op.ID.Name(), To: to.Entry, InPlace: inPlace}
}
