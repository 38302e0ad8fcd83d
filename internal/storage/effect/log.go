package effect

import (
	"context"

	"nodectl/internal/storage/content"
)

// Log takes the effects of a run. It is safe for concurrent use.
type Log interface {
	// Store makes content durable, as it must be before an effect names it.
	Store(context.Context, []content.Digest) error
	// Record makes effects durable, and returns the number of the first. The others follow in order.
	Record([]Effect) (first int, err error)
	// Cancel says that a recorded effect was not made, and will not be.
	Cancel(number int)
	// NoteLasting adds to a task's outcome what cannot be taken back.
	NoteLasting(task, reason string)
}

// Run is what a write needs to know of the run that it is part of.
// It travels in the context, so that every kind's writes are logged without the kind's help.
type Run struct {
	Log Log
	// Token goes into temporary names. It keeps them apart from users' files, and stays the same in a resume.
	Token string
	// Undoing is true while the run is being undone.
	Undoing bool
	// Interrupt ends long reads that come before a write. The write itself always runs to its end.
	Interrupt context.Context
	// Task is who asks for the writes that do not say so themselves.
	Task string
}

type runKey struct{}

// WithRun returns a context whose writes are part of a run.
func WithRun(ctx context.Context, run Run) context.Context {
	return context.WithValue(ctx, runKey{}, run)
}

// ForTask returns a context whose writes are those of one task.
func ForTask(ctx context.Context, task string) context.Context {
	run := RunOf(ctx)
	run.Task = task
	return WithRun(ctx, run)
}

// RunOf returns the run of a context. Outside a run, it has no Log.
func RunOf(ctx context.Context) Run {
	if run, ok := ctx.Value(runKey{}).(Run); ok {
		return run
	}
	return Run{Interrupt: ctx}
}
