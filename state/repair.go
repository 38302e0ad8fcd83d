package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
)

const (
	damagedName = "damaged"
	cacheName   = "cache"
)

// Repaired is what Repair found and did.
type Repaired struct {
	// Found is the damage that called for it.
	Found []Finding `json:"found"`
	// KeptIn is the folder that holds the damaged files, if any were there to keep.
	KeptIn string `json:"keptIn,omitempty"`

	Rebuilt     bool `json:"rebuilt"`
	SavedEvents int  `json:"savedEvents"`
	LostEvents  int  `json:"lostEvents"`
	// LostContent counts the pieces of content that are newly known to be gone.
	LostContent int `json:"lostContent"`
	// Disowned means that some or all tasks may no longer be known to be nodectl's.
	// The next apply takes them on as it finds them.
	Disowned bool `json:"disowned"`
	// Paused says why the repair paused reconcile, if it did.
	Paused string `json:"paused,omitempty"`
}

func (r *Repaired) pause(head *Head, user, why string) {
	r.Paused, head.Pause = why, &Pause{User: user, Message: why}
}

// repair is one call of Repair.
type repair struct {
	*Reader
	needs Needs
	actor Actor
	now   time.Time
	aside string
	done  Repaired
}

// Repair makes a damaged state folder sound again, and returns the verdict on the
// result. Where there is nothing to repair, it changes nothing and the first
// result is nil. It does not touch the node, and can be interrupted and run again.
func (r *Reader) Repair(ctx context.Context, how Inspection, actor Actor, now time.Time) (*Repaired, *Verdict, error) {
	lock, err := acquire(ctx, r.Dir(), how.Holder, how.Wait)
	if err == nil {
		defer lock.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	verdict, err := r.verify(ctx, how)
	if err != nil {
		return nil, nil, err
	}
	x := &repair{Reader: r, needs: how.Needs, actor: actor, now: now}
	x.done.Found = slices.DeleteFunc(slices.Clone(verdict.Findings), func(f Finding) bool { return f.Next != repairCommand })
	if len(x.done.Found) == 0 {
		return nil, verdict, nil
	}
	if err := x.run(ctx); err != nil {
		return nil, nil, fmt.Errorf("cannot repair %s: %w", r.Dir(), err)
	}
	verdict, err = r.verify(ctx, how)
	return &x.done, verdict, err
}

func (x *repair) run(ctx context.Context) error {
	x.aside = filepath.Join(x.Dir(), damagedName, x.now.UTC().Format("20060102T150405.000000000Z"))
	// What is cached may rest on what is about to be found lost.
	if err := errors.Join(os.RemoveAll(filepath.Join(x.Dir(), cacheName)), durable.SweepTemp(x.Dir())); err != nil {
		return err
	}
	err := x.verifyDatabase(ctx, newChainCheck(""))
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		err = x.mendDatabase(ctx)
	}
	if err == nil {
		err = x.mendContent(ctx)
	}
	if _, err := os.Stat(x.aside); err == nil {
		x.done.KeptIn = x.aside
	}
	return err
}

// keep links a damaged file, if it is there, into the folder set aside.
func (x *repair) keep(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(durable.MkdirAll(filepath.Dir(x.aside)), durable.MkdirAll(x.aside)); err != nil {
		return err
	}
	return errors.Join(os.Link(path, filepath.Join(x.aside, filepath.Base(path))), durable.Sync(x.aside))
}

func (x *repair) mendDatabase(ctx context.Context) error {
	saved, err := x.salvage(ctx)
	if err != nil {
		return err
	}
	defer saved.file.Close()
	b := &rebuild{salvage: saved, event: Event{Time: x.now, Note: &Note{Actor: x.actor}}, chain: newChainCheck(""), done: &x.done}
	if b.links, err = saved.pickLinks(); err != nil {
		return err
	}
	if err := x.keep(x.db.path()); err != nil {
		return err
	}
	return x.db.replace(func(db *bolt.DB) error {
		if err := b.fill(db); err != nil || !x.done.Disowned && x.done.LostEvents == 0 {
			return err
		}
		// Retention would drop what only the lost events named, the node's original files among it.
		return errors.Join(durable.MkdirAll(filepath.Dir(x.aside)), x.store.Preserve(x.aside))
	})
}

func (x *repair) mendContent(ctx context.Context) error {
	j := &Journal{Reader: x.Reader}
	if err := j.load(nil); err != nil {
		return err
	}
	x.db.writeHighWaterMark(&j.fold.Head)
	inventory, err := x.store.Check(ctx)
	if err == nil && inventory.Damaged() > 0 {
		err = errors.Join(durable.MkdirAll(filepath.Dir(x.aside)), x.store.SetAside(inventory, x.aside))
	}
	if err != nil {
		return err
	}
	crash.Point("content set aside")
	h, err := x.readHorizon()
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		// With no horizon, what retention dropped counts as lost.
		err = x.keep(x.horizonPath())
	}
	if err == nil {
		err = x.leaveLostSpecs(j, inventory)
	}
	if err != nil {
		return err
	}
	live, err := x.live(ctx, j.fold.Seq, h, x.needs)
	if err != nil {
		return err
	}
	missing := live.missing(inventory)
	for _, digest := range missing {
		if _, known := slices.BinarySearch(h.Lost, digest); !known {
			x.done.LostContent++
		}
	}
	if x.done.LostContent > 0 {
		if err := j.Append(x.note("lost "+count(x.done.LostContent, "piece")+" of content", nil)); err != nil {
			return err
		}
	}
	h.Lost = missing
	return x.writeHorizon(h)
}

func (x *repair) note(message string, recovery *Recovery) Event {
	note := &Note{Actor: x.actor, Recovery: recovery}
	note.Message = message
	return Event{Time: x.now, Note: note}
}

// leaveLostSpecs stops the fold from resting on a spec that is gone: every
// later run would fail on reading it. The records, and so all ownership, stay.
func (x *repair) leaveLostSpecs(j *Journal, inventory *content.Inventory) error {
	gone := func(digest content.Digest) bool { return digest != "" && !inventory.Sound[digest] }
	lost := func(spec Spec) bool { return gone(spec.Tasks) || gone(spec.Inputs) }
	if open := j.fold.Open; open != nil && (gone(open.Spec.Tasks) || lost(j.fold.InForce.Spec)) {
		ended := &Ended{Result: Failed, Failures: []Failure{{Message: "it cannot be resumed: a stored spec is lost"}}}
		if err := j.Append(Event{Time: x.now, Ended: ended}); err != nil {
			return err
		}
	}
	head := j.fold.Head
	if !lost(head.InForce.Spec) && !lost(head.Applied) && (head.Trial == nil || !lost(head.Trial.Applied)) {
		return nil
	}
	if lost(head.InForce.Spec) {
		head.InForce.Spec = Spec{}
		x.done.pause(&head, x.actor.User, "the spec in force is lost")
	}
	if head.Trial != nil && lost(head.Trial.Applied) {
		head.Trial = new(*head.Trial)
		head.Trial.Applied = Spec{}
	}
	if lost(head.Applied) {
		// reconcile would fall back on the default sources, which may hold another spec.
		head.Applied = Spec{}
		x.done.pause(&head, x.actor.User, "the spec last applied is lost")
	}
	records, err := decodeRecords(j.fold.records)
	if err != nil {
		return err
	}
	return j.Append(x.note("gave up a stored spec that is lost", &Recovery{Head: &head, Records: records}))
}
