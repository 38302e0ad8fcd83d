package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"nodectl/executor"
	"nodectl/internal/control/admission"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/rollback"
	"nodectl/internal/output/report"
	"nodectl/state"
)

// start runs a spec that admission has let in. It returns either an outcome or the fleet's refusal.
func (s *session) start(ctx context.Context, decision admission.Decision, request executor.Request, outOfTurn bool) (*outcome.Outcome, *fleet.RefusalError) {
	if omission := s.loader.OmittedSources(ctx, s.loaded, s.fold.InForce.Spec); omission != "" {
		s.warnings = append(s.warnings, omission)
	}
	if err := s.loaded.SaveParsed(); err != nil {
		s.warnings = append(s.warnings, cannotCache(err).Error())
	}
	if s.loader.Fleet != nil {
		return s.executeInFleet(ctx, decision, request, outOfTurn)
	}
	return s.execute(ctx, request), nil
}

// execute hands a request to the executor.
func (s *session) execute(ctx context.Context, request executor.Request) *outcome.Outcome {
	before := s.fold.Seq
	result, err := s.apply(ctx, request)
	o := s.outcomeOf(ctx, result, err)
	if o.Result.Succeeded() || o.Run != nil && o.Run.Committed {
		o.AddLasting(rollback.LeftByRollback(s.env.Reader, &request.Began, before, s.fold.Seq))
	}
	return o
}

func (s *session) apply(ctx context.Context, request executor.Request) (*executor.Report, error) {
	s.executed, s.checked = true, true
	request.Actor = cmp.Or(request.Actor, s.env.Actor)
	return s.executor().Apply(ctx, s.journal, s.withRebootGuard(request))
}

// repairInForce repairs drift and renews certificates from the store alone. It does no cluster work.
func (s *session) repairInForce(ctx context.Context) *outcome.Outcome {
	if s.fold.InForce.Identity == "" && s.fold.Stray == nil {
		return s.env.NothingToDo()
	}
	goal, err := loader.GoalInForce(ctx, s.env, s.fold)
	if err != nil {
		return s.env.Refused(err)
	}
	return s.execute(ctx, executor.Request{
		Began: state.Began{Mode: state.Repair, Spec: s.fold.InForce.Spec},
		Goal:  goal, Waiting: admission.TasksBackingOff(&s.fold.Head, s.env.Now()),
	})
}

// repairInstead repairs the spec in force because today's spec cannot start, and says why it cannot.
func (s *session) repairInstead(ctx context.Context, result outcome.Result, why string) *outcome.Outcome {
	o := s.repairInForce(ctx)
	if o.Failure == "" {
		o.Result, o.Note = result, why
	} else {
		o.Warn(why)
	}
	return o
}

// outcomeOf turns what the executor returned into an outcome.
func (s *session) outcomeOf(ctx context.Context, result *executor.Report, err error) *outcome.Outcome {
	e := s.env
	if result == nil {
		return e.Refused(err)
	}
	o := outcome.New(e.Builder(report.Brief).OfExecution(ctx, report.New(e.Actor, e.Now()), result))
	o.Result, o.Run = outcome.Result(result.Result), result.Run
	if run := result.Run; run != nil {
		o.Harmless = result.Result == state.Failed && !run.Committed && !run.Touched()
	}
	for _, failure := range result.Failures {
		output := e.Builder(report.Brief).Redact(context.WithoutCancel(ctx), failure.Output, s.fold, result.Run)
		o.Fail(report.Error{Task: failure.Task, Message: failure.Message, Output: output})
	}
	if err != nil {
		o.Result = outcome.Interrupted
		o.Fail(report.Error{Message: err.Error()})
		return o
	}
	if result.Rebooting {
		o.Result, o.Note = outcome.Rebooting, "The node reboots now. `nodectl status` tells how the run ended."
		return o
	}
	for i := range s.fold.Failing {
		if failures := &s.fold.Failing[i]; slices.Contains(result.Waiting, failures.Of) {
			o.Fail(report.Error{Task: failures.Of, Message: backoffText(failures)})
		}
	}
	if run := result.Run; run != nil {
		o.AddLasting(rollback.LeftByUndo(e.Reader, run))
	}
	o.Note = nextStep(o, &s.fold.Head, admission.ActivePause(&s.fold.Head, e.Now()) != nil)
	return o
}

// nextStep names the command that an outcome calls for.
func nextStep(o *outcome.Outcome, head *state.Head, paused bool) string {
	switch {
	case o.Result == outcome.RolledBack && head.HoldOn(o.Run.Spec.Identity) != nil:
		return "The spec is held: the timer leaves it alone until it changes or you run `nodectl apply`."
	case o.Result == outcome.Partial:
		return "The timer retries cluster work; `nodectl apply` retries it now."
	case o.Result == outcome.Failed && head.Stray != nil && paused:
		return "The node matches neither spec, and the timer is paused. `nodectl rollback` goes back, `nodectl apply` tries again; then run `nodectl unpause`."
	case o.Result == outcome.Failed && head.Stray != nil:
		return "The node matches neither spec. Fix the cause above, then run `nodectl rollback` to go back or `nodectl apply` to try again."
	case o.Result == outcome.Failed && !o.Harmless:
		return "A repair is not undone. Fix the cause above, then run `nodectl apply`; the timer retries too."
	case o.Result == outcome.Applied && isOnTrial(o, head):
		return fmt.Sprintf("This is a trial: it is reverted at %s, or at the next boot, unless you run `nodectl confirm`.", report.Stamp(head.Trial.Deadline))
	}
	return ""
}

func isOnTrial(o *outcome.Outcome, head *state.Head) bool {
	return o.Run != nil && head.Trial != nil && head.Trial.Run == o.Run.Number
}

func backoffText(failures *state.Streak) string {
	return fmt.Sprintf("%s (failed %d times; the timer tries again after %s, and `nodectl apply` at once)",
		failures.Message, failures.Count, report.Stamp(admission.RetryAt(failures)))
}

// explain says why an obstacle keeps a spec from starting.
func explain(obstacle admission.Obstacle, head *state.Head, spec state.Spec) error {
	switch obstacle {
	case admission.Paused:
		return fmt.Errorf("the timer is paused %s", report.PauseText(head.Pause))
	case admission.Held:
		return fmt.Errorf("it is held, because %s", head.HoldOn(spec.Identity).Reason)
	case admission.OnTrial:
		return fmt.Errorf("run %d is on trial until %s, and no new spec starts before then: run `nodectl confirm` or `nodectl rollback` first",
			head.Trial.Run, report.Stamp(head.Trial.Deadline))
	case admission.BackingOff:
		return errors.New(backoffText(head.Refused))
	default:
		return nil
	}
}
