package engine

import (
	"context"
	"slices"
	"time"

	"nodectl/internal/output/report"
	"nodectl/state"
	"nodectl/tasks"
)

// HistoryOptions select runs, and say how much to tell of them.
type HistoryOptions struct {
	Task         string
	Since, Until time.Time
	Failed       bool
	Limit        int
	Diffs        bool
}

// InFull reports whether each run is listed with its changes.
func (o HistoryOptions) InFull() bool { return o.Task != "" || o.Diffs }

func (o HistoryOptions) match(run *state.Summary) bool {
	// A failure that kept repeating counts for as long as it did.
	latest := run.Started
	if run.Repeats > 0 {
		latest = run.LastRepeat
	}
	return !latest.Before(o.Since) && (o.Until.IsZero() || !run.Started.After(o.Until)) &&
		(!o.Failed || run.Result != state.Applied)
}

// History lists runs, newest first.
func (e *Engine) History(ctx context.Context, options HistoryOptions) ([]*report.Report, error) {
	summaries, err := e.reader.Runs(state.Query{Task: options.Task, Match: options.match, Limit: options.Limit})
	if err != nil {
		return nil, err
	}
	runs, running := make([]*report.Report, len(summaries)), e.reader.Holder() != ""
	for i := range summaries {
		if runs[i] = report.OfSummary(&summaries[i], running); options.InFull() {
			if runs[i], err = e.Run(ctx, summaries[i].Number, options); err != nil {
				return nil, err
			}
		}
	}
	return runs, nil
}

// Knows reports whether a task is in any run, or was taken on without one.
func (e *Engine) Knows(task string) (bool, error) {
	runs, err := e.reader.Runs(state.Query{Task: task, Limit: 1})
	if err != nil || len(runs) > 0 {
		return err == nil, err
	}
	fold, err := e.reader.Fold()
	return err == nil && slices.Contains(fold.Tasks(), task), err
}

// Run reports one run in full.
func (e *Engine) Run(ctx context.Context, number int, options HistoryOptions) (*report.Report, error) {
	run, err := e.reader.Run(number)
	if err != nil {
		return nil, err
	}
	detail := report.WithFields
	if options.Diffs {
		detail = report.WithDiffs
	}
	return e.builder(detail).OfRun(ctx, run, e.reader.Holder() != "", options.Task), nil
}

// Diff compares the node as two runs left it.
func (e *Engine) Diff(ctx context.Context, from, to int) (*report.Comparison, error) {
	var folds [2]*state.Fold
	var names []string
	hidden := map[tasks.ID]bool{}
	for i, number := range [2]int{from, to} {
		seq, err := e.endOf(number)
		if err != nil {
			return nil, err
		}
		if folds[i], err = e.reader.At(seq); err != nil {
			return nil, err
		}
		names = append(names, folds[i].Tasks()...)
		// A spec past retention only costs the knowledge of which folders were implicit.
		set, _ := e.executor.Stored(ctx, e.reader, folds[i].InForce.Spec)
		for t := range set {
			if was, seen := hidden[set[t].ID]; was || !seen {
				hidden[set[t].ID] = set[t].Implicit
			}
		}
	}
	slices.Sort(names)
	comparison, builder := &report.Comparison{From: from, To: to, Changes: []report.Change{}}, e.builder(report.WithDiffs)
	for _, task := range slices.Compact(names) {
		payloads, err := statesAt(folds, task)
		if err != nil {
			return nil, err
		}
		before, after := builder.Decode(task, payloads[0]), builder.Decode(task, payloads[1])
		if hidden[tasks.ID(task)] || before == nil || after == nil || before.Same(after) {
			continue
		}
		change := report.Change{ID: task, Action: string(actionBetween(before, after))}
		builder.Compare(ctx, &change, before, after)
		comparison.Changes = append(comparison.Changes, change)
	}
	return comparison, nil
}

// statesAt returns a task's state in two folds. Where one has no record of it,
// it was as the other says it was found.
func statesAt(folds [2]*state.Fold, task string) (payloads [2]state.Payload, err error) {
	for i, fold := range folds {
		record, err := fold.Record(task)
		if err != nil {
			return payloads, err
		}
		if len(record.Tenures) == 0 {
			continue
		}
		if payloads[i] = record.Last; payloads[1-i].Data == nil {
			payloads[1-i] = record.Tenures[0].Found
		}
	}
	return payloads, nil
}

func actionBetween(before, after tasks.State) tasks.Action {
	switch {
	case before.View().Absent:
		return tasks.Create
	case after.View().Absent:
		return tasks.Delete
	}
	return tasks.Update
}
