package executor

import (
	"context"
	"errors"
	"slices"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// finish takes a run from the end of the node's part, which stopped is the result of, to its close.
func (r *run) finish(ctx context.Context, stopped error) (*Report, error) {
	result, err := r.conclude(ctx, stopped)
	if err == nil {
		err = r.end(ctx, result)
	}
	switch {
	case err == nil:
		return &r.report, nil
	case r.record == nil:
		return nil, err
	case errors.Is(err, errRebooting):
		r.report.Run, r.report.Rebooting = r.record, true
		return &r.report, nil
	}
	if _, broken := errors.AsType[*state.WriteError](err); !broken {
		// Recording what is known saves the resume some work; it does not depend on it.
		err = errors.Join(err, r.commit())
	}
	r.report.Run, r.report.Result = r.record, ""
	return &r.report, &SuspendedError{Run: r.record.Number, Cause: err}
}

func (r *run) conclude(ctx context.Context, stopped error) (state.Result, error) {
	if errors.Is(stopped, errAborted) {
		stopped = r.fail("", stopped, false)
	}
	switch {
	case stopped == nil:
		return r.succeed(ctx)
	case !errors.Is(stopped, errFailed):
		return "", stopped
	case r.record == nil:
		r.next = state.Event{}
		return state.Failed, nil
	case r.request.Mode == state.Repair || r.request.Persevere || r.record.Committed:
		// A repair is never undone. What it has not got to is for the next one.
		r.putInForce()
		return state.Failed, nil
	case r.request.NoRollback && !r.undoing():
		return state.Failed, nil
	}
	whole, err := r.undo(ctx)
	if whole && r.record.Touched() {
		return state.RolledBack, err
	}
	return state.Failed, err
}

// succeed puts the spec in force, and then does the cluster's part.
func (r *run) succeed(ctx context.Context) (state.Result, error) {
	movesBack := r.request.Back != nil && !r.fold.InForce.Same(r.request.Spec)
	r.putInForce()
	if movesBack && r.record == nil {
		// It gets a number though the node needs no change, since the next rollback starts from here.
		if err := r.commit(); err != nil {
			return "", err
		}
	}
	if r.request.Cluster {
		if r.record != nil && len(r.in.Declared(planner.Cluster))+len(r.in.Leaving(planner.Cluster)) > 0 {
			if err := r.commit(); err != nil {
				return "", err
			}
		}
		forward, stop := r.UntilAborted(ctx)
		defer stop()
		if err := r.changeCluster(forward); errors.Is(err, errAborted) {
			_ = r.fail("", err, true)
		} else if err != nil && !errors.Is(err, errFailed) {
			return "", err
		}
	}
	troubled := slices.Clone(r.report.Waiting)
	for _, failure := range r.report.Failures {
		troubled = append(troubled, failure.Task)
	}
	switch {
	case slices.ContainsFunc(troubled, func(id string) bool { return id != "" && !r.Kinds.IsRemote(tasks.ID(id)) }):
		return state.Failed, nil
	case len(troubled) > 0:
		return state.Partial, nil
	case r.record == nil:
		return state.Unchanged, nil
	}
	return state.Applied, nil
}

// putInForce ends the node's part with the next commit, unless it has ended.
func (r *run) putInForce() {
	if r.record != nil && r.record.Committed {
		return
	}
	r.next.Committed = true
	if left := r.in.Left(); len(left) > 0 {
		r.next.Left = &state.Left{Spec: r.fold.InForce.Tasks, Tasks: left}
	}
}

func (r *run) end(ctx context.Context, result state.Result) error {
	// The last commit writes a record for each changed task, and can use the memory of the older specs.
	r.in.InForce, r.in.Others, r.in.Earlier = r.in.Goal, nil, nil
	r.report.Result = result
	r.dropDisplaced(ctx, true)
	if r.record == nil && len(r.report.Failures) == 0 && !r.worthRecording() {
		return nil
	}
	r.next.Ended = &state.Ended{Result: result, Skipped: r.report.Skipped, Waiting: r.untried()}
	for _, failure := range r.report.Failures {
		r.next.Ended.Failures = append(r.next.Ended.Failures, failure.Failure)
	}
	committed := r.next.Committed
	if err := r.commit(); err != nil {
		return err
	}
	if r.record == nil && len(r.report.Failures) > 0 {
		// The run began and ended in that one event.
		r.record = &state.Run{Summary: *r.fold.Latest, Committed: committed}
	}
	if r.record != nil {
		latest := r.fold.Latest
		r.record.Number, r.record.Repeats, r.record.LastRepeat = latest.Number, latest.Repeats, latest.LastRepeat
		r.report.Run, r.report.Repeat = r.record, latest.Repeats > 0
	}
	return nil
}

// untried are the failing tasks that this run has no news of.
func (r *run) untried() []string {
	untried := slices.Clone(r.report.Waiting)
	for _, streak := range r.fold.Failing {
		if id := tasks.ID(streak.Of); !r.request.Cluster && r.Kinds.IsRemote(id) && r.in.Goal.Task(id) != nil {
			untried = append(untried, streak.Of)
		}
	}
	return untried
}

// worthRecording reports whether a run that changed nothing on the node changes the fold.
func (r *run) worthRecording() bool {
	spec, fold := r.request.Spec, r.fold
	return len(r.next.Adopted)+len(r.next.Released)+len(r.next.Paid)+len(r.next.Concealed) > 0 ||
		r.request.Mode != state.Repair || fold.Stray != nil && len(r.report.Waiting) == 0 ||
		r.request.FromSources && fold.Applied.Inputs != spec.Inputs ||
		!fold.InForce.Same(spec) || fold.InForce.Inputs != spec.Inputs ||
		len(fold.Failing) != len(r.untried()) ||
		r.request.LiftsHolds && (len(fold.Held) > 0 || fold.Refused != nil)
}
