package engine

import (
	"cmp"
	"context"

	"nodectl/internal/storage/content"
	"nodectl/state"
)

// Collect applies retention. A keep of 0 means what the spec in force says.
// With compact it does all that it can now, however little has aged.
func (e *Engine) Collect(ctx context.Context, journal *state.Journal, keep int, compact bool) (state.Collected, error) {
	inForce, err := e.storedInputs(ctx, journal.Now().InForce.Spec)
	if err != nil && keep == 0 {
		return state.Collected{}, err
	}
	return journal.Collect(ctx, state.Retention{KeepSpecs: cmp.Or(keep, inForce.Settings.KeepSpecs), Compact: compact, Needs: e.Needs(ctx)})
}

// Needs tells the journal, to which a resolved spec is opaque, what content one names.
func (e *Engine) Needs(ctx context.Context) state.Needs {
	return func(resolved content.Digest) ([]content.Digest, error) {
		set, err := e.executor.Stored(ctx, e.reader, state.Spec{Tasks: resolved})
		if err != nil {
			return nil, err
		}
		return set.Content(), nil
	}
}
