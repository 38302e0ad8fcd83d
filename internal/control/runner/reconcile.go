package runner

import (
	"context"
	"fmt"

	"nodectl/internal/control/admission"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/outcome"
	"nodectl/internal/output/report"
	"nodectl/state"
)

// Reconcile is Apply for the timer. If today's spec cannot start, it still repairs the spec in force.
func (r *Runner) Reconcile(ctx context.Context, allowRelease bool) *outcome.Outcome {
	return r.run(ctx, func(s *session) *outcome.Outcome {
		if o := s.beginCheck(ctx); o != nil {
			return o
		}
		var unreadable error
		s.loaded, unreadable = r.loader.Load(ctx, s.fold)
		if o := s.makeWayForSpec(ctx); o != nil {
			return o
		}
		if unreadable != nil {
			if r.loader.Revision != "" {
				s.blocked = fleet.BlockedBySpec.String()
			}
			return s.repairAndRefuse(ctx, unreadable)
		}
		return s.reconcileLoaded(ctx, allowRelease)
	})
}

// Repair is Reconcile for a timer that never reads the sources.
func (r *Runner) Repair(ctx context.Context) *outcome.Outcome {
	return r.run(ctx, func(s *session) *outcome.Outcome {
		if o := s.beginCheck(ctx); o != nil {
			return o
		}
		if o := s.makeWayForSpec(ctx); o != nil {
			return o
		}
		return s.repairInForce(ctx)
	})
}

// beginCheck returns an outcome if the timer has nothing more to do.
func (s *session) beginCheck(ctx context.Context) *outcome.Outcome {
	s.checked = true
	if o := s.revertDueTrial(ctx); o != nil {
		return o
	}
	// A paused node does not even read its sources.
	if admission.ActivePause(&s.fold.Head, s.env.Now()) != nil {
		return s.paused()
	}
	return nil
}

func (s *session) reconcileLoaded(ctx context.Context, allowRelease bool) *outcome.Outcome {
	head := &s.fold.Head
	decision := s.loader.Admit(admission.Reconcile, s.loaded, head, allowRelease)
	switch decision.Obstacle {
	case admission.Paused:
		return s.paused()
	case admission.Held:
		return s.repairInstead(ctx, outcome.Held, fmt.Sprintf(
			"The spec is held, because %s. Change it, or run `nodectl apply` to try it again.", head.HoldOn(s.loaded.Spec.Identity).Reason))
	case admission.OnTrial:
		return s.repairInstead(ctx, outcome.Waiting, fmt.Sprintf(
			"The new spec waits for the trial of run %d, which ends at %s.", head.Trial.Run, report.Stamp(head.Trial.Deadline)))
	case admission.BackingOff:
		return s.repairAndRefuse(ctx, explain(decision.Obstacle, head, s.loaded.Spec))
	case admission.None:
	}
	request := decision.Request(s.loaded.Spec, s.loaded.Goal)
	request.Waiting = admission.TasksBackingOff(head, s.env.Now())
	o, refusal := s.start(ctx, decision, request, false)
	if refusal != nil {
		return s.waitInstead(ctx, refusal, refusal.Why)
	}
	if decision.Mode == state.Change && o.Harmless {
		// The new spec was refused before it changed anything. The node still needs its repairs.
		if repair := s.repairInForce(ctx); repair.Result != outcome.Unchanged {
			s.earlier = append(s.earlier, repair)
			o.Harmless = repair.Harmless || repair.Result == outcome.Applied
		}
	}
	return o
}

func (s *session) paused() *outcome.Outcome {
	o := s.env.NothingToDo()
	o.Result, o.Note = outcome.Paused, "Paused "+report.PauseText(s.fold.Pause)
	return o
}

// repairAndRefuse repairs the spec in force, and reports the error that keeps today's spec from starting.
func (s *session) repairAndRefuse(ctx context.Context, err error) *outcome.Outcome {
	o := s.repairInForce(ctx)
	o.Refuse(err)
	return o
}
