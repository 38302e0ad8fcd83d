package engine

import (
	"context"
	"errors"
	"fmt"

	"nodectl/executor"
	"nodectl/internal/output/report"
	"nodectl/state"
)

// RollbackOptions are the flags of rollback.
type RollbackOptions struct {
	// To is a run's number, or nil for the spec before the present one.
	To      *int
	DryRun  bool
	Cluster bool
}

// Rollback returns to an earlier spec, from the store alone.
func (e *Engine) Rollback(ctx context.Context, options RollbackOptions) *report.Report {
	if options.DryRun {
		fold, err := e.reader.Fold()
		if err != nil {
			return e.refused(err)
		}
		request, err := e.rollbackRequest(ctx, fold, options)
		if err != nil {
			return e.refused(err)
		}
		return e.preview(ctx, fold, request)
	}
	return e.run(ctx, func(s *session) *report.Report {
		unfinished := unfinishedChange(s.fold)
		var undo error
		if unfinished {
			undo = errors.New("it was interrupted, and then rolled back")
		}
		r := s.recoverOpen(ctx, undo)
		if s.fold.Open != nil {
			return r
		}
		if unfinished && options.To == nil && s.fold.Stray == nil {
			// Taking that change back was the rollback: one more would go a spec too far.
			done := s.blank()
			done.Result, done.Note = report.Applied, "The interrupted run was undone, and the spec before it is in force."
			return done
		}
		request, err := e.rollbackRequest(ctx, s.fold, options)
		if err != nil {
			return e.refused(err)
		}
		return s.execute(ctx, request)
	})
}

// unfinishedChange reports whether an interrupted run was on its way to a new spec.
func unfinishedChange(fold *state.Fold) bool {
	open := fold.Open
	return open != nil && open.FromSources && open.Mode == state.Change && !open.Committed
}

func (e *Engine) rollbackRequest(ctx context.Context, fold *state.Fold, options RollbackOptions) (executor.Request, error) {
	seq, err := e.rollbackTarget(fold, options.To)
	if err != nil {
		return executor.Request{}, err
	}
	request, err := e.backTo(seq)
	if request.Cluster = options.Cluster; err == nil && options.Cluster {
		var in *inputs
		in, err = e.storedInputs(ctx, fold.Applied)
		e.useCluster(in)
	}
	return request, err
}

// rollbackTarget returns the last event of the time to go back to.
func (e *Engine) rollbackTarget(fold *state.Fold, to *int) (uint64, error) {
	switch {
	case to != nil:
		return e.endOf(*to)
	case fold.Stray != nil:
		return fold.Stray.Before, nil
	case unfinishedChange(fold):
		return fold.Open.First - 1, nil
	case fold.InForce.Identity == "":
		return 0, errors.New("there is nothing to roll back: no spec is in force")
	}
	return fold.InForce.Before, nil
}

// endOf returns the last event of a run. Run 0 is the time before nodectl.
func (e *Engine) endOf(number int) (uint64, error) {
	if number == 0 {
		return 0, nil
	}
	run, err := e.reader.Run(number)
	if err != nil {
		return 0, err
	}
	if run.Result == "" {
		return 0, fmt.Errorf("run %d has not ended: wait for it, or run `nodectl resume`", number)
	}
	return run.Last, nil
}

func (e *Engine) backTo(seq uint64) (executor.Request, error) {
	if retained, err := e.reader.Retained(seq); err != nil {
		return executor.Request{}, err
	} else if !retained {
		return executor.Request{}, errors.New("cannot go back there: retention has dropped its content; choose a later run, or --to 0, and raise settings.keepSpecs to keep more")
	}
	earlier, err := e.reader.At(seq)
	if err != nil {
		return executor.Request{}, err
	}
	if stray := earlier.Stray; stray != nil {
		return executor.Request{}, fmt.Errorf("cannot go back there: run %d had left the node between two specs; choose another run from `nodectl history`", stray.Run)
	}
	return executor.Request{Began: state.Began{
		Mode: state.Rollback, Spec: earlier.InForce.Spec, Back: &state.Position{Seq: seq, InForce: earlier.InForce},
	}}, nil
}
