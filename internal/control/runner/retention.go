package runner

import (
	"cmp"
	"context"
	"errors"

	"nodectl/internal/control/loader"
	"nodectl/internal/control/query"
	"nodectl/state"
)

// Collect applies retention now, and compacts the database. A keep of 0 means what the spec in force says.
func (r *Runner) Collect(ctx context.Context, keep int) (collected state.Collected, err error) {
	err = r.locked(ctx, func(s *session) (err error) {
		collected, err = s.collect(ctx, keep, true)
		return errors.Join(err, r.loader.DropParsed())
	})
	return collected, err
}

func (s *session) collect(ctx context.Context, keep int, compact bool) (state.Collected, error) {
	inForce, err := loader.StoredInputs(ctx, s.env.Reader, s.fold.InForce.Spec)
	if err != nil && keep == 0 {
		return state.Collected{}, err
	}
	retention := state.Retention{KeepSpecs: cmp.Or(keep, inForce.Settings.KeepSpecs), Compact: compact, Needs: query.Needs(ctx, s.env)}
	return s.journal.Collect(ctx, retention)
}
