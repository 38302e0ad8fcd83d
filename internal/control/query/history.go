package query

import (
	"context"
	"slices"
	"strings"
	"time"

	"nodectl/internal/control/env"
	"nodectl/internal/control/rollback"
	"nodectl/internal/output/report"
	"nodectl/state"
	"nodectl/tasks"
)

// HistoryOptions select runs, and say how much to tell of them.
type HistoryOptions struct {
	Task string
	// Folder keeps what was changed at a path and below it, by whichever task.
	Folder       string
	User         string
	Since, Until time.Time
	Failed       bool
	Limit        int
	Diffs        bool
}

// InFull reports whether each run is listed with its changes.
func (o HistoryOptions) InFull() bool { return o.Task != "" || o.Folder != "" || o.Diffs }

func (o HistoryOptions) match(run *state.Summary) bool {
	// A failure that kept repeating counts for as long as it did.
	latest := run.Started
	if run.Repeats > 0 {
		latest = run.LastRepeat
	}
	return !latest.Before(o.Since) && (o.Until.IsZero() || !run.Started.After(o.Until)) &&
		(!o.Failed || run.Result != state.Applied) && (o.User == "" || run.User == o.User)
}

// History lists runs, newest first.
func History(ctx context.Context, e *env.Env, options HistoryOptions) ([]*report.Report, error) {
	summaries, err := matchingRuns(e.Reader, options)
	if err != nil {
		return nil, err
	}
	runs, running := make([]*report.Report, len(summaries)), e.Reader.Holder() != ""
	for i := range summaries {
		if !options.InFull() {
			runs[i] = report.OfSummary(&summaries[i], running)
		} else if runs[i], err = Run(ctx, e, summaries[i].Number, options); err != nil {
			return nil, err
		}
	}
	return runs, nil
}

func matchingRuns(reader *state.Reader, options HistoryOptions) ([]state.Summary, error) {
	if options.Folder == "" {
		return reader.Runs(state.Query{Task: options.Task, Match: options.match, Limit: options.Limit})
	}
	// The journal has no index of paths, so each run is read.
	all, err := reader.Runs(state.Query{Match: options.match})
	var found []state.Summary
	for i := 0; err == nil && i < len(all) && (options.Limit == 0 || len(found) < options.Limit); i++ {
		var run *state.Run
		if run, err = reader.Run(all[i].Number); err == nil && len(options.tasksIn(run)) > 0 {
			found = append(found, all[i])
		}
	}
	return found, err
}

// tasksIn returns the tasks to tell of, or nil for all.
func (o HistoryOptions) tasksIn(run *state.Run) []string {
	if o.Folder == "" && o.Task == "" {
		return nil
	} else if o.Folder == "" {
		return []string{o.Task}
	}
	isInside := func(path string) bool { return strings.HasPrefix(path+"/", strings.TrimSuffix(o.Folder, "/")+"/") }
	found := []string{}
	for i := range run.Steps {
		if task := run.Steps[i].Task; isInside(tasks.ID(task).Name()) {
			found = append(found, task)
		}
	}
	for _, write := range run.Effects() {
		if isInside(write.Path()) {
			found = append(found, run.Steps[write.Step].Task)
		}
	}
	return found
}

// HasTasksUnder reports whether the ID of any task that nodectl has a record of lies below that of a folder.
func HasTasksUnder(e *env.Env, folder string) (bool, error) {
	fold, err := e.Reader.Fold()
	return err == nil && slices.ContainsFunc(fold.Tasks(), func(task string) bool { return strings.HasPrefix(task, folder+"/") }), err
}

// Knows reports whether a task is in any run, or was taken on without one.
func Knows(e *env.Env, task string) (bool, error) {
	runs, err := e.Reader.Runs(state.Query{Task: task, Limit: 1})
	if err != nil || len(runs) > 0 {
		return err == nil, err
	}
	fold, err := e.Reader.Fold()
	return err == nil && slices.Contains(fold.Tasks(), task), err
}

// Run reports one run in full.
func Run(ctx context.Context, e *env.Env, number int, options HistoryOptions) (*report.Report, error) {
	run, err := e.Reader.Run(number)
	if err != nil {
		return nil, err
	}
	detail := report.WithFields
	if options.Diffs {
		detail = report.WithDiffs
	}
	builder, err := historyBuilder(e, detail)
	if err != nil {
		return nil, err
	}
	r := builder.OfRun(ctx, run, e.Reader.Holder() != "", options.tasksIn(run))
	if options.Task+options.Folder == "" {
		r.NotTakenBack, err = rollback.LeftByUndo(e.Reader, run)
	}
	return r, err
}

// historyBuilder returns a builder that hides the past of tasks which are secret today.
func historyBuilder(e *env.Env, detail report.Detail) (report.Builder, error) {
	builder := e.Builder(detail)
	if detail < report.WithDiffs {
		return builder, nil
	}
	head, err := e.Reader.Head()
	builder.Concealed = head.Concealed
	return builder, err
}

// Diff compares the node as two runs left it.
func Diff(ctx context.Context, e *env.Env, from, to int) (*report.Comparison, error) {
	var folds [2]*state.Fold
	var names []string
	hidden := map[tasks.ID]bool{}
	for i, number := range [2]int{from, to} {
		seq, err := rollback.EndOfRun(e.Reader, number)
		if err != nil {
			return nil, err
		}
		if folds[i], err = e.Reader.At(seq); err != nil {
			return nil, err
		}
		names = append(names, folds[i].Tasks()...)
		// If retention has dropped the spec, the comparison merely lists the implicit folders too.
		set, _ := e.Executor.Stored(ctx, e.Reader, folds[i].InForce.Spec)
		for t := range set {
			if was, seen := hidden[set[t].ID]; was || !seen {
				hidden[set[t].ID] = set[t].Implicit
			}
		}
	}
	slices.Sort(names)
	builder, err := historyBuilder(e, report.WithDiffs)
	if err != nil {
		return nil, err
	}
	comparison := &report.Comparison{From: from, To: to, Changes: []report.Change{}}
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
		change.ID = tasks.ID(task).String()
		comparison.Changes = append(comparison.Changes, change)
	}
	return comparison, nil
}

// statesAt returns a task's state in two folds. If one fold has no record of the task,
// its state there is the one that the other fold says nodectl first found.
func statesAt(folds [2]*state.Fold, task string) (payloads [2]state.Payload, err error) {
	for i, fold := range folds {
		record, err := fold.Record(task)
		if err != nil {
			return payloads, err
		}
		if len(record.Tenures) == 0 {
			continue
		}
		payloads[i] = record.Last
		if other := &payloads[1-i]; other.Data == nil {
			*other = record.Tenures[0].Found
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
