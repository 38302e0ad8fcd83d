// Package executor carries a plan out, and records every step in the journal
// before and after it. It undoes a failed change and resumes an interrupted
// one. It knows no kind by name.
package executor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"nodectl/internal/node/command"
	"nodectl/state"
	"nodectl/tasks"
)

// Executor runs specs on one node.
type Executor struct {
	Kinds tasks.Kinds
	Log   zerolog.Logger
	Now   func() time.Time
	// Offline is true under --root.
	Offline bool
	// Abort, once closed, fails the run, which is then undone. Cancelling a
	// run's context instead suspends it, to be resumed.
	Abort <-chan struct{}
	// Keepers release the guards that runs have acquired.
	Keepers []GuardKeeper
	// Boot identifies the machine's present boot. If it is nil, the kernel is asked.
	Boot func() string
	// CacheDir is a folder for what speeds a run with nothing to do up. It may be empty.
	CacheDir string
}

// Request asks for the node to be brought to a spec.
type Request struct {
	// Began describes the run. Its Number is the executor's to give.
	state.Began
	// Goal is the resolved spec that Began names. If nil, it is read from the store.
	Goal tasks.Set
	// GuardRelease refuses a run that would release more than half of the tasks.
	GuardRelease bool
	// Waiting are failing tasks that a repair is not to try again yet.
	Waiting []tasks.ID
	// Guards are acquired in order, just before the first change. Each needs one of the executor's Keepers.
	Guards []Guard
	// BeforeChange is called once the run is known to do more than repair, and all it
	// needs is stored. It may set the trial's deadline. An error calls the run off.
	//
	// Deprecated: use Guards, which see the plan and are released however the run ends.
	BeforeChange func(context.Context, *state.Began) error
}

// Report is how a run went.
type Report struct {
	// Run is nil where the run got no number.
	Run *state.Run
	// Result is empty where the run was suspended, or is Rebooting.
	Result state.Result
	// Rebooting means that the caller must reboot the machine, and call Resume after the boot.
	Rebooting bool
	Failures  []Failure
	Skipped   []state.Skipped
	Warnings  []Warning
	// Waiting are the failing tasks that were not tried again.
	Waiting []string
	// Repeat means that the run only failed as the one before did, whose number it has.
	Repeat bool
}

// Failure is a recorded failure, and any output that helps to explain it.
type Failure struct {
	state.Failure
	Output string
}

// Warning is something to know that stopped nothing.
type Warning struct {
	Task    tasks.ID
	Message string
}

// SuspendedError means that a run is still open, and `resume` can finish it.
type SuspendedError struct {
	Run   int
	Cause error
}

func (e *SuspendedError) Error() string {
	return fmt.Sprintf("run %d was interrupted (%v): run `nodectl resume` to finish it", e.Run, e.Cause)
}

func (e *SuspendedError) Unwrap() error { return e.Cause }

// TaskError is a reason why a task cannot be done, found before any change.
type TaskError struct {
	Task   tasks.ID
	Origin string
	Err    error
}

func (e *TaskError) Error() string {
	if e.Origin == "" {
		return fmt.Sprintf("%s: %v", e.Task, e.Err)
	}
	return fmt.Sprintf("%s: %s: %v", e.Origin, e.Task, e.Err)
}

func (e *TaskError) Unwrap() error { return e.Err }

// ReleaseError refuses a run that looks like an accident.
type ReleaseError struct {
	Dropped []tasks.ID
	Total   int
}

func (e *ReleaseError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "this spec would release %d of the %d tasks in force; if that is meant, give --allow-release or set settings.allowRelease:", len(e.Dropped), e.Total)
	for _, id := range e.Dropped {
		fmt.Fprintf(&text, "\n  %s", id)
	}
	return text.String()
}

// Apply brings the node to a spec. An error other than a SuspendedError means
// that nothing was changed or recorded. Failed tasks are in the report.
func (x *Executor) Apply(ctx context.Context, journal *state.Journal, request Request) (report *Report, err error) {
	var r *run
	defer func(before string) {
		x.releaseGuardsAfter(ctx, journal, request.Actor, report, err)
		if report != nil && (report.Result == state.Applied || report.Result == state.Unchanged) {
			r.saveShortlist(before)
		}
	}(journal.Now().Hash)
	if open := journal.Now().Open; open != nil {
		return nil, fmt.Errorf("cannot begin a run while run %d is open: run `nodectl resume`", open.Number)
	}
	ctx = command.Supervise(ctx, journal.Dir(), x.Log)
	if r, err = x.newRun(ctx, journal, &request); err != nil {
		return nil, err
	}
	forward, stop := x.UntilAborted(ctx)
	defer stop()
	r.noteEarlierBoot()
	plan, err := r.preflight(forward)
	if err != nil {
		return nil, err
	}
	return r.finish(ctx, r.changeNode(forward, plan))
}

var errAborted = errors.New("the run was interrupted by the operator")

// UntilAborted returns a context that Abort also cancels.
//
// Deprecated: It is internal to nodectl.
func (x *Executor) UntilAborted(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-x.Abort:
			cancel(errAborted)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
