package runner

import (
	"context"
	"errors"

	"nodectl/internal/control/outcome"
	"nodectl/internal/control/rollback"
)

// Rollback returns to an earlier spec, from the store alone.
func (r *Runner) Rollback(ctx context.Context, options rollback.Options) *outcome.Outcome {
	return r.run(ctx, func(s *session) *outcome.Outcome {
		unfinished := rollback.HasUnfinishedChange(s.fold)
		var undo error
		if unfinished {
			undo = errors.New("it was interrupted, and then rolled back")
		}
		if o := s.finishOpenRun(ctx, undo); s.fold.Open != nil {
			return o
		}
		if unfinished && options.To == nil && s.fold.Stray == nil {
			// Undoing that change was the rollback. Another one would go back a spec too far.
			o := r.env.NothingToDo()
			o.Result, o.Note = outcome.Applied, "The interrupted run was undone, and the spec before it is in force."
			return o
		}
		request, err := rollback.Request(ctx, r.env, s.fold, options)
		if err != nil {
			return r.env.Refused(err)
		}
		return s.execute(ctx, s.withDrainForWayBack(ctx, request))
	})
}
