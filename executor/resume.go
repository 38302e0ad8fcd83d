package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/node/command"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// A run that keeps being interrupted may be the cause. It is undone, and if that
// is interrupted as often, given up, so that it blocks no other.
const (
	forwardAttempts = 3
	totalAttempts   = 10
)

// Resume finishes the open run from the journal alone, or undoes it if it cannot
// be finished. If undo is not nil, it says why a change is to be undone at once.
func (x *Executor) Resume(ctx context.Context, journal *state.Journal, actor state.Actor, undo error) (report *Report, err error) {
	defer func() { x.releaseGuardsAfter(ctx, journal, actor, report, err) }()
	open := journal.Now().Open
	if open == nil {
		return &Report{Result: state.Unchanged}, nil
	}
	ctx = command.Supervise(ctx, journal.Dir(), x.Log)
	x.rejoinGuards(ctx, journal)
	r, err := x.newRun(ctx, journal, &Request{Began: open.Began})
	if err != nil {
		return nil, err
	}
	for i := range open.Steps {
		if _, err := x.Kinds.Of(tasks.ID(open.Steps[i].Task)); err != nil {
			return nil, fmt.Errorf("cannot resume run %d: %w", open.Number, err)
		}
	}
	r.noteResume(actor)
	if err := r.commit(); err != nil {
		return nil, &SuspendedError{Run: open.Number, Cause: err}
	}
	x.Log.Info().Msgf("resuming run %d", open.Number)
	r.clearStaged(ctx)
	if len(open.Resumes) > totalAttempts {
		_ = r.fail("", fmt.Errorf("it was given up after %d interruptions", len(open.Resumes)), true)
		r.next.Committed = open.Mode == state.Repair && !open.Committed
		return &r.report, r.end(ctx, state.Failed)
	}
	forward, stop := x.UntilAborted(ctx)
	defer stop()
	return r.finish(ctx, r.resume(forward, undo))
}

func (r *run) resume(ctx context.Context, undo error) error {
	if failure := r.recordedFailure(); failure != nil {
		return r.fail(tasks.ID(failure.Task), errors.New(failure.Message), false)
	}
	undoable := r.record.Mode != state.Repair && !r.record.Persevere && !r.record.Committed
	if undo != nil && undoable {
		r.request.NoRollback = false
		return r.fail("", undo, false)
	}
	if attempts := len(r.record.Resumes); attempts > forwardAttempts {
		return r.fail("", fmt.Errorf("it was interrupted %d times", attempts), false)
	}
	if err := r.finishPending(ctx); err != nil || r.record.Committed {
		return err
	}
	// The plan must see those outcomes.
	if err := r.commit(); err != nil {
		return err
	}
	return r.changeNode(ctx, r.plan(ctx, planner.Node))
}

// recordedFailure returns what had failed the run before it was interrupted.
func (r *run) recordedFailure() *state.Failure {
	if r.record.Undoing != nil {
		return r.record.Undoing
	}
	for i := range r.record.Steps {
		if step := &r.record.Steps[i]; !step.Repair && step.Outcome != nil && step.Outcome.Error != "" {
			return &state.Failure{Task: step.Task, Message: step.Outcome.Error}
		}
	}
	return nil
}

// finishPending applies every intent that has no outcome, even where the node
// shows it done: a write that was never synced could still be lost.
func (r *run) finishPending(ctx context.Context) error {
	var jobs []*job
	var ids []tasks.ID
	for i := range r.record.Steps {
		if r.record.Steps[i].Outcome != nil {
			continue
		}
		j := r.jobFor(i)
		if j.err != nil {
			return r.fail(j.ID, j.err, false)
		}
		// The undo log has what the restorer's own steps overwrite.
		if jobs = append(jobs, j); !r.isRestorers(j.ID) {
			ids = append(ids, j.ID)
		}
	}
	observed := r.observe(ctx, ids)
	for _, j := range jobs {
		if seen := observed[j.ID]; seen.Err == nil && seen.State != nil && !seen.State.Same(j.From) && !seen.State.Same(j.To) {
			r.keepEvidence(ctx, j.ID, seen.State)
		}
	}
	if len(r.next.Evidence) > 0 {
		if err := r.commit(); err != nil {
			return err
		}
	}
	return r.perform(ctx, jobs, false)
}

func (r *run) keepEvidence(ctx context.Context, id tasks.ID, seen tasks.State) {
	payload, err := payloadOf(seen)
	if err == nil {
		err = r.store(ctx, slices.Clone(payload.Content))
	}
	if err != nil {
		r.warn(id, "cannot keep what was found in its place: "+err.Error())
		return
	}
	r.next.Evidence = append(r.next.Evidence, state.Evidence{Task: string(id), Seen: payload})
}
