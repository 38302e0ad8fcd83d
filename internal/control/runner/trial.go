package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"nodectl/internal/control/outcome"
	"nodectl/internal/control/trial"
	"nodectl/internal/output/report"
)

// AwaitTrial is what the reverter runs. It sleeps until the deadline, or not at all after a boot,
// and then reverts the trial unless it has been confirmed. It calls ready once it has shown that it can read the journal.
func (r *Runner) AwaitTrial(ctx context.Context, deadline time.Time, ready func()) *outcome.Outcome {
	fold, err := foldForLoading(r.env.Reader)
	if err != nil {
		return r.env.Refused(err)
	}
	ready()
	// The fold was read first: a command that finishes the run meanwhile excuses the boot before it does.
	if trial.AwaitsBoot(fold) || !r.reverter.Rebooted() {
		select {
		case <-ctx.Done():
			return r.env.NothingToDo()
		case <-time.After(deadline.Sub(r.env.Now())):
		}
	}
	return r.run(ctx, func(s *session) *outcome.Outcome {
		if s.fold.Trial == nil {
			return r.env.NothingToDo()
		}
		return s.revertTrial(ctx)
	})
}

// revertDueTrial stands in for the reverter, which someone may have stopped. It returns nil if no trial is due.
func (s *session) revertDueTrial(ctx context.Context) *outcome.Outcome {
	if trial.AwaitsBoot(s.fold) {
		if err := s.reverter.ExcuseBoot(); err != nil {
			s.warnings = append(s.warnings, "the trial cannot outlast the reboot: "+err.Error())
		}
	}
	current := s.fold.Trial
	if current == nil || s.env.Now().Before(current.Deadline) && !s.reverter.Rebooted() {
		return nil
	}
	return s.revertTrial(ctx)
}

func (s *session) revertTrial(ctx context.Context) *outcome.Outcome {
	current := *s.fold.Trial
	var undo error
	if s.fold.Open != nil && s.fold.Open.Number == current.Run {
		undo = errors.New("it was interrupted, and its trial ended")
	}
	if o := s.finishOpenRun(ctx, undo); o != nil && (s.fold.Open != nil || s.fold.Trial == nil) {
		return o
	}
	request, err := trial.RevertRequest(s.env.Reader, current, s.env.Actor)
	if err != nil {
		return s.env.Refused(err)
	}
	o := s.execute(ctx, s.withDrainForWayBack(ctx, request))
	s.earlier = append(s.earlier, o)
	return o
}

// whyNoTrial warns an operator who gave --try if the spec is in force and this command has begun no trial.
func (s *session) whyNoTrial(o *outcome.Outcome) []string {
	inForce, current := s.fold.InForce, s.fold.Trial
	switch {
	case isOnTrial(o, &s.fold.Head) || !inForce.Same(s.loaded.Spec):
		return nil
	case current != nil:
		return []string{fmt.Sprintf("--try began no new trial: run %d is on trial already, and is still reverted at %s", current.Run, report.Stamp(current.Deadline))}
	}
	const start = "--try began no trial, and nothing will revert: "
	run, err := s.env.Reader.Run(inForce.Run)
	if err != nil || o.Run != nil && o.Run.Number == run.Number && len(run.Resumes) == 0 {
		return []string{start + "this spec needed no change on the node other than repairs, and cluster work is never reverted"}
	}
	return []string{fmt.Sprintf(start+"run %d by %s had already applied this spec at %s. `nodectl rollback` takes it back; "+
		"to keep the timer from applying an edit first, run `nodectl pause` before you edit", run.Number, run.User, report.Stamp(run.Started))}
}
