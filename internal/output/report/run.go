package report

import (
	"cmp"
	"context"
	"slices"
	"time"

	"nodectl/executor"
	"nodectl/state"
	"nodectl/tasks"
)

// OfSummary reports a recorded run without its changes. Running says whether an open one is alive.
func OfSummary(run *state.Summary, running bool) *Report {
	r := New(run.Actor, run.Started)
	r.Run, r.Spec, r.Changes, r.Changed = &run.Number, SpecOf(run.Spec), nil, run.Changed
	r.Finished, r.TrialDeadline = run.Finished.Truncate(time.Second), run.Trial
	r.Repeats, r.LastRepeat = run.Repeats, run.LastRepeat
	r.Result = Result(run.Result)
	switch {
	case r.Result == "" && running:
		r.Result = Running
	case r.Result == "":
		r.Result = Interrupted
	}
	for _, failure := range run.Failures {
		r.Fail(Error{Task: failure.Task, Message: failure.Message})
	}
	return r
}

// OfRun reports a recorded run in full or, if task is set, what it did to that task.
func (b Builder) OfRun(ctx context.Context, run *state.Run, running bool, only []string) *Report {
	r := OfSummary(&run.Summary, running)
	r.Resumes = len(run.Resumes)
	if run.Rebooting != nil {
		r.Result = Rebooting
	}
	chosen := map[string]bool{}
	for _, task := range only {
		chosen[task] = true
	}
	wanted := func(ids ...string) bool { return only == nil || chosen[ids[0]] || chosen[ids[len(ids)-1]] }
	m := newMerger(len(run.Steps))
	var folders []Change
	for i := range run.Steps {
		switch step := &run.Steps[i]; {
		case !wanted(step.Task, step.PartOf), step.Outcome != nil && step.Outcome.Stale:
		case step.Implicit && only == nil:
			folders = append(folders, b.ofStep(ctx, step))
		default:
			m.addStep(b.ofStep(ctx, step), step.PartOf)
		}
	}
	for _, receipt := range run.Receipts {
		if receipt.Action != "" && wanted(receipt.Target) {
			m.addAction(ofReceipt(receipt), receipt.Silent)
		}
	}
	for _, evidence := range run.Evidence {
		if i := slices.IndexFunc(run.Steps, func(s state.Step) bool { return s.Task == evidence.Task }); i >= 0 && wanted(evidence.Task) {
			b.addEvidence(ctx, r, m, evidence, &run.Steps[i])
		}
	}
	b.addOverwritten(ctx, r, m, run)
	for _, skipped := range run.Skipped {
		if wanted(skipped.Task) {
			r.skip(skipped)
		}
	}
	r.setChanges(m.changes, folders)
	return r
}

// OfExecution lists the changes and warnings of what the executor has just done. The caller adds
// the result and the failures. Blank is the report to use if the executor made no run.
func (b Builder) OfExecution(ctx context.Context, blank *Report, outcome *executor.Report) *Report {
	r := blank
	if outcome.Run != nil {
		r = b.OfRun(ctx, outcome.Run, false, nil)
	}
	r.Error, r.Failures, r.Skipped = nil, nil, nil
	for _, skipped := range outcome.Skipped {
		r.skip(skipped)
	}
	for _, warning := range outcome.Warnings {
		r.Warn(warning.Task, warning.Message)
	}
	return r
}

func (b Builder) ofStep(ctx context.Context, step *state.Step) Change {
	change := Change{ID: step.Task, Action: step.Action, Drift: step.Drift, Reason: step.Reason, Result: Pending}
	if outcome := step.Outcome; outcome != nil {
		change.Seconds, change.Error, change.Result = outcome.Took.Seconds(), outcome.Error, Done
		if outcome.Untouched {
			change.Result = NotBegun
		}
	}
	switch {
	case step.Restored != nil && step.Restored.Error != "":
		change.Result, change.Error = NotUndone, step.Restored.Error
	case change.Error != "":
		change.Result = StepFailed
	case step.Restored != nil:
		change.Result = Undone
	}
	if b.Detail > Brief {
		b.Compare(ctx, &change, b.Decode(step.Task, step.Before), b.Decode(step.Task, step.After))
	}
	return change
}

func ofReceipt(receipt state.Receipt) Change {
	change := Change{ID: receipt.Target, Action: receipt.Action, Reason: receipt.Reason, Result: Done, Seconds: receipt.Took.Seconds(), Error: receipt.Error}
	if receipt.Undo {
		change.Reason = "to undo the run"
	}
	if receipt.Error != "" {
		change.Result = StepFailed
	}
	return change
}

// addEvidence shows what a resumed run found in a task's place, and overwrote.
func (b Builder) addEvidence(ctx context.Context, r *Report, m *merger, evidence state.Evidence, step *state.Step) {
	r.Warn(tasks.ID(evidence.Task), "after the interruption it was neither as before nor as intended")
	found := Change{ID: evidence.Task}
	b.Compare(ctx, &found, b.Decode(step.Task, step.Before), b.Decode(step.Task, evidence.Seen))
	for i := range found.Diffs {
		found.Diffs[i].Name += " (as found on resuming)"
	}
	if i, ok := m.byOwner[cmp.Or(step.PartOf, step.Task)]; ok {
		m.changes[i].Diffs = append(m.changes[i].Diffs, found.Diffs...)
	}
}

// Decode returns nil for a state that this version cannot read: an audit still shows the rest.
func (b Builder) Decode(task string, payload state.Payload) tasks.State {
	kind, err := b.Kinds.Of(tasks.ID(task))
	if err != nil {
		return nil
	}
	decoded, err := kind.DecodeState(payload.Data)
	if err != nil {
		return nil
	}
	return decoded
}
