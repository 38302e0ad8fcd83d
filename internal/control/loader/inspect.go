package loader

import (
	"context"

	"nodectl/internal/config/spec"
	"nodectl/state"
)

// Validate returns every problem of the spec, or else how many tasks it declares.
func (l *Loader) Validate(ctx context.Context) (count int, warnings []string, err error) {
	in, documents, err := l.readForInspection(ctx)
	if err != nil {
		return 0, nil, err
	}
	loaded, err := l.compile(ctx, "", in, documents)
	if err != nil {
		return 0, l.env.Diagnostics.TakeWarnings(), err
	}
	for i := range loaded.Goal {
		if task := &loaded.Goal[i]; !task.Implicit && task.PartOf == "" {
			count++
		}
	}
	return count, append(loaded.Warnings, permissionWarnings(in.Sources, documents, loaded.locals)...), nil
}

// Expanded returns the spec with its models expanded.
func (l *Loader) Expanded(ctx context.Context) (s *spec.Merged, warnings []string, err error) {
	in, documents, err := l.readForInspection(ctx)
	if err != nil {
		return nil, l.env.Diagnostics.TakeWarnings(), err
	}
	parsed, err := l.parse(ctx, in, documents)
	if err != nil {
		return nil, l.env.Diagnostics.TakeWarnings(), err
	}
	return parsed.spec, l.env.Diagnostics.TakeWarnings(), nil
}

// readForInspection opens the journal only if it has to, so that any user can inspect a spec named with -f.
func (l *Loader) readForInspection(ctx context.Context) (*Inputs, []spec.Input, error) {
	if len(l.env.Sources) > 0 {
		return l.read(ctx, state.NewFold())
	}
	fold, err := l.env.Reader.Fold()
	if err != nil {
		return nil, nil, err
	}
	return l.read(ctx, fold)
}
