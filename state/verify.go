package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"nodectl/migrations"
)

// Grade says how bad a finding is.
type Grade string

// Damage must be repaired. A warning is of a loss that a repair has already accounted for.
const (
	Damage  Grade = "damage"
	Warning Grade = "warning"
)

// Finding is something that Verify found, and what to do about it.
type Finding struct {
	Grade   Grade  `json:"grade"`
	Message string `json:"message"`
	Next    string `json:"next,omitempty"`
}

// Verdict is the result of Verify.
type Verdict struct {
	// Events and Head are the length of the sound part of the chain, and its last hash.
	Events uint64 `json:"events"`
	Head   string `json:"head"`
	// HeadAt is the event that has the hash asked about, or 0.
	HeadAt uint64 `json:"headAt,omitempty"`
	// Pieces and Bytes measure the sound content.
	Pieces   int       `json:"pieces"`
	Bytes    int64     `json:"bytes"`
	Findings []Finding `json:"findings"`
}

// Damaged reports whether any finding is of damage.
func (v *Verdict) Damaged() bool {
	return slices.ContainsFunc(v.Findings, func(f Finding) bool { return f.Grade == Damage })
}

const repairCommand = "nodectl verify --repair"

func (v *Verdict) add(grade Grade, next, format string, args ...any) {
	v.Findings = append(v.Findings, Finding{Grade: grade, Message: fmt.Sprintf(format, args...), Next: next})
}

// note turns damage into a finding, and returns any other error.
func (v *Verdict) note(err error) error {
	if damage, ok := errors.AsType[*DamageError](err); ok {
		v.add(Damage, repairCommand, "%s: %v", damage.Path, damage.Err)
		return nil
	}
	return err
}

// Inspection says how to verify or repair.
type Inspection struct {
	// Head, if set, is a hash or the start of one that must be on the chain.
	Head  string
	Needs Needs
	// Holder and Wait are as for Lock.
	Holder string
	Wait   time.Duration
}

// Verify checks the database's pages, the hash chain, the derived state and all
// stored content. It keeps runs out meanwhile, and changes nothing. An error
// means that it could not look, not that it found damage.
func (r *Reader) Verify(ctx context.Context, how Inspection) (*Verdict, error) {
	lock, err := acquire(ctx, r.Dir(), how.Holder, how.Wait)
	switch {
	case err == nil:
		defer lock.Close()
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EROFS):
		return nil, err
	}
	return r.verify(ctx, how)
}

func (r *Reader) verify(ctx context.Context, how Inspection) (*Verdict, error) {
	r.store.Refresh()
	v := &Verdict{Findings: []Finding{}}
	chain := newChainCheck(how.Head)
	err := r.verifyDatabase(ctx, chain)
	v.Events, v.Head, v.HeadAt = chain.seq, chain.hash, chain.wantAt
	sound := err == nil
	if err := v.note(err); err != nil {
		return nil, err
	}
	chain.report(v, sound)
	return v, r.verifyContent(ctx, v, sound, how.Needs)
}

// verifyDatabase returns a DamageError for the first damage it finds.
func (r *Reader) verifyDatabase(ctx context.Context, chain *chainCheck) error {
	var format int
	var last uint64
	err := r.db.view(everyPage, func(tx *bolt.Tx) (err error) {
		if format, err = migrations.Format(tx); err != nil {
			return err
		}
		events := tx.Bucket(eventsBucket)
		if events == nil {
			return fmt.Errorf("the bucket %q is missing", eventsBucket)
		}
		last = uint64(events.Stats().KeyN)
		return nil
	})
	if err != nil || format == 0 {
		return err
	}
	derived := newTables()
	p, err := r.replay(last, func(p *replay, e *Event, run *Run) error {
		chain.add(e, p.Hash)
		return errors.Join(context.Cause(ctx), putRun(derived.bucket, p.Fold, run))
	})
	if err == nil {
		err = putFold(derived.bucket, p.Fold)
	}
	if err != nil {
		return err
	}
	if p.blind {
		return r.db.damaged(errors.New("events are marked as lost, and no repair accounts for them"))
	}
	if err := r.db.witness().check(&p.Head); err != nil {
		return r.db.damaged(err)
	}
	return r.db.view(reading(), derived.compare)
}

func (t tables) compare(tx *bolt.Tx) error {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		stored, count := tx.Bucket([]byte(name)), 0
		if stored == nil {
			return fmt.Errorf("the bucket %q is missing", name)
		}
		err := stored.ForEach(func(key, value []byte) error {
			if want, ok := t[name][string(key)]; !ok || !bytes.Equal(value, want) {
				return fmt.Errorf("%.80q in the bucket %q does not follow from the events", key, name)
			}
			count++
			return nil
		})
		if err != nil {
			return err
		}
		if count != len(t[name]) {
			return fmt.Errorf("the bucket %q has %d entries, and the events make %d", name, count, len(t[name]))
		}
	}
	return nil
}
