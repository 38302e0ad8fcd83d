package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Fold is all that follows from the events up to some point.
type Fold struct {
	Head
	// Open is the run that has not ended, or nil.
	Open *Run

	records map[string][]byte
	dirty   map[string]bool
}

// NewFold returns the fold of no events.
//
// Deprecated: It is internal to nodectl. Use Reader.Fold.
func NewFold() *Fold { return &Fold{records: map[string][]byte{}, dirty: map[string]bool{}} }

// add folds in the next event, and returns the run it belongs to, if any.
func (f *Fold) add(e *Event, hash string) (*Run, error) {
	if e.Seq != f.Seq+1 || e.Prev != f.Hash {
		return nil, fmt.Errorf("event %d does not follow event %d", e.Seq, f.Seq)
	}
	f.Seq, f.Hash = e.Seq, hash
	if e.Note != nil {
		f.note(e.Note)
		return nil, nil
	}
	if (e.Began == nil) == (f.Open == nil) {
		return nil, fmt.Errorf("event %d neither begins a run nor belongs to one", e.Seq)
	}
	if e.Began != nil {
		f.begin(e)
	}
	run := f.Open
	if err := run.add(e); err != nil {
		return nil, err
	}
	f.clearPaid(e.Paid)
	f.Concealed = append(f.Concealed, e.Concealed...)
	if e.Undoing != nil {
		f.Debts = slices.DeleteFunc(f.Debts, func(debt Debt) bool { return !debt.Repair })
	}
	if e.Committed {
		f.commit(run)
	}
	f.owe(e.Owed)
	if f.Boot = cmp.Or(e.Boot, f.Boot); len(f.Debts) == 0 {
		f.Boot = ""
	}
	for _, target := range e.Paying {
		if !slices.Contains(f.Attempted, target) {
			f.Attempted = append(f.Attempted, target)
		}
	}
	if e.Ended != nil {
		return run, f.end(run, e.Ended)
	}
	return run, nil
}

func (f *Fold) begin(e *Event) {
	f.Open, f.OpenAt = newRun(e), e.Seq
	f.LastRun = max(f.LastRun, e.Began.Number)
	if !e.Began.Trial.IsZero() {
		f.Trial = &Trial{Run: e.Began.Number, Deadline: e.Began.Trial, BootID: e.Began.BootID, Before: e.Seq - 1, Applied: f.Applied}
	}
}

// commit puts a run's spec in force.
func (f *Fold) commit(run *Run) {
	switch {
	case run.Back != nil:
		f.holdLeftBehind(run)
		if f.Trial != nil {
			// A trial that was never confirmed was no success.
			f.Applied = f.Trial.Applied
		}
		f.InForce, f.Trial = run.Back.InForce, nil
	case f.InForce.Same(run.Spec):
		f.InForce.Spec = run.Spec
	default:
		before := run.First - 1
		if f.Stray != nil {
			before = f.Stray.Before
		}
		f.InForce = InForce{Spec: run.Spec, Run: run.Number, Before: before}
		f.Held, f.Refused = nil, nil
	}
	if run.FromSources {
		f.Applied = run.Spec
	}
	if run.LiftsHolds {
		f.Held, f.Refused = nil, nil
	}
	if run.Mode != Repair {
		f.Stray, f.Forgotten = nil, nil
	}
}

// holdLeftBehind holds what a rollback leaves, and frees the spec it returns to.
func (f *Fold) holdLeftBehind(run *Run) {
	f.Held = slices.DeleteFunc(f.Held, func(h Hold) bool { return h.Identity == run.Spec.Identity })
	left := []Spec{f.InForce.Spec}
	if f.Stray != nil {
		left = append(left, f.Stray.Spec)
	}
	for _, spec := range left {
		if !spec.Same(run.Spec) {
			f.hold(spec, run, causeRolledBack)
		}
	}
}

func (f *Fold) end(run *Run, ended *Ended) error {
	if run.Committed {
		f.Failing = streaks(f.Failing, ended, run.Finished)
		if len(f.Failing)+len(ended.Failures) == 0 {
			f.Stray = nil
		}
	} else {
		f.refuse(run)
	}
	if !run.Committed && !slices.ContainsFunc(run.Steps, func(s Step) bool { return s.Stands() && !s.Repair }) {
		// Nothing of the spec is left, so nothing that it took on is nodectl's. Only repairs stand.
		maps.DeleteFunc(run.trails, func(task string, _ *trail) bool { return run.LastStep(task) == nil || !run.LastStep(task).Stands() })
	}
	if err := f.keepTrails(); err != nil {
		return err
	}
	f.carryDebts()
	f.Open, f.OpenAt = nil, 0
	switch {
	case run.Number == 0:
	case f.repeats(run):
		// The number goes back: the same failure again only raises a counter.
		f.LastRun = f.Latest.Number
		f.Latest.Repeats++
		f.Latest.LastRepeat = run.Finished
	default:
		summary := run.Summary
		f.Latest = &summary
	}
	return nil
}

// refuse records a run whose spec did not come into force.
func (f *Fold) refuse(run *Run) {
	streak := Streak{Of: run.Spec.Identity, Count: 1, Last: run.Finished}
	if f.Refused != nil && f.Refused.Of == streak.Of {
		streak.Count += f.Refused.Count
	}
	if len(run.Failures) > 0 {
		streak.Message = run.Failures[0].Message
	}
	f.Refused = &streak
	touched := run.Touched()
	if run.Undoing != nil && touched && run.Mode == Change && f.InForce.Identity != "" && !f.InForce.Same(run.Spec) {
		f.hold(run.Spec, run, causeUndone)
	}
	if run.Result != RolledBack && touched {
		if f.Stray == nil {
			f.Stray = &Stray{Before: run.First - 1}
		}
		f.Stray.Run, f.Stray.Spec = run.Number, run.Spec
		if run.Undoing == nil {
			f.pauseAfter(run)
		}
	} else if f.Trial != nil && f.Trial.Before == run.First-1 {
		f.Trial = nil
	}
}

// repeats reports whether a run only failed as the one before it did.
func (f *Fold) repeats(run *Run) bool {
	last := f.Latest
	if last == nil || last.Number+1 != run.Number || len(run.Failures) == 0 || run.Result != last.Result ||
		!run.Spec.Same(last.Spec) || !slices.Equal(run.Failures, last.Failures) || run.Committed && run.Mode != Repair {
		return false
	}
	if run.leftAMark() {
		return false
	}
	if !run.Committed {
		return f.Stray == nil || f.Stray.Run != run.Number
	}
	failed := func(task string) bool {
		return slices.ContainsFunc(run.Failures, func(f Failure) bool { return f.Task == task })
	}
	for task := range run.reported {
		if !failed(task) {
			return false
		}
	}
	return true
}

func streaks(before []Streak, ended *Ended, now time.Time) []Streak {
	var after []Streak
	counts := map[string]int{}
	for _, streak := range before {
		if slices.Contains(ended.Waiting, streak.Of) {
			after = append(after, streak)
			counts[streak.Of] = -1
		} else {
			counts[streak.Of] = streak.Count
		}
	}
	for _, failure := range ended.Failures {
		if count := counts[failure.Task]; failure.Task != "" && count >= 0 {
			after = append(after, Streak{Of: failure.Task, Count: count + 1, Last: now, Message: failure.Message})
			counts[failure.Task] = -1
		}
	}
	return after
}

func (f *Fold) note(note *Note) {
	f.foldClaims(note)
	f.Concealed = append(f.Concealed, note.Concealed...)
	for _, task := range note.Forget {
		f.setRecord(task, nil)
		f.Forgotten = append(f.Forgotten, task)
		f.Debts = slices.DeleteFunc(f.Debts, func(debt Debt) bool { return debt.Target == task })
		f.Failing = slices.DeleteFunc(f.Failing, func(streak Streak) bool { return streak.Of == task })
	}
	if note.Pause != nil || note.Unpause {
		f.Pause = note.Pause
	}
	if note.Follow != nil {
		f.Applied = *note.Follow
	}
	if note.Confirm {
		f.Trial = nil
	}
}
