package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"nodectl/internal/crash"
	"nodectl/internal/durable"
	"nodectl/migrations"
)

// Journal is a state folder under its run lock. It is not safe for concurrent use.
type Journal struct {
	*Reader
	lock *os.File
	fold *Fold
	// broken is the first failed write. The fold in memory may then be ahead of the disk.
	broken error
}

// Lock takes the run lock, waiting for at most wait, and creates or migrates
// the journal. Others who want the lock are told of holder.
func (r *Reader) Lock(ctx context.Context, holder string, wait time.Duration) (*Journal, error) {
	if err := durable.MkdirAll(r.Dir()); err != nil {
		return nil, fmt.Errorf("cannot create the state folder: %w", err)
	}
	lock, err := acquire(ctx, r.Dir(), holder, wait)
	if err != nil {
		return nil, err
	}
	j := &Journal{Reader: r, lock: lock}
	if err := j.load(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *Journal) load() (err error) {
	// What was read of the store before the lock was had may be out of date.
	j.store.Refresh()
	exists, err := j.db.exists()
	if err != nil {
		return err
	}
	if !exists {
		j.fold = NewFold()
		if err := j.db.create(); err != nil {
			return fmt.Errorf("cannot create the journal in %s: %w", j.Dir(), err)
		}
		return nil
	}
	var format int
	if err := j.db.view(func(tx *bolt.Tx) (err error) { format, err = migrations.Format(tx); return err }); err != nil {
		return err
	}
	if format < migrations.Current() {
		if err := j.db.with(false, migrations.Upgrade); err != nil {
			return err
		}
	}
	j.fold, err = j.Fold()
	return err
}

// Close gives the run lock back.
func (j *Journal) Close() error { return j.lock.Close() }

// Now is the fold so far. Append changes it in place.
func (j *Journal) Now() *Fold { return j.fold }

// WriteError means that an event could not be recorded. No effect may follow it.
type WriteError struct{ Err error }

func (e *WriteError) Error() string { return "cannot write the journal: " + e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// Append makes an event, and all that follows from it, durable in one
// transaction. The content it names must be stored already.
func (j *Journal) Append(e Event) error {
	if j.broken != nil {
		return j.broken
	}
	crash.Point("before commit")
	if err := j.append(&e); err != nil {
		j.broken = &WriteError{Err: err}
		return j.broken
	}
	crash.Point("after commit")
	return nil
}

func (j *Journal) append(e *Event) error {
	e.Seq, e.Prev, e.Format, e.Time = j.fold.Seq+1, j.fold.Hash, migrations.Current(), e.Time.UTC()
	stored, hash, err := encodeEvent(e)
	if err != nil {
		return err
	}
	return j.db.with(false, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error { return record(tx, j.fold, e, stored, hash) })
	})
}

// record stores an event and brings the derived buckets up to date with it.
func record(tx *bolt.Tx, fold *Fold, e *Event, stored []byte, hash string) error {
	run, err := fold.add(e, hash)
	if err != nil {
		return err
	}
	events := tx.Bucket(eventsBucket)
	// Keys only ever go on the end, so pages need no room to spare.
	events.FillPercent = 1
	head, err := sealJSON(headKey, &fold.Head)
	if err != nil {
		return err
	}
	return errors.Join(
		events.Put(numberKey(e.Seq), stored),
		tx.Bucket(foldBucket).Put(headKey, head),
		putRecords(tx.Bucket(ownedBucket), fold),
		putRun(tx, fold, run),
	)
}

func putRecords(bucket *bolt.Bucket, fold *Fold) error {
	defer clear(fold.dirty)
	// bbolt inserts in quadratic time unless the keys of a transaction come in order.
	for _, task := range slices.Sorted(maps.Keys(fold.dirty)) {
		key := []byte(task)
		var err error
		if record, ok := fold.records[task]; ok {
			err = bucket.Put(key, seal(key, record))
		} else {
			err = bucket.Delete(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func putRun(tx *bolt.Tx, fold *Fold, run *Run) error {
	if run == nil || run.Number == 0 {
		return nil
	}
	runs, summary := tx.Bucket(runsBucket), &run.Summary
	if repeat := run.Number > fold.LastRun; repeat {
		summary = fold.Latest
		if err := runs.Delete(numberKey(uint64(run.Number))); err != nil {
			return err
		}
	} else if run.Result != "" {
		if err := putTouched(tx.Bucket(touchedBucket), run); err != nil {
			return err
		}
	}
	key := numberKey(uint64(summary.Number))
	value, err := sealJSON(key, summary)
	if err != nil {
		return err
	}
	return runs.Put(key, value)
}

func putTouched(bucket *bolt.Bucket, run *Run) error {
	var keys [][]byte
	for task := range run.reported {
		keys = append(keys, touchedKey(task, run.Number))
	}
	for i := range run.Steps {
		if run.Steps[i].PartOf != "" {
			keys = append(keys, touchedKey(run.Steps[i].Task, run.Number))
		}
	}
	for _, failure := range run.Failures {
		keys = append(keys, touchedKey(failure.Task, run.Number))
	}
	slices.SortFunc(keys, bytes.Compare)
	for _, key := range keys {
		if err := bucket.Put(key, nil); err != nil {
			return err
		}
	}
	return nil
}
