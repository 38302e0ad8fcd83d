package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"nodectl/internal/storage/content"
)

// role is what some content is kept for. The later, the worse its loss.
type role int

const (
	// ifStored is kept but not demanded: retention in format 1 may have dropped it.
	ifStored role = iota + 1
	forHistory
	forRollback
	forPresent
	asFound
)

// use is the weightiest reason to keep some content.
type use struct {
	role role
	task string
}

// liveSet is the content that a horizon promises. Collect keeps it and Verify demands it.
type liveSet struct {
	uses map[content.Digest]use
	// specs are the resolved specs that are kept with all they name.
	specs      map[content.Digest]role
	unreadable []unreadableSpec
}

type unreadableSpec struct {
	digest content.Digest
	err    error
}

func (l *liveSet) has(digest content.Digest) bool { return l.uses[digest].role != 0 }

func (l *liveSet) keep(role role, task string, digests ...content.Digest) {
	for _, digest := range digests {
		if old := l.uses[digest]; digest != "" && (role > old.role || role == old.role && old.task == "") {
			l.uses[digest] = use{role: role, task: task}
		}
	}
}

func (l *liveSet) keepSpec(role role, spec Spec) {
	l.keep(role, "", spec.Tasks, spec.Inputs)
	if spec.Tasks != "" {
		l.specs[spec.Tasks] = max(role, l.specs[spec.Tasks])
	}
}

func (l *liveSet) keepEvent(role role, e *Event) {
	if e.Began != nil {
		l.keep(role, "", e.Began.Spec.Tasks, e.Began.Spec.Inputs)
	}
	for _, evidence := range e.Evidence {
		l.keep(role, evidence.Task, evidence.Seen.Content...)
	}
	for i := range e.Effects {
		path := e.Effects[i].Path()
		l.keep(role, path, e.Effects[i].Before.Content()...)
		l.keep(role, path, e.Effects[i].After.Content()...)
	}
	for task, record := range e.Reinstated {
		l.keepRecord(role, role, task, record)
	}
	for _, adoption := range e.Adopted {
		l.keep(role, adoption.Task, adoption.Seen.Content...)
	}
	for i := range e.Intents {
		intent := &e.Intents[i]
		l.keep(role, intent.Task, intent.Before.Content...)
		l.keep(role, intent.Task, intent.After.Content...)
		if intent.Found != nil {
			l.keep(role, intent.Task, intent.Found.Content...)
		}
	}
}

// census gathers a live set as the events go by.
type census struct {
	liveSet
	horizon *horizon
	records map[string]Record
	// unkept are the records that have changed since the last point to return to.
	unkept map[string]bool
	// originals are the first tenure of every task there has ever been.
	originals map[string]Tenure
	places    placeCensus
}

// live works out what must be in the store after the event last.
func (r *Reader) live(ctx context.Context, last uint64, h *horizon, needs Needs) (*liveSet, error) {
	if needs == nil {
		return nil, errors.New("internal error: nothing says what a spec needs")
	}
	c := &census{
		liveSet: liveSet{uses: map[content.Digest]use{}, specs: map[content.Digest]role{}},
		horizon: h, records: map[string]Record{}, unkept: map[string]bool{}, originals: map[string]Tenure{}, places: newPlaceCensus(),
	}
	p, err := r.replay(last, func(p *replay, e *Event, run *Run) error {
		return errors.Join(context.Cause(ctx), c.add(p, e, run))
	})
	if err != nil {
		return nil, err
	}
	c.keepPresent(p.Fold)
	c.places.keepTargets(&c.liveSet)
	if p.Open != nil {
		err = r.Events(p.OpenAt, last, func(e *Event, _ string) error { c.keepEvent(forPresent, e); return nil })
	}
	for _, spec := range slices.Sorted(maps.Keys(c.specs)) {
		digests, err := needs(spec)
		if err != nil {
			c.unreadable = append(c.unreadable, unreadableSpec{digest: spec, err: err})
		}
		c.keep(c.specs[spec], "", digests...)
	}
	return &c.liveSet, err
}

func (c *census) add(p *replay, e *Event, run *Run) error {
	// Above the floor, this keeps all that any rollback needs.
	if e.Seq > c.horizon.Floor {
		c.keepEvent(forHistory, e)
	}
	if e.Ended != nil && run != nil {
		c.places.addRun(run, &c.liveSet)
	}
	if e.Note != nil {
		for _, task := range e.Note.Forget {
			c.places.forget(task, &c.liveSet)
		}
	}
	if p.blind || p.Open != nil && e.recovery().Head == nil {
		return nil
	}
	for task := range p.dirty {
		record, err := decodeRecord(p.records[task])
		if err != nil {
			return fmt.Errorf("cannot read the record of %s: %w", task, err)
		}
		c.records[task], c.unkept[task] = record, true
		if first, known := c.originals[task]; len(record.Tenures) > 0 && (!known || first.Since == record.Tenures[0].Since) {
			c.originals[task] = record.Tenures[0]
		}
	}
	p.dirty = map[string]bool{}
	if c.horizon.covers(e.Seq) {
		c.keepSpec(forRollback, p.InForce.Spec)
		for task := range c.unkept {
			c.keepRecord(forRollback, forRollback, task, c.records[task])
		}
		if e.Seq <= c.horizon.Floor {
			c.places.markPoint()
		}
		c.unkept = map[string]bool{}
	}
	return nil
}

func (l *liveSet) keepRecord(last, found role, task string, record Record) {
	l.keep(last, task, record.Last.Content...)
	for _, tenure := range record.Tenures {
		l.keep(found, task, tenure.Found.Content...)
	}
}

func (c *census) keepPresent(fold *Fold) {
	for task, record := range c.records {
		c.keepRecord(forPresent, asFound, task, record)
		c.keep(forRollback, "", record.DeclaredIn)
	}
	for task, tenure := range c.originals {
		c.keep(forHistory, task, tenure.Found.Content...)
	}
	c.keepSpec(forPresent, fold.InForce.Spec)
	c.keep(forPresent, "", fold.Applied.Tasks, fold.Applied.Inputs)
	if fold.Trial != nil {
		c.keep(forPresent, "", fold.Trial.Applied.Tasks, fold.Trial.Applied.Inputs)
	}
	if fold.Stray != nil {
		c.keepSpec(forPresent, fold.Stray.Spec)
	}
	if fold.Open != nil {
		c.keepSpec(forPresent, fold.Open.Spec)
	}
}
