package executor

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
)

// effectSize is about what an effect, or an intent without its states, takes in the journal.
const effectSize = 450

// undoLog puts the writes of some jobs in the journal. It implements effect.Log.
type undoLog struct {
	// mutex stands in for the run's own goroutine, which waits for the jobs.
	mutex sync.Mutex
	run   *run
	// steps has the step of each task. Writes that name no task go to the step first.
	steps map[string]int
	first int
	jobs  []*job
}

// withUndoLog returns the context in which jobs write. Interrupt ends their long reads.
func (r *run) withUndoLog(ctx, interrupt context.Context, jobs []*job) context.Context {
	log := &undoLog{run: r, jobs: jobs, steps: make(map[string]int, len(jobs))}
	for _, j := range slices.Backward(jobs) {
		log.steps[string(j.ID)], log.first = j.step, j.step
	}
	return effect.WithRun(ctx, effect.Run{Log: log, Token: r.token(), Undoing: r.undoing(), Interrupt: interrupt})
}

// token is empty for a run that format 1 began, whose temporary files have none in their names.
func (r *run) token() string {
	if len(r.record.Steps) > 0 && r.record.Steps[0].Unlogged {
		return ""
	}
	return strconv.FormatInt(r.record.Started.UnixNano(), 36)
}

func (l *undoLog) Store(ctx context.Context, digests []content.Digest) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.run.store(ctx, digests)
}

func (l *undoLog) Record(effects []effect.Effect) (first int, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	r := l.run
	for i := range effects {
		step, known := l.steps[effects[i].Task]
		if !known {
			step = l.first
		}
		effects[i].Step, effects[i].Undo = step, r.undoing()
	}
	if !r.undoing() {
		if err := r.journal.Reserve(len(effects) * effectSize); err != nil {
			return 0, err
		}
	}
	first, r.next.Effects = len(r.record.Logged()), effects
	return first, r.commit()
}

func (l *undoLog) Cancel(number int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.run.next.Cancelled = append(l.run.next.Cancelled, number)
}

func (l *undoLog) NoteLasting(task, reason string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, j := range l.jobs {
		if string(j.ID) == task && !slices.Contains(j.lasting, reason) {
			j.lasting = append(j.lasting, reason)
		}
	}
}

// hasWritten reports whether a step has an effect that was not cancelled.
func (r *run) hasWritten(step int) bool {
	for number, e := range r.record.Logged() {
		if e.Step == step && !e.Staging && !slices.Contains(r.next.Cancelled, number) {
			return true
		}
	}
	return false
}

// clearStaged removes the temporary files that the run had when it was interrupted.
func (r *run) clearStaged(ctx context.Context) {
	var places []effect.Place
	for _, e := range r.record.Logged() {
		if step := &r.record.Steps[e.Step]; step.Outcome == nil || e.Undo && step.Restored == nil {
			places = append(places, e.Place)
		}
	}
	if restorer := r.Kinds.Restorer(); restorer != nil && len(places) > 0 {
		restorer.ClearStaged(r.withUndoLog(ctx, ctx, nil), places)
	}
}

// dropDisplaced gives up what the run has kept for its undo. The store has the same bytes, so a failure only warns.
func (r *run) dropDisplaced(ctx context.Context, over bool) {
	restorer := r.Kinds.Restorer()
	if restorer == nil || r.record == nil {
		return
	}
	var filesystems []string
	for _, e := range r.record.Logged() {
		if filesystem := e.Place.Filesystem(); e.Before.Exists() && !slices.Contains(filesystems, filesystem) {
			filesystems = append(filesystems, filesystem)
		}
	}
	if len(filesystems) == 0 {
		return
	}
	if err := restorer.DropDisplaced(r.withUndoLog(ctx, ctx, nil), filesystems, over); err != nil {
		r.warn("", err.Error())
	}
}
