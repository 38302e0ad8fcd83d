package executor

import (
	"context"
	"errors"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// run is one Apply or Resume. Only one goroutine uses it.
type run struct {
	*survey
	request *Request
	journal *state.Journal
	fold    *state.Fold
	// record is the run in the journal, once it has begun there.
	record *state.Run
	// next is the event being gathered. It is committed before any further effect.
	next   state.Event
	report Report
	// fatal counts the failures that did not stand alone.
	fatal int

	sifting

	// failed are the tasks that failed, were held up or are waiting out their backoff.
	failed map[tasks.ID]bool
	// unpayable are the targets whose actions stay owed, and unrestored what an undo could not put back.
	unpayable, unrestored map[tasks.ID]bool
	// moved are the tasks that may have changed what those after them see.
	moved map[tasks.ID]bool
	// stored is the content known to be durable.
	stored map[content.Digest]bool
	// prepared are the steps whose kind has done its preparing.
	prepared map[*planner.Step]bool
	// preparedLate are those among them that were prepared after the first change.
	preparedLate map[*planner.Step]bool
	// joints has the steps of each joint kind, and joined those that their kind has rewritten.
	joints []*jointSteps
	joined map[*planner.Step]bool
}

// errFailed stops a run at a failure that does not stand alone. The failure is in the report.
var errFailed = errors.New("the run failed")

func (x *Executor) newRun(ctx context.Context, journal *state.Journal, request *Request) (*run, error) {
	s, settled, err := x.surveyByShortlist(ctx, journal, request)
	found := sifting{settled: settled}
	switch {
	case s != nil || err != nil:
	case request.Goal != nil:
		s, found, err = x.surveyWhileSifting(ctx, journal, request)
	default:
		s, err = x.newSurvey(ctx, journal.Reader, journal.Now(), request)
	}
	if err != nil {
		return nil, err
	}
	return &run{
		survey: s, request: request, journal: journal, fold: journal.Now(), record: journal.Now().Open, sifting: found,
		unpayable: map[tasks.ID]bool{}, unrestored: map[tasks.ID]bool{},
		failed: map[tasks.ID]bool{}, moved: map[tasks.ID]bool{}, stored: map[content.Digest]bool{},
		prepared: map[*planner.Step]bool{}, preparedLate: map[*planner.Step]bool{}, joined: map[*planner.Step]bool{},
	}, nil
}

// commit makes the gathered event durable. The run begins with its first
// commit, and is numbered if that is for an effect or a failure.
func (r *run) commit() error {
	event := r.next
	r.next, event.Time = state.Event{}, r.Now()
	if slices.ContainsFunc(event.Owed, isReboot) {
		event.Boot = r.boot()
	}
	if r.record == nil {
		began := r.request.Began
		if event.Ended == nil || len(event.Ended.Failures) > 0 {
			began.Number = r.fold.LastRun + 1
		}
		event.Began = &began
	}
	if err := r.journal.Append(event); err != nil {
		return err
	}
	if r.record == nil {
		r.record = r.fold.Open
	}
	return nil
}

// fail notes a failure. It returns errFailed unless the task fails alone.
func (r *run) fail(id tasks.ID, err error, alone bool) error {
	failure := Failure{Failure: state.Failure{Task: string(id), Message: err.Error()}}
	if output, ok := errors.AsType[*tasks.OutputError](err); ok {
		failure.Output = output.Output
	}
	r.failed[id] = true
	r.Log.Debug().Str("task", string(id)).Err(err).Msg("failed")
	if alone {
		r.report.Failures = append(r.report.Failures, failure)
		return nil
	}
	// What stopped the run is told first.
	r.report.Failures = slices.Insert(r.report.Failures, r.fatal, failure)
	r.fatal++
	return errFailed
}

// waits reports whether a failing task is to be left alone for now, and notes it if so.
func (r *run) waits(id tasks.ID) bool {
	if !slices.Contains(r.request.Waiting, id) {
		return false
	}
	if !r.failed[id] {
		r.failed[id] = true
		r.report.Waiting = append(r.report.Waiting, string(id))
	}
	return true
}

func (r *run) warn(id tasks.ID, messages ...string) {
	for _, message := range messages {
		r.report.Warnings = append(r.report.Warnings, Warning{Task: id, Message: message})
	}
}

func (r *run) skip(id tasks.ID, action tasks.Action, reason string) {
	r.report.Skipped = append(r.report.Skipped, state.Skipped{Task: string(id), Action: string(action), Reason: reason})
}

// store makes content durable, as it must be before an event names it.
func (r *run) store(ctx context.Context, digests []content.Digest) error {
	digests = slices.DeleteFunc(digests, func(d content.Digest) bool { return d == "" || r.stored[d] })
	if err := r.journal.Content().Persist(ctx, digests); err != nil {
		return err
	}
	if len(r.stored) == 0 {
		r.stored = make(map[content.Digest]bool, len(digests))
	}
	for _, digest := range digests {
		r.stored[digest] = true
	}
	return nil
}
