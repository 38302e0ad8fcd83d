package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"nodectl/executor"
	"nodectl/internal/control/fleet"
	"nodectl/internal/output/report"
	"nodectl/state"
	"nodectl/tasks"
)

// session is a command that may change the node, under the run lock.
type session struct {
	*Engine
	journal *state.Journal
	fold    *state.Fold
	// loaded is the spec, if the command read one.
	loaded *loaded
	// earlier are the runs made on the way, such as a recovery.
	earlier []*report.Report
	// turn is what is owed to the fleet, and refusal why that turned today's spec away.
	turn    *turn
	refusal *fleet.RefusalError
}

// run takes the lock, and after the command does the housekeeping that every run needs.
func (e *Engine) run(ctx context.Context, command func(*session) *report.Report) *report.Report {
	var r *report.Report
	err := e.Locked(ctx, func(journal *state.Journal) error {
		s := &session{Engine: e, journal: journal, fold: journal.Now()}
		s.rejoinTurn(ctx)
		defer func() { s.turn.letLapse() }()
		r = command(s)
		r.Earlier = slices.DeleteFunc(s.earlier, func(other *report.Report) bool { return other == r })
		if s.loaded != nil {
			r.Warn("", s.loaded.warnings...)
		}
		r.Warn("", e.parts.Host.Diagnostics.TakeWarnings()...)
		s.tidyUp(ctx, r)
		return nil
	})
	if r == nil {
		return e.refused(err)
	}
	return r
}

// execute hands a request to the executor.
func (s *session) execute(ctx context.Context, request executor.Request) *report.Report {
	request.Actor = s.options.Actor
	outcome, err := s.executor.Apply(ctx, s.journal, request)
	return s.reportOn(ctx, outcome, err)
}

func (s *session) reportOn(ctx context.Context, outcome *executor.Report, err error) *report.Report {
	if outcome == nil {
		return s.refused(err)
	}
	r := s.builder(report.Brief).OfOutcome(ctx, s.blank(), outcome)
	if err != nil {
		r.Result = report.Interrupted
		r.Fail(report.Error{Message: err.Error()})
		return r
	}
	for _, streak := range s.fold.Failing {
		if slices.Contains(outcome.Waiting, streak.Of) {
			r.Fail(report.Error{Task: streak.Of, Message: fmt.Sprintf("%s (%s)", streak.Message, retryText(&streak))})
		}
	}
	r.Note = s.nextStep(r)
	return r
}

// nextStep names the command that a result calls for.
func (s *session) nextStep(r *report.Report) string {
	switch {
	case r.Result == report.RolledBack && s.turn != nil && s.inFleet() && r.Spec != nil && r.Spec.Identity == s.turn.Identity:
		return "The spec is held for the whole fleet until it changes or you run `nodectl fleet retry`."
	case r.Result == report.RolledBack && r.Spec != nil && s.fold.HoldOn(r.Spec.Identity) != nil:
		return "The spec is held: the timer leaves it alone until it changes or you run `nodectl apply`."
	case r.Result == report.Partial:
		return "The timer retries cluster work; `nodectl apply` retries it now."
	case r.Result == report.Failed && s.fold.Stray != nil && s.paused() != nil:
		return "The node matches neither spec, and the timer is paused. `nodectl rollback` goes back, `nodectl apply` tries again; then run `nodectl unpause`."
	case r.Result == report.Failed && s.fold.Stray != nil:
		return "The node matches neither spec. Fix the cause above, then run `nodectl rollback` to go back or `nodectl apply` to try again."
	case r.Result == report.Failed && !r.Harmless:
		return "A repair is not undone. Fix the cause above, then run `nodectl apply`; the timer retries too."
	case r.Result == report.Applied && s.fold.Trial != nil && s.fold.Trial.Run == *r.Run:
		return fmt.Sprintf("This is a trial: it is reverted at %s, or at the next boot, unless you run `nodectl confirm`.", clock(s.fold.Trial.Deadline))
	}
	return ""
}

var errSuperseded = errors.New("it was interrupted, and its spec is no longer today's")

// recoverOpen finishes an interrupted run or, given a reason, undoes it. It
// returns nil if there is none. The journal may still be open afterwards.
func (s *session) recoverOpen(ctx context.Context, undo error) *report.Report {
	if s.fold.Open == nil {
		return nil
	}
	// The cluster's part needs to know which cluster. Without that it fails, and says so.
	if in, err := s.storedInputs(ctx, s.fold.Open.Spec); err == nil && s.loaded == nil {
		s.useCluster(in)
	}
	outcome, err := s.executor.Resume(ctx, s.journal, s.options.Actor, undo)
	r := s.reportOn(ctx, outcome, err)
	r.Harmless = r.Harmless && s.fold.Open == nil
	s.earlier = append(s.earlier, r)
	return r
}

// recoverFor is the recovery before a spec is applied. It returns a report if
// that is the command's answer: the open run was for this very spec, or is open still.
func (s *session) recoverFor(ctx context.Context, l *loaded) *report.Report {
	open := s.fold.Open
	if open == nil {
		return nil
	}
	changesSpec := open.FromSources && open.Mode == state.Change
	todays := l == nil || open.Spec.Same(l.spec)
	var undo error
	if changesSpec && !todays {
		undo = errSuperseded
	}
	if r := s.recoverOpen(ctx, undo); s.fold.Open != nil || changesSpec && todays {
		return r
	}
	return nil
}

// Resume finishes an interrupted run from the journal alone.
func (e *Engine) Resume(ctx context.Context) *report.Report {
	return e.run(ctx, func(s *session) *report.Report {
		if r := s.revertDueTrial(ctx); r != nil {
			return r
		}
		if r := s.recoverOpen(ctx, nil); r != nil {
			return r
		}
		return s.blank()
	})
}

// inForce returns the goal for a run of the spec in force: nil, unless some of it was forgotten.
func (e *Engine) inForce(ctx context.Context, fold *state.Fold) (tasks.Set, error) {
	if len(fold.Forgotten) == 0 {
		return nil, nil
	}
	set, err := e.executor.Stored(ctx, e.reader, fold.InForce.Spec)
	return slices.DeleteFunc(set, func(task tasks.Task) bool {
		return slices.Contains(fold.Forgotten, string(task.ID)) && !fold.Owns(string(task.ID))
	}), err
}
