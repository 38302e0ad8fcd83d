package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/command"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
	"nodectl/tasks"
)

// Vet shows validate the file with all its edits made.
func (k *kind) Vet(ctx context.Context, op tasks.Op) error {
	want, to := desiredOf(op.Want), stateOf(op.To)
	edited := to.fileAt(want.Path)
	if len(want.Validate) == 0 || k.host.Offline || edited == nil || !edited.Exists() {
		return nil
	}
	return k.fs.WithStaged(ctx, rootfs.Write{Path: want.Path, To: edited.Entry, Task: string(op.ID)}, func(staged string) error {
		args := make([]string, len(want.Validate))
		for i, arg := range want.Validate {
			args[i] = strings.ReplaceAll(arg, "{}", staged)
		}
		err := command.Run(ctx, command.DefaultTimeout, args)
		if failure, ok := errors.AsType[*tasks.OutputError](err); ok && failure.Output != "" && to.Secrecy == tasks.Secret {
			failure.Output = "(the output is withheld because the file is secret; `secret: false` shows it)"
		}
		if err != nil {
			return fmt.Errorf("validate did not accept the edited file: %w", err)
		}
		return nil
	})
}

// Apply writes each file once.
func (k *kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs, written := make([]error, len(ops)), map[string]error{}
	for i, op := range ops {
		for _, f := range stateOf(op.To).Files {
			if _, done := written[f.Path]; !done {
				others := func(op tasks.Op) bool { return stateOf(op.To).fileAt(f.Path) == nil }
				written[f.Path] = k.write(ctx, f.Path, slices.DeleteFunc(slices.Clone(ops), others))
			}
			errs[i] = cmp.Or(errs[i], written[f.Path])
		}
	}
	return errs
}

// write starts over if somebody else writes the file between its reading and its writing.
func (k *kind) write(ctx context.Context, path string, ops []tasks.Op) (err error) {
	const tries = 3
	for range tries {
		if err = k.writeOnce(ctx, path, ops); !errors.Is(err, rootfs.ErrUnexpected) {
			break
		}
	}
	return err
}

func (k *kind) writeOnce(ctx context.Context, path string, ops []tasks.Op) error {
	d, err := k.readDraft(ctx, path)
	if err != nil {
		return err
	}
	result, err := d.resultOf(ctx, ops)
	if err != nil {
		return err
	}
	return k.fs.Apply(ctx, []rootfs.Write{{
		Path: path, To: result.Entry, InPlace: d.found.InPlace, Shared: true, Task: string(ops[0].ID),
		Expect: rootfs.Expectation{Absent: !d.found.Exists(), Digest: d.found.Digest},
	}})[0]
}

// resultOf returns the planned file if the present one is what the plan saw, and otherwise edits the present one.
func (d *draft) resultOf(ctx context.Context, ops []tasks.Op) (file, error) {
	path := d.found.Path
	planned := *stateOf(ops[0].To).fileAt(path)
	if !slices.ContainsFunc(ops, func(op tasks.Op) bool {
		return stateOf(op.From).fileAt(path).Digest != d.found.Digest || stateOf(op.To).fileAt(path).Digest != planned.Digest
	}) {
		if planned.Exists() && d.found.Exists() {
			// A mode or an owner is never the edit's.
			planned.Mode, planned.UID, planned.GID = d.found.Mode, d.found.UID, d.found.GID
		}
		return planned, nil
	}
	if ops[0].Want != nil {
		// Another text has to be planned and validated anew.
		if slices.ContainsFunc(ops, func(op tasks.Op) bool { return !d.holds(ctx, stateOf(op.To).Parts) }) {
			return file{}, fmt.Errorf("%w: %s has changed", tasks.ErrStale, path)
		}
		return d.found, nil
	}
	original, err := d.read(ctx, planned.Digest)
	for _, op := range slices.Backward(ops) {
		backward := slices.Clone(stateOf(op.To).Parts)
		slices.Reverse(backward)
		if err == nil && d.found.Exists() {
			err = d.setAll(ctx, backward, stateOf(op.From).Parts, textedit.Hints{GivingBack: true, Original: original})
		}
	}
	return d.result(planned.Mode), err
}
