package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"nodectl/internal/control/ownunits"
	"nodectl/internal/output/report"
	"nodectl/state"
)

func (e *Engine) units() *ownunits.Units {
	return ownunits.New(e.parts.Host, e.parts.Systemd, e.options.StateDir)
}

// revertDueTrial backs up the trial's own unit, which may have been stopped. It returns nil if none is due.
func (s *session) revertDueTrial(ctx context.Context) *report.Report {
	trial := s.fold.Trial
	if trial == nil || s.options.Now().Before(trial.Deadline) && !ownunits.BootedSinceTrial() {
		return nil
	}
	return s.revertTrial(ctx)
}

func (s *session) revertTrial(ctx context.Context) *report.Report {
	trial := *s.fold.Trial
	var undo error
	if s.fold.Open != nil && s.fold.Open.Number == trial.Run {
		undo = errors.New("it was interrupted, and its trial ended")
	}
	if r := s.recoverOpen(ctx, undo); r != nil && (s.fold.Open != nil || s.fold.Trial == nil) {
		return r
	}
	earlier, err := s.reader.At(trial.Before)
	if err != nil {
		return s.refused(err)
	}
	if earlier.Stray != nil {
		// The trial was to mend a failure that was left in place, and no spec describes that.
		trial.Before = earlier.Stray.Before
	}
	request, err := s.backTo(trial.Before)
	if err != nil {
		return s.refused(err)
	}
	request.Persevere, request.Actor = true, s.options.Actor
	request.Command, request.Message = "rollback", fmt.Sprintf("the trial of run %d was not confirmed", trial.Run)
	outcome, err := s.executor.Apply(ctx, s.journal, request)
	r := s.reportOn(ctx, outcome, err)
	s.earlier = append(s.earlier, r)
	return r
}

// AwaitTrial sleeps until a trial's deadline, or not at all after a boot, and
// then reverts it unless it has been confirmed.
func (e *Engine) AwaitTrial(ctx context.Context, deadline time.Time) *report.Report {
	if !ownunits.BootedSinceTrial() {
		select {
		case <-ctx.Done():
			return e.blank()
		case <-time.After(deadline.Sub(e.options.Now())):
		}
	}
	return e.run(ctx, func(s *session) *report.Report {
		if s.fold.Trial == nil {
			return s.blank()
		}
		return s.revertTrial(ctx)
	})
}

// Confirm keeps the run that is on trial, and returns its number.
func (e *Engine) Confirm(ctx context.Context) (run int, err error) {
	err = e.note(ctx, func(fold *state.Fold) (state.Note, error) {
		switch {
		case fold.Trial == nil:
			return state.Note{}, errors.New("there is no trial to confirm: `nodectl history` shows whether it was reverted")
		case fold.Open != nil && fold.Open.Mode != state.Repair:
			return state.Note{}, fmt.Errorf("cannot confirm while run %d is unfinished: run `nodectl resume` first", fold.Open.Number)
		}
		run = fold.Trial.Run
		return state.Note{Confirm: true}, nil
	})
	return run, err
}

func errOnTrial(trial *state.Trial) error {
	return fmt.Errorf("run %d is on trial until %s, and no new spec starts before then: run `nodectl confirm` or `nodectl rollback` first",
		trial.Run, clock(trial.Deadline))
}
