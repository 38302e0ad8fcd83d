package loader

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/state"
)

// Validate returns every problem of the spec, or else how many tasks it declares.
func (l *Loader) Validate(ctx context.Context) (count int, warnings []string, err error) {
	in, documents, err := l.readForInspection(ctx)
	if err != nil {
		return 0, nil, err
	}
	loaded, err := l.compile(ctx, "", in, documents, state.NewFold())
	if err != nil {
		return 0, l.takeWarnings(), l.explained(err)
	}
	for i := range loaded.Goal {
		if task := &loaded.Goal[i]; !task.Implicit && task.PartOf == "" {
			count++
		}
	}
	return count, slices.Concat(loaded.Warnings, l.warnings, permissionWarnings(in, documents, loaded.locals)), nil
}

// Written returns the spec as its documents have it.
func (l *Loader) Written(ctx context.Context) (s *spec.Merged, warnings []string, err error) {
	in, documents, err := l.readForInspection(ctx)
	if err != nil {
		return nil, l.takeWarnings(), err
	}
	parsed, err := l.parse(ctx, in, documents)
	if warnings = slices.Concat(l.warnings, l.takeWarnings()); err != nil {
		return nil, warnings, l.explained(err)
	}
	return parsed.spec, warnings, nil
}

// Expanded returns the spec with its models expanded.
func (l *Loader) Expanded(ctx context.Context) (s *spec.Merged, warnings []string, err error) {
	if s, warnings, err = l.Written(ctx); err == nil {
		err = l.explained(l.env.Parts.Expand(ctx, s))
	}
	return s, append(warnings, l.takeWarnings()...), err
}

// ForOtherHost reads a source as it would be on a host that only the flags describe.
// With likeThis, the facts that they leave out are this machine's. folder is what the spec's relative paths start from.
func ForOtherHost(ctx context.Context, e *env.Env, source string, likeThis bool) (s *spec.Merged, folder string, warnings []string, err error) {
	e.Sources = []string{source}
	l := &Loader{env: e, withoutNode: !likeThis}
	if s, warnings, err = l.Written(ctx); err != nil || l.bundle == nil {
		folder, _ = filepath.Abs(source) // The source has been read by that path.
		if info, statErr := os.Stat(folder); statErr == nil && !info.IsDir() {
			folder = filepath.Dir(folder)
		}
		return s, folder, warnings, err
	}
	return s, filepath.Dir(filepath.Join(l.bundle.folder, l.bundle.Documents[0])), warnings, nil
}

// readForInspection opens the journal only if it has to, so that any user can inspect a spec named with -f.
func (l *Loader) readForInspection(ctx context.Context) (in *Inputs, documents []document, err error) {
	fold := state.NewFold()
	if len(l.env.Sources) == 0 {
		if fold, err = l.env.Reader.Fold(); err != nil {
			return nil, nil, err
		}
	}
	if in, documents, err = l.read(ctx, fold, false); err != nil {
		return nil, nil, err
	}
	return in, documents, readUnread(documents, nil)
}
