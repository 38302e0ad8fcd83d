package state

import (
	"iter"
	"maps"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
)

// This file reads the undo log: the effects that events hold. Package effect says what they mean.

// firstLoggedFormat is the first format with an undo log.
const firstLoggedFormat = 2

// Effects returns the writes that the run has made, or may have made, in order.
//
// Deprecated: It is internal to nodectl.
func (r *Run) Effects() []effect.Effect {
	made := make([]effect.Effect, 0, len(r.effects))
	for number := range r.effects {
		if r.wasMade(number) {
			made = append(made, r.effects[number])
		}
	}
	return made
}

func (r *Run) wasMade(number int) bool { return !r.cancelled[number] && !r.effects[number].Staging }

// Logged returns all that the run has put in the undo log. An effect's number is its index.
//
// Deprecated: It is internal to nodectl.
func (r *Run) Logged() []effect.Effect { return r.effects }

// WriterOf describes a step for the undo log.
//
// Deprecated: It is internal to nodectl.
func (r *Run) WriterOf(step int) effect.Writer {
	s := &r.Steps[step]
	return effect.Writer{
		Run: r.Number, Task: s.Task, PartOf: s.PartOf, Implicit: s.Implicit, Drift: s.Drift,
		Succeeded: s.Succeeded() && s.Restored == nil, Derived: s.Unlogged,
	}
}

// Lasting returns the effects that a rollback has to take back: all but those which the run's own undo has.
//
// Deprecated: It is internal to nodectl.
func (r *Run) Lasting() iter.Seq[*effect.Effect] {
	// After an undo that failed in part, the steps that it did restore may share places with the others.
	allLast := slices.ContainsFunc(r.Steps, func(s Step) bool { return !s.Repair && s.Stands() })
	return func(yield func(*effect.Effect) bool) {
		for number := range r.effects {
			e := &r.effects[number]
			if r.wasMade(number) && (allLast || r.Steps[e.Step].Restored == nil) && !yield(e) {
				return
			}
		}
	}
}

// Surprises returns the effects that destroyed content which their steps had not seen.
//
// Deprecated: It is internal to nodectl.
func (r *Run) Surprises() []effect.Effect {
	seen := map[content.Digest]bool{"": true}
	for i := range r.Steps {
		for _, digest := range r.Steps[i].Before.Content {
			seen[digest] = true
		}
	}
	isExpected := func(e effect.Effect) bool { return e.Shared || e.Amends || seen[e.Before.Digest] }
	// Mostly all are, and a large run is spared the copying of its effects.
	if !slices.ContainsFunc(r.effects, func(e effect.Effect) bool { return !isExpected(e) }) {
		return nil
	}
	return slices.DeleteFunc(r.overwritten(), isExpected)
}

func (r *Run) overwritten() []effect.Effect { return effect.Overwritten(r.Effects()) }

// leftAMark reports whether the run changed or destroyed something that history must be able to show.
func (r *Run) leftAMark() bool {
	for e := range r.Lasting() {
		if r.Steps[e.Step].Succeeded() {
			return true
		}
	}
	return len(r.overwritten()) > 0
}

// Passage is a part of the journal that bears on a rollback. It is one run, or one `forget`.
//
// Deprecated: It is internal to nodectl.
type Passage struct {
	Run       *Run
	Forgotten []string
	// AfterGap means that events were lost to damage. Run then sums up all passages before it, from the records.
	AfterGap bool
}

// Passages visits what happened after one event, which lies between two runs, up to another such event.
//
// Deprecated: It is internal to nodectl.
func (r *Reader) Passages(after, last uint64, visit func(Passage)) error {
	var run *Run
	var gap bool
	return r.Events(after+1, last, func(e *Event, _ string) error {
		switch recovery := e.recovery(); {
		case recovery.Gap:
			run, gap = nil, true
		case recovery.Head != nil && gap:
			gap = false
			visit(Passage{Run: sumOfRecords(recovery.Records, after), AfterGap: true})
		case e.Note != nil:
			visit(Passage{Forgotten: e.Note.Forget})
		case e.Began != nil:
			run = newRun(e)
		}
		if run == nil || e.Note != nil {
			return nil
		}
		if err := run.add(e); err != nil {
			return r.db.damaged(err)
		}
		if e.Ended != nil {
			visit(Passage{Run: run})
			run = nil
		}
		return nil
	})
}

// sumOfRecords makes up a run that takes each task from how it was found after an event to how it was left.
func sumOfRecords(records map[string]Record, after uint64) *Run {
	run := &Run{}
	for _, task := range slices.Sorted(maps.Keys(records)) {
		record := records[task]
		if i := record.After(after); i < len(record.Tenures) {
			intent := Intent{Task: task, Before: record.Tenures[i].Found, After: record.Last}
			run.Steps = append(run.Steps, Step{Intent: intent, Outcome: &Outcome{}, Unlogged: true})
		}
	}
	return run
}
