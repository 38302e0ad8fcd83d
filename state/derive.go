package state

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// bucket is where derived state goes: the database or, to verify or rebuild it, a table.
type bucket interface {
	Put(key, value []byte) error
	Delete(key []byte) error
}

type buckets func(name []byte) bucket

// table is a bucket in memory.
type table map[string][]byte

func (t table) Put(key, value []byte) error { t[string(key)] = value; return nil }
func (t table) Delete(key []byte) error     { delete(t, string(key)); return nil }

// tables are the derived buckets, by name.
type tables map[string]table

func newTables() tables {
	return tables{string(foldBucket): {}, string(ownedBucket): {}, string(runsBucket): {}, string(touchedBucket): {}}
}

func (t tables) bucket(name []byte) bucket { return t[string(name)] }

// putFold writes the head and the records that have changed. Their count shows
// up a damaged page that has silently lost some.
func putFold(in buckets, fold *Fold) error {
	if fold.Seq == 0 {
		return nil
	}
	head, err := sealJSON(headKey, fold.withoutWording())
	return errors.Join(err,
		in(foldBucket).Put(headKey, head),
		in(foldBucket).Put(recordsKey, sealCount(len(fold.records))),
		putRecords(in(ownedBucket), fold),
	)
}

func sealCount(records int) []byte { return seal(recordsKey, numberKey(uint64(records))) }

func putRecords(bucket bucket, fold *Fold) error {
	defer func() { fold.dirty = map[string]bool{} }()
	if len(fold.dirty) > len(fold.records)/2 {
		fillPages(bucket)
	}
	// bbolt inserts in quadratic time unless the keys of a transaction come in order.
	for _, task := range slices.Sorted(maps.Keys(fold.dirty)) {
		key := []byte(task)
		var err error
		if record, ok := fold.records[task]; ok {
			// The bucket holds on to what it is given, so the fold makes do with the same copy.
			sealed := seal(key, record)
			fold.records[task], err = sealed[len(sealed)-len(record):], bucket.Put(key, sealed)
		} else {
			err = bucket.Delete(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fillPages is for a write of most of a bucket. bbolt would leave half of each page empty, and every later run reads them all.
func fillPages(b bucket) {
	if stored, ok := b.(*bolt.Bucket); ok {
		stored.FillPercent = 0.9
	}
}

func putRun(in buckets, fold *Fold, run *Run) error {
	if run == nil || run.Number == 0 {
		return nil
	}
	runs, summary := in(runsBucket), &run.Summary
	if repeat := run.Number > fold.LastRun; repeat {
		summary = fold.Latest
		if err := runs.Delete(numberKey(uint64(run.Number))); err != nil {
			return err
		}
	} else if run.Result != "" {
		if err := putTouched(in(touchedBucket), run); err != nil {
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

func putTouched(bucket bucket, run *Run) error {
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
