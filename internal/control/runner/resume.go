package runner

import (
	"context"
	"errors"

	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/state"
)

// Resume finishes an interrupted run from the journal alone.
func (r *Runner) Resume(ctx context.Context) *outcome.Outcome {
	return r.run(ctx, func(s *session) *outcome.Outcome {
		if o := s.revertDueTrial(ctx); o != nil {
			return o
		}
		if o := s.finishOpenRun(ctx, nil); o != nil {
			return o
		}
		return r.env.NothingToDo()
	})
}

// finishOpenRun finishes an interrupted run or, given a reason, undoes it. It returns
// nil if there is none. The run stays open if it is interrupted again.
func (s *session) finishOpenRun(ctx context.Context, undo error) *outcome.Outcome {
	if s.fold.Open == nil {
		return nil
	}
	if s.loaded == nil {
		// If the cluster cannot be found out, the cluster work fails and reports that.
		_ = loader.UseClusterOf(ctx, s.env, s.fold.Open.Spec)
	}
	s.awaitStartup(ctx)
	s.executed, s.checked = true, true
	result, err := s.executor().Resume(ctx, s.journal, s.env.Actor, undo)
	o := s.outcomeOf(ctx, result, err)
	o.Harmless = o.Harmless && s.fold.Open == nil
	s.earlier = append(s.earlier, o)
	return o
}

// makeWayForSpec deals with an interrupted run before today's spec starts. It returns an outcome
// if the command has nothing more to do: that run was for this very spec, or it is still open.
func (s *session) makeWayForSpec(ctx context.Context) *outcome.Outcome {
	open := s.fold.Open
	if open == nil {
		return nil
	}
	changesSpec := open.FromSources && open.Mode == state.Change
	// Sources that cannot be read are no reason to undo a run.
	stillWanted := s.loaded == nil || open.Spec.Same(s.loaded.Spec)
	var undo error
	if changesSpec && !stillWanted {
		undo = errors.New("it was interrupted, and its spec is no longer today's")
	}
	o := s.finishOpenRun(ctx, undo)
	if s.fold.Open != nil || changesSpec && stillWanted {
		return o
	}
	return nil
}
