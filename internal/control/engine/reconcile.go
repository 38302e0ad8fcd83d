package engine

import (
	"context"
	"fmt"
	"time"

	"nodectl/executor"
	"nodectl/internal/output/report"
	"nodectl/state"
	"nodectl/tasks"
)

// Reconcile is Apply for the timer. Whatever keeps it from today's spec, it
// still repairs the spec in force.
func (e *Engine) Reconcile(ctx context.Context, allowRelease bool) *report.Report {
	return e.run(ctx, func(s *session) *report.Report {
		if r := s.revertDueTrial(ctx); r != nil {
			return r
		}
		if pause := s.paused(); pause != nil {
			r := s.blank()
			r.Result, r.Note = report.Paused, "Paused "+report.PauseText(pause)
			return r
		}
		var unreadable error
		s.loaded, unreadable = s.load(ctx, s.fold)
		if r := s.recoverFor(ctx, s.loaded); r != nil {
			return r
		}
		if unreadable != nil {
			r := s.repairInForce(ctx)
			r.Refuse(unreadable)
			return r
		}
		return s.reconcile(ctx, allowRelease)
	})
}

func (s *session) reconcile(ctx context.Context, allowRelease bool) *report.Report {
	request := requestFor(s.fold, s.loaded)
	request.GuardRelease = !allowRelease && !s.loaded.inputs.Settings.AllowRelease
	request.Waiting = s.waiting()
	if request.Mode == state.Repair {
		return s.execute(ctx, request)
	}
	if r := s.heldBack(ctx); r != nil {
		return r
	}
	r, refusal := s.executeInTurn(ctx, request, false)
	if refusal != nil {
		return s.repairInstead(ctx, refusal.Result, refusal.Why)
	}
	if r.Harmless {
		// The new spec got nowhere. That must not cost the node its repairs.
		if repair := s.repairInForce(ctx); repair.Result != report.Unchanged {
			s.earlier = append(s.earlier, repair)
			r.Harmless = repair.Harmless || repair.Result == report.Applied
		}
	}
	return r
}

// heldBack repairs the spec in force if today's must not be started, and says why.
func (s *session) heldBack(ctx context.Context) *report.Report {
	identity := s.loaded.spec.Identity
	hold := s.fold.HoldOn(identity)
	// In a fleet a failure is for the fleet to hold, so that `fleet retry` reaches this node too.
	fleetDecides := hold != nil && hold.Undone && s.inFleet()
	if hold != nil && !fleetDecides {
		return s.repairInstead(ctx, report.Held, fmt.Sprintf(
			"The spec is held, because %s. Change it, or run `nodectl apply` to try it again.", hold.Reason))
	}
	if trial := s.fold.Trial; trial != nil {
		return s.repairInstead(ctx, report.Waiting, fmt.Sprintf("The new spec waits for the trial of run %d, which ends at %s.", trial.Run, clock(trial.Deadline)))
	}
	if streak := s.fold.Refused; streak != nil && streak.Of == identity && s.backingOff(streak) && !fleetDecides {
		r := s.repairInForce(ctx)
		r.Refuse(fmt.Errorf("%s (%s)", streak.Message, retryText(streak)))
		return r
	}
	return nil
}

func (s *session) repairInstead(ctx context.Context, result report.Result, why string) *report.Report {
	r := s.repairInForce(ctx)
	if r.Error == nil {
		r.Result, r.Note = result, why
	} else {
		r.Warn("", why)
	}
	return r
}

// repairInForce repairs drift and renews certificates from the store alone. It does no cluster work.
func (s *session) repairInForce(ctx context.Context) *report.Report {
	if s.fold.InForce.Identity == "" && s.fold.Stray == nil {
		return s.blank()
	}
	goal, err := s.inForce(ctx, s.fold)
	if err != nil {
		return s.refused(err)
	}
	return s.execute(ctx, executor.Request{Began: state.Began{Mode: state.Repair, Spec: s.fold.InForce.Spec}, Goal: goal, Waiting: s.waiting()})
}

func (s *session) paused() *state.Pause { return activePause(&s.fold.Head, s.options.Now()) }

func activePause(head *state.Head, now time.Time) *state.Pause {
	if pause := head.Pause; pause != nil && (pause.Until.IsZero() || now.Before(pause.Until)) {
		return pause
	}
	return nil
}

// waiting lists the failing tasks whose next try is not yet due.
func (s *session) waiting() []tasks.ID {
	var ids []tasks.ID
	for _, streak := range s.fold.Failing {
		if s.backingOff(&streak) {
			ids = append(ids, tasks.ID(streak.Of))
		}
	}
	return ids
}

// backingOff is false for a failure dated in the future: a clock that was set back must not stall retries.
func (s *session) backingOff(streak *state.Streak) bool {
	now := s.options.Now()
	return !now.Before(streak.Last) && now.Before(retryAt(streak))
}

// retryAt allows two failures for free, then waits from a minute, doubling, up to an hour.
func retryAt(streak *state.Streak) time.Time {
	const free = 2
	if streak.Count <= free {
		return streak.Last
	}
	return streak.Last.Add(min(time.Minute<<min(streak.Count-free-1, 6), time.Hour))
}

func retryText(streak *state.Streak) string {
	return fmt.Sprintf("failed %d times; the timer tries again after %s, and `nodectl apply` at once", streak.Count, clock(retryAt(streak)))
}

func (e *Engine) isRemote(task string) bool { return e.executor.Kinds.IsRemote(tasks.ID(task)) }
