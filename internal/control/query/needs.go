package query

import (
	"context"

	"nodectl/internal/control/env"
	"nodectl/internal/storage/content"
	"nodectl/state"
)

// Needs tells the journal which content a stored spec refers to. The journal cannot decode specs itself.
func Needs(ctx context.Context, e *env.Env) state.Needs {
	return func(stored content.Digest) ([]content.Digest, error) {
		set, err := e.Executor.Stored(ctx, e.Reader, state.Spec{Tasks: stored})
		if err != nil {
			return nil, err
		}
		return set.Content(), nil
	}
}
