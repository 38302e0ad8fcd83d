package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"nodectl/internal/control/env"
	"nodectl/internal/control/rollback"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/sniff"
	"nodectl/internal/output/report"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/state"
	"nodectl/tasks"
)

// ShowOptions say which of a path's contents to show.
type ShowOptions struct {
	Run  int
	Path string
	// Before asks for what the run replaced, and Nth, counted from 1, for which if it replaced several.
	Before      bool
	Nth         int
	ShowSecrets bool
}

// Show writes the bytes that a run left at a path, or those that it replaced there.
// It returns how many different contents the run replaced.
func Show(ctx context.Context, e *env.Env, options ShowOptions, out io.Writer) (replaced int, err error) {
	v, err := newVersions(ctx, e, options)
	if err != nil {
		return 0, err
	}
	text, err := v.pick(options)
	if err != nil {
		return 0, err
	}
	name := fmt.Sprintf("%s of run %d", bytename.Display(options.Path), options.Run)
	// The first pass checks the digest, so that damaged bytes are not printed as if they were sound.
	secret, err := holdsKey(ctx, e.Reader.Content(), text.Digest)
	if errors.Is(err, content.ErrMissing) {
		return 0, fmt.Errorf("cannot show %s: retention has dropped it; raise settings.keepSpecs to keep more", name)
	} else if err != nil {
		return 0, fmt.Errorf("cannot show %s: %w", name, err)
	}
	if secret = secret || text.Secrecy == tasks.Secret; secret && text.Secrecy != tasks.Public && !options.ShowSecrets {
		return 0, fmt.Errorf("%s is secret: give --show-secrets to print it", name)
	}
	stored, err := e.Reader.Content().Open(ctx, text.Digest)
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	_, err = content.Copy(out, content.Cancellable(ctx, stored))
	return len(v.replaced), err
}

func holdsKey(ctx context.Context, store *content.Store, digest content.Digest) (bool, error) {
	stored, err := store.Open(ctx, digest)
	if err != nil {
		return false, err
	}
	defer stored.Close()
	head, err := io.ReadAll(io.LimitReader(stored, sniff.Head))
	if err == nil {
		_, err = content.Copy(io.Discard, content.Cancellable(ctx, stored))
	}
	return sniff.PrivateKey(head), err
}

// versions are the contents that one path had during one run. A Text with no digest stands for anything but a stored file.
type versions struct {
	builder  report.Builder
	replaced []tasks.Text
	left     tasks.Text
}

func newVersions(ctx context.Context, e *env.Env, options ShowOptions) (*versions, error) {
	builder, err := historyBuilder(e, report.WithDiffs)
	if err != nil {
		return nil, err
	}
	if options.Run == 0 {
		return nil, errors.New("run 0 is the time before nodectl: give the first run that changed the path, and --before")
	}
	run, err := e.Reader.Run(options.Run)
	if err != nil {
		return nil, err
	}
	v, id := &versions{builder: builder}, string(tasks.NewID(e.Executor.Kinds.Restorer().Name(), options.Path))
	// A path that cannot be resolved today may still be in the log under its own name.
	today := e.Parts.FS.ObserveAll(ctx, []rootfs.Query{{Path: options.Path, Shallow: true, Locate: true}})[0].Place
	wrote := v.addUnlogged(run, id)
	for _, write := range run.Effects() {
		if write.Path() == options.Path || write.Place == effect.NewPlace("", options.Path) || write.Place == today {
			wrote = true
			v.add(builder.TextsOf(&run.Steps[write.Step], &write))
		}
	}
	if wrote || options.Before {
		return v, nil
	}
	seq, err := rollback.EndOfRun(e.Reader, options.Run)
	if err != nil {
		return nil, err
	}
	fold, err := e.Reader.At(seq)
	if err != nil {
		return nil, err
	}
	record, err := fold.Record(id)
	if len(record.Tenures) > 0 {
		v.left = builder.ContentOf(id, record.Last)
	}
	return v, err
}

// addUnlogged adds the steps of a task that format 1 recorded, and reports whether there were any.
func (v *versions) addUnlogged(run *state.Run, task string) (found bool) {
	for i := range run.Steps {
		step := &run.Steps[i]
		if !step.Unlogged || step.Task != task || step.Outcome != nil && step.Outcome.Untouched {
			continue
		}
		before, after := v.builder.ContentOf(task, step.Before), v.builder.ContentOf(task, step.After)
		v.add(before, after)
		for _, evidence := range run.Evidence {
			if evidence.Task == task {
				v.add(v.builder.ContentOf(task, evidence.Seen), after)
			}
		}
		if found = true; !step.Stands() {
			v.add(after, before)
		}
	}
	return found
}

func (v *versions) add(before, after tasks.Text) {
	known := slices.ContainsFunc(v.replaced, func(t tasks.Text) bool { return t.Digest == before.Digest })
	if before.Digest != "" && !known {
		v.replaced = append(v.replaced, before)
	}
	v.left = after
}

func (v *versions) pick(options ShowOptions) (tasks.Text, error) {
	path, nth := bytename.Display(options.Path), cmp.Or(options.Nth, 1)
	switch {
	case !options.Before && v.left.Digest == "":
		return v.left, fmt.Errorf("run %d left no file of nodectl's at %s; see `nodectl history %[1]d`, or try --before", options.Run, path)
	case !options.Before:
		return v.left, nil
	case len(v.replaced) == 0:
		return tasks.Text{}, fmt.Errorf("run %d replaced no file's content at %s; `nodectl history --task file:%[2]s` lists the runs that changed it", options.Run, path)
	case nth > len(v.replaced):
		return tasks.Text{}, fmt.Errorf("--nth is at most %d for %s in run %d", len(v.replaced), path, options.Run)
	}
	return v.replaced[nth-1], nil
}
