package runner

import (
	"context"
	"fmt"

	"nodectl/state"
)

// handOverTrial moves a live trial's reverter to this version of nodectl, before the journal is migrated.
// This version reads both formats, so the trial keeps a working reverter wherever the process is killed.
func (r *Runner) handOverTrial(ctx context.Context) error {
	if !r.reverter.Armed() {
		return nil
	}
	head, err := r.env.Reader.Head()
	if err != nil || head.Trial == nil {
		return err
	}
	if err := r.reverter.Upgrade(); err != nil {
		return fmt.Errorf("cannot upgrade the journal while run %d is on trial; the older nodectl still reverts it: %w", head.Trial.Run, err)
	}
	err = r.reverter.Restart(ctx, head.Trial.Deadline)
	if err != nil && ctx.Err() == nil {
		// The older reverter is gone by now, so refusing would only keep the operator from ending the trial.
		r.env.Log.Warn().Msgf("only the timer or `nodectl rollback` will revert the trial of run %d: %v", head.Trial.Run, err)
		return nil
	}
	return err
}

// RepairJournal repairs a damaged state folder. That may rebuild the journal in a newer format than a trial's
// reverter reads. The reverter then fails at the deadline, and systemd starts it again from the upgraded copy.
func (r *Runner) RepairJournal(ctx context.Context, how state.Inspection) (*state.Repaired, *state.Verdict, error) {
	e := r.env
	if r.reverter.Armed() {
		if err := r.reverter.Upgrade(); err != nil {
			e.Log.Warn().Msgf("the trial's reverter may be unable to read the repaired journal: %v", err)
		}
	}
	return e.Reader.Repair(ctx, how, e.Actor, e.Now())
}
