package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"nodectl/migrations"
)

// rebuild writes a new database from what was saved of the old one.
type rebuild struct {
	*salvage
	links []link
	chain *chainCheck
	// event is the repair's own, which closes the new chain.
	event Event
	done  *Repaired
}

// next returns an event of the new chain as it is to be stored. A lost one gets a stand-in.
func (b *rebuild) next(p *replay) (e *Event, stored []byte, hash string, err error) {
	if link := b.links[p.Seq]; !link.lost {
		if stored, err = b.read(link.copyOf); err == nil {
			e, hash, err = decodeEvent(stored)
		}
		return e, stored, hash, err
	}
	e = &Event{
		Seq: p.Seq + 1, Format: migrations.Current(), Prev: p.Hash, Time: b.event.Time.UTC(),
		Note: &Note{Recovery: &Recovery{Gap: true, Hash: b.links[p.Seq].hash}},
	}
	stored, hash, err = encodeEvent(e)
	return e, stored, hash, err
}

// rehearse counts as lost any event that cannot be folded, so that fill cannot fail on one.
func (b *rebuild) rehearse() error {
	p := newReplay()
	for i := range b.links {
		e, _, hash, err := b.next(p)
		if err != nil {
			return err
		}
		before := p.Hash
		if _, err := p.add(e, hash); err != nil {
			b.links[i].lost, p.Seq, p.Hash = true, uint64(i), before
			if e, _, hash, err = b.next(p); err == nil {
				_, err = p.add(e, hash)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *rebuild) fill(db *bolt.DB) error {
	if err := errors.Join(b.rehearse(), migrations.Create(db)); err != nil {
		return err
	}
	p, derived := newReplay(), newTables()
	for p.Seq < uint64(len(b.links)) {
		if err := db.Update(func(tx *bolt.Tx) error { return b.copyEvents(packed(tx, eventsBucket), p, derived) }); err != nil {
			return err
		}
	}
	if err := errors.Join(putFold(derived.bucket, p.Fold), b.account(p)); err != nil {
		return err
	}
	return db.Update(func(tx *bolt.Tx) error {
		for name, table := range derived {
			for _, key := range slices.Sorted(maps.Keys(table)) {
				if err := packed(tx, []byte(name)).Put([]byte(key), table[key]); err != nil {
					return err
				}
			}
		}
		return record(tx, p.Fold, &b.event)
	})
}

func (b *rebuild) copyEvents(events bucket, p *replay, derived tables) error {
	for size := 0; size < bulkCommit && p.Seq < uint64(len(b.links)); {
		e, stored, hash, err := b.next(p)
		if err != nil {
			return err
		}
		run, err := p.add(e, hash)
		if err == nil {
			err = errors.Join(events.Put(numberKey(e.Seq), stored), putRun(derived.bucket, p.Fold, run))
		}
		if err != nil {
			return err
		}
		b.chain.add(e, hash)
		size += len(stored)
	}
	return nil
}

// account writes what was lost into the repair's event and, where the fold
// cannot be had from the events, what is still known in its place.
func (b *rebuild) account(p *replay) (err error) {
	var lost []span
	for i, link := range b.links {
		if link.lost {
			lost, b.done.LostEvents = extend(lost, uint64(i+1)), b.done.LostEvents+1
		}
	}
	b.done.Rebuilt, b.done.SavedEvents = true, len(b.links)-b.done.LostEvents
	note, recovery := b.event.Note, &Recovery{Seal: b.chain.seal()}
	note.Recovery = recovery
	note.Message = fmt.Sprintf("rebuilt the database from %s", count(b.done.SavedEvents, "event"))
	for _, gap := range lost {
		note.Message += "; lost " + gap.String()
	}
	switch {
	case !p.blind && len(b.links) > 0:
		return nil
	case b.head != nil && b.head.Seq == p.Seq && b.head.Hash == p.Hash:
		recovery.Head = b.head
		recovery.Records, err = decodeRecords(b.records)
		b.done.Disowned = !bytes.Equal(b.count, sealCount(len(b.records)))
		if b.head.OpenAt != p.OpenAt {
			b.cutShort(recovery.Head)
		}
	default:
		// What the saved events say may have been undone by the lost ones: a task
		// that was forgotten would be deleted. So nothing is claimed any more.
		recovery.Head = &Head{LastRun: max(p.LastRun, b.newest.LastRun)}
		b.done.Disowned = true
		b.done.pause(recovery.Head, note.User, "the journal lost track of what nodectl owns")
	}
	return err
}

// cutShort closes an open run that can be neither finished nor undone, since some of it is lost.
func (b *rebuild) cutShort(head *Head) {
	if head.OpenAt != 0 {
		head.Stray = cmp.Or(head.Stray, &Stray{Run: head.LastRun, Before: head.OpenAt - 1})
		head.OpenAt = 0
		head.carryDebts()
		b.done.pause(head, b.event.Note.User, fmt.Sprintf("run %d was interrupted, and part of its record is lost", head.LastRun))
	}
}
