package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
	"nodectl/migrations"
)

// Journal is a state folder under its run lock. It is not safe for concurrent use.
type Journal struct {
	*Reader
	lock *os.File
	fold *Fold
	// broken is the first failed write. The fold in memory may then be ahead of the disk.
	broken error
	// written is set from the first append on.
	written bool
	// reserved is how much of the database's file has its disk space set aside.
	reserved int64
}

// Lock takes the run lock, waiting for at most wait, and creates or migrates
// the journal. Others who want the lock are told of holder.
func (r *Reader) Lock(ctx context.Context, holder string, wait time.Duration) (*Journal, error) {
	return r.LockAndPrepare(ctx, holder, wait, nil)
}

// LockAndPrepare is Lock, but calls beforeMigration under the lock if the journal has an older
// format. An error from it leaves the journal as it is. It may be nil.
//
// Deprecated: It is internal to nodectl.
func (r *Reader) LockAndPrepare(ctx context.Context, holder string, wait time.Duration, beforeMigration func() error) (*Journal, error) {
	if err := durable.MkdirAll(r.Dir()); err != nil {
		return nil, fmt.Errorf("cannot create the state folder: %w", err)
	}
	lock, err := acquire(ctx, r.Dir(), holder, wait)
	if err != nil {
		return nil, err
	}
	j := &Journal{Reader: r, lock: lock}
	if err := j.load(beforeMigration); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *Journal) load(beforeMigration func() error) (err error) {
	// What was read of the store before the lock was had may be out of date.
	j.store.Refresh()
	exists, err := j.db.exists()
	if err != nil {
		return err
	}
	if !exists {
		j.fold = NewFold()
		if err := j.db.replace(migrations.Create); err != nil {
			return fmt.Errorf("cannot create the journal in %s: %w", j.Dir(), err)
		}
		return nil
	}
	var format int
	if err := j.db.view(reading(), func(tx *bolt.Tx) (err error) { format, err = migrations.Format(tx); return err }); err != nil {
		return err
	}
	if format < migrations.Current() {
		if beforeMigration != nil {
			if err := beforeMigration(); err != nil {
				return err
			}
		}
		if err := j.upgrade(); err != nil {
			return err
		}
	}
	if j.fold, err = j.Fold(); err != nil {
		return err
	}
	return j.db.syncUnwitnessed(&j.fold.Head)
}

func (j *Journal) upgrade() error {
	if err := j.db.view(everyPage, func(*bolt.Tx) error { return nil }); err != nil {
		return err
	}
	return j.db.with(false, func(db *bolt.DB, _ *os.File) error { return migrations.Upgrade(db) })
}

// Close gives the run lock back.
func (j *Journal) Close() error {
	j.freeReserve()
	return j.lock.Close()
}

// Now is the fold so far. Append changes it in place.
func (j *Journal) Now() *Fold { return j.fold }

// WriteError means that an event could not be recorded. No effect may follow it.
type WriteError struct{ Err error }

func (e *WriteError) Error() string { return "cannot write the journal: " + e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// Append makes events, and all that follows from them, durable in one
// transaction. The content they name must be stored already.
//
// Deprecated: It is internal to nodectl. Record changes through an executor.
func (j *Journal) Append(events ...Event) error {
	if j.broken != nil {
		return j.broken
	}
	crash.Point("before commit")
	if err := j.append(events); err != nil {
		j.broken = &WriteError{Err: err}
		return j.broken
	}
	crash.Point("after commit")
	return nil
}

func (j *Journal) append(events []Event) error {
	if !j.written {
		if err := j.db.view(writing, func(*bolt.Tx) error { return nil }); err != nil {
			return err
		}
		j.written = true
	}
	err := j.db.with(false, func(db *bolt.DB, _ *os.File) error {
		return db.Update(func(tx *bolt.Tx) error {
			for _, e := range events {
				if err := record(tx, j.fold, &e); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err == nil {
		j.db.writeHighWaterMark(&j.fold.Head)
	}
	return err
}

// record stores the next event and brings the derived buckets up to date with it.
func record(tx *bolt.Tx, fold *Fold, e *Event) error {
	e.Seq, e.Prev, e.Format, e.Time = fold.Seq+1, fold.Hash, migrations.Current(), e.Time.UTC()
	stored, hash, err := encodeEvent(e)
	// JSON replaces what is not UTF-8, and the fold must be that of the stored event.
	if err == nil && bytes.Contains(stored, []byte(`\ufffd`)) {
		e, _, err = decodeEvent(stored)
	}
	if err != nil {
		return err
	}
	run, err := (&replay{Fold: fold}).add(e, hash)
	if err != nil {
		return err
	}
	in := func(name []byte) bucket { return packed(tx, name) }
	return errors.Join(in(eventsBucket).Put(numberKey(e.Seq), stored), putRun(in, fold, run), putFold(in, fold))
}

// packed returns a bucket that leaves no room to spare in its pages if keys only ever go on its end.
func packed(tx *bolt.Tx, name []byte) *bolt.Bucket {
	b := tx.Bucket(name)
	if bytes.Equal(name, eventsBucket) || bytes.Equal(name, runsBucket) {
		b.FillPercent = 1
	}
	return b
}
