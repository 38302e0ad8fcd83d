package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	byPath, byPlace := batch{writes: make([]rootfs.Write, 0, len(ops))}, batch{}
	for i, op := range ops {
		for _, from := range stateOf(op.From).withElsewhere() {
			errs[i] = cmp.Or(errs[i], k.emptyFolder(ctx, op.ID, from))
		}
		for _, to := range stateOf(op.To).withElsewhere() {
			switch {
			case errs[i] != nil:
			case to.Exact:
				byPlace.add(i, writeOf(op, to))
			default:
				byPath.add(i, writeOf(op, to))
			}
		}
	}
	byPlace.run(ctx, k.fs.Restore, errs)
	byPath.run(ctx, k.fs.Apply, errs)
	for i, op := range ops {
		for _, to := range stateOf(op.To).withElsewhere() {
			if errs[i] == nil {
				errs[i] = k.fillFolder(ctx, op.ID, to)
			}
		}
		switch {
		case errors.Is(errs[i], rootfs.ErrUnexpected):
			errs[i] = fmt.Errorf("%w: %w", tasks.ErrStale, errs[i])
		case op.Want == nil && !stateOf(op.To).Exists() && errors.Is(errs[i], rootfs.ErrNotEmpty):
			// A service may have written in the folder since the plan. Its data stays.
			k.host.Log.Warn().Str("task", op.ID.String()).Msg("the folder holds others' files, and is left in place")
			errs[i] = nil
		}
	}
	return errs
}

// batch is some writes, and the operations that they are for.
type batch struct {
	writes []rootfs.Write
	ops    []int
}

func (b *batch) add(op int, write rootfs.Write) {
	b.writes, b.ops = append(b.writes, write), append(b.ops, op)
}

func (b *batch) run(ctx context.Context, write func(context.Context, []rootfs.Write) []error, errs []error) {
	if len(b.writes) == 0 {
		return
	}
	for n, err := range write(ctx, b.writes) {
		errs[b.ops[n]] = cmp.Or(errs[b.ops[n]], err)
	}
}

// writeOf returns the write of one of an operation's states.
func writeOf(op tasks.Op, to *state) rootfs.Write {
	// Only the planned side says how to write, and an undo swaps the sides.
	from, path := stateOf(op.From), op.ID.Name()
	write := rootfs.Write{Path: path, To: to.Entry, InPlace: to.InPlace || from.InPlace, Task: string(op.ID)}
	switch want := desiredOf(op.Want); {
	case to.Exact:
		write.At = fullPlace(to.Place, path)
	case want != nil:
		// The recorded states would be false of any other place.
		write.Expect = rootfs.Expectation{Place: fullPlace(to.Place, path)}
		// A folder takes the place of a file that has appeared only if a new plan allows that.
		write.Expect.Absent = !from.Exists() && (want.Unless == path || to.Type == rootfs.Directory)
	}
	return write
}
