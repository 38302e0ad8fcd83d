package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	bolt "go.etcd.io/bbolt"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/nocopy"
)

// Reader reads a state folder and never writes to it. It holds nothing open
// between calls. A folder that does not exist is a journal with no events.
type Reader struct {
	db    database
	store *content.Store
}

// NewReader returns a reader of the state folder dir.
func NewReader(dir string) *Reader {
	return &Reader{db: database{dir: dir}, store: content.New(filepath.Join(dir, contentName))}
}

// Dir is the state folder.
func (r *Reader) Dir() string { return r.db.dir }

// Content is the folder's stored content.
func (r *Reader) Content() *content.Store { return r.store }

// Head returns the head of the fold.
func (r *Reader) Head() (Head, error) {
	var head Head
	seen := r.db.witness()
	err := r.db.view(reading(foldBucket), func(tx *bolt.Tx) error { return readHead(tx, &head, seen) })
	return head, err
}

// Fold returns the fold of all events.
func (r *Reader) Fold() (*Fold, error) {
	fold, seen := NewFold(), r.db.witness()
	err := r.db.view(reading(foldBucket, eventsBucket, ownedBucket), func(tx *bolt.Tx) (err error) {
		if err := readHead(tx, &fold.Head, seen); err != nil {
			return err
		}
		if key, _ := tx.Bucket(eventsBucket).Cursor().Last(); (key != nil || fold.Seq != 0) && !bytes.Equal(key, numberKey(fold.Seq)) {
			return fmt.Errorf("the newest event should be number %d, and is not", fold.Seq)
		}
		if fold.OpenAt != 0 {
			if fold.Open, err = readRun(tx, fold.OpenAt, fold.Seq); err != nil {
				return err
			}
		}
		return readRecords(tx, fold)
	})
	return fold, err
}

const (
	// minRecordSize is less than any record takes in the file.
	minRecordSize   = 64
	recordBlockSize = 64 << 10
)

func readRecords(tx *bolt.Tx, fold *Fold) error {
	if count, err := unseal(recordsKey, tx.Bucket(foldBucket).Get(recordsKey)); err == nil && len(count) == 8 {
		fold.records = make(map[string][]byte, min(binary.BigEndian.Uint64(count), uint64(tx.Size()/minRecordSize)))
	}
	// Every run reads every record, so they are copied to a few large blocks and not allocated one by one.
	var block []byte
	keep := func(data []byte) []byte {
		if len(data) > cap(block)-len(block) {
			block = make([]byte, 0, max(len(data), recordBlockSize))
		}
		block = append(block, data...)
		return slices.Clip(block[len(block)-len(data):])
	}
	err := tx.Bucket(ownedBucket).ForEach(func(key, stored []byte) error {
		record, err := unseal(key, stored)
		if err == nil {
			fold.records[nocopy.String(keep(key))] = keep(record)
		}
		return err
	})
	if err == nil && fold.Seq != 0 && !bytes.Equal(tx.Bucket(foldBucket).Get(recordsKey), sealCount(len(fold.records))) {
		return errors.New("the records of some tasks are missing")
	}
	return err
}

// At returns the fold as it was after the event seq.
func (r *Reader) At(seq uint64) (*Fold, error) {
	p, err := r.replay(seq, nil)
	if err == nil && p.blind {
		err = errors.New("cannot tell how the node was at that point: events before it were lost to damage, as `nodectl verify` shows")
	}
	return p.Fold, err
}

// These bound how long a long walk keeps a run from committing, and how much it holds in memory.
const (
	eventsPerRead = 512
	bytesPerRead  = 1 << 20
)

// Events calls visit with the events from first to last and their hashes. The
// database is closed while visit runs.
func (r *Reader) Events(first, last uint64, visit func(*Event, string) error) error {
	for first <= last {
		stored, err := r.someEvents(first, last)
		if err != nil || len(stored) == 0 {
			return err
		}
		for i := range stored {
			e, hash, err := decodeEventAt(first, stored[i])
			if err != nil {
				return r.db.damaged(err)
			}
			if err := visit(e, hash); err != nil {
				return err
			}
			first++
		}
	}
	return nil
}

// someEvents returns as many events from first on as one read may take. It returns none if there is no journal.
func (r *Reader) someEvents(first, last uint64) (stored [][]byte, err error) {
	err = r.db.view(reading(eventsBucket), func(tx *bolt.Tx) error {
		for seq, size := first, 0; seq <= last && len(stored) < eventsPerRead && size < bytesPerRead; seq++ {
			event := tx.Bucket(eventsBucket).Get(numberKey(seq))
			if int64(len(event)) > tx.Size() {
				return fmt.Errorf("event %d is longer than the file", seq)
			}
			stored, size = append(stored, bytes.Clone(event)), size+len(event)
		}
		return nil
	})
	return stored, err
}

// ErrNoRun means that no run has the number asked for.
var ErrNoRun = errors.New("there is no such run")

// Run returns one run in full.
func (r *Reader) Run(number int) (*Run, error) {
	var run *Run
	err := r.db.view(reading(runsBucket, eventsBucket), func(tx *bolt.Tx) (err error) {
		key := numberKey(uint64(number))
		stored := tx.Bucket(runsBucket).Get(key)
		if stored == nil {
			return nil
		}
		var summary Summary
		if err := unsealJSON(key, stored, &summary); err != nil {
			return err
		}
		if run, err = readRun(tx, summary.First, summary.Last); err != nil {
			return err
		}
		run.Summary = summary
		return nil
	})
	if err == nil && run == nil {
		return nil, fmt.Errorf("cannot find run %d: %w; `nodectl history` lists them", number, ErrNoRun)
	}
	return run, err
}

// Query selects runs.
type Query struct {
	// Task, if set, keeps the runs that changed it, restarted it or failed on it.
	Task string
	// Match, if set, keeps the runs it is true of.
	Match func(*Summary) bool
	// Limit is 0 for all.
	Limit int
}

// Runs lists runs, newest first.
func (r *Reader) Runs(query Query) ([]Summary, error) {
	var found []Summary
	pages := reading(runsBucket)
	if query.Task != "" {
		pages = reading(runsBucket, touchedBucket)
	}
	err := r.db.view(pages, func(tx *bolt.Tx) error {
		cursor, touched := tx.Bucket(runsBucket).Cursor(), tx.Bucket(touchedBucket).Cursor()
		for key, stored := cursor.Last(); key != nil && (query.Limit == 0 || len(found) < query.Limit); key, stored = cursor.Prev() {
			if query.Task != "" {
				want := touchedKey(query.Task, int(binary.BigEndian.Uint64(key)))
				if got, _ := touched.Seek(want); !bytes.Equal(got, want) {
					continue
				}
			}
			var summary Summary
			if err := unsealJSON(key, stored, &summary); err != nil {
				return err
			}
			if query.Match == nil || query.Match(&summary) {
				found = append(found, summary)
			}
		}
		return nil
	})
	return found, err
}

// readHead holds the head against a witness that was read before the transaction began.
func readHead(tx *bolt.Tx, head *Head, seen witness) error {
	if key, _ := tx.Bucket(foldBucket).Cursor().First(); key != nil {
		if err := unsealJSON(headKey, tx.Bucket(foldBucket).Get(headKey), head); err != nil {
			return err
		}
	}
	head.addWording()
	return seen.check(head)
}

func readRun(tx *bolt.Tx, first, last uint64) (*Run, error) {
	var run *Run
	for seq := first; seq <= last; seq++ {
		e, _, err := decodeEventAt(seq, tx.Bucket(eventsBucket).Get(numberKey(seq)))
		if err != nil {
			return nil, err
		}
		if run == nil {
			if e.Began == nil {
				return nil, fmt.Errorf("event %d should begin a run, and does not", seq)
			}
			run = newRun(e)
		}
		if e.recovery().Gap {
			break
		}
		if e.Note == nil {
			if err := run.add(e); err != nil {
				return nil, err
			}
		}
	}
	return run, nil
}

func decodeEventAt(seq uint64, stored []byte) (*Event, string, error) {
	e, hash, err := decodeEvent(stored)
	if err != nil {
		return nil, "", fmt.Errorf("cannot read event %d: %w", seq, err)
	}
	if e.Seq != seq {
		return nil, "", fmt.Errorf("event %d stands where event %d should", e.Seq, seq)
	}
	return e, hash, nil
}
