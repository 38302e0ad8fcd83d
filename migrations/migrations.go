// Package migrations brings a journal database to the format this version reads.
package migrations

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"nodectl/internal/storage/durable"
)

// step turns the format before it into the next. Released steps never change.
type step func(*bolt.Tx) error

var steps = []step{createFormat1, upgradeToFormat2}

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")
)

// Current is the format that this version writes.
func Current() int { return len(steps) }

// ErrNoFormat means that a database does not say which format it has.
//
// Deprecated: It is internal to nodectl.
var ErrNoFormat = errors.New("the database has no format version")

// NewerError refuses a journal that a later version wrote.
type NewerError struct{ Found, Known int }

func (e *NewerError) Error() string {
	return fmt.Sprintf("the journal has format %d, and this nodectl reads up to format %d: install a newer nodectl", e.Found, e.Known)
}

// Format returns a database's format, and refuses one that is too new.
//
// Deprecated: It is internal to nodectl.
func Format(tx *bolt.Tx) (int, error) { return format(tx, Current()) }

func format(tx *bolt.Tx, known int) (int, error) {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return 0, ErrNoFormat
	}
	// The number is followed by its complement, so that a flipped bit is not taken for a newer format.
	value := meta.Get(formatKey)
	if len(value) != 8 || binary.BigEndian.Uint32(value) != ^binary.BigEndian.Uint32(value[4:]) {
		return 0, ErrNoFormat
	}
	found := int(binary.BigEndian.Uint32(value))
	if found > known {
		return found, &NewerError{Found: found, Known: known}
	}
	return found, nil
}

// Create lays out an empty database.
//
// Deprecated: It is internal to nodectl. Package state calls it when needed.
func Create(db *bolt.DB) error { return run(db, steps, 0) }

// Upgrade migrates an older database, after copying it to NAME.format-N beside it.
//
// Deprecated: It is internal to nodectl. Package state calls it when needed.
func Upgrade(db *bolt.DB) error { return upgrade(db, steps) }

func upgrade(db *bolt.DB, steps []step) error {
	var found int
	err := db.View(func(tx *bolt.Tx) (err error) {
		if found, err = format(tx, len(steps)); err != nil || found == len(steps) {
			return err
		}
		return backUp(tx, fmt.Sprintf("%s.format-%d", db.Path(), found))
	})
	if err != nil {
		return err
	}
	return run(db, steps, found)
}

func run(db *bolt.DB, steps []step, from int) error {
	for done := from; done < len(steps); done++ {
		err := db.Update(func(tx *bolt.Tx) error {
			if err := steps[done](tx); err != nil {
				return err
			}
			next := uint32(done + 1)
			return tx.Bucket(metaBucket).Put(formatKey, binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, next), ^next))
		})
		if err != nil {
			return fmt.Errorf("cannot migrate the journal to format %d: %w", done+1, err)
		}
	}
	return nil
}

func backUp(tx *bolt.Tx, path string) error {
	err := durable.Replace(path, func(temp *os.File) error {
		_, err := tx.WriteTo(temp)
		return err
	})
	if err == nil {
		err = durable.Sync(filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("cannot back up the journal before migrating it: %w", err)
	}
	return nil
}
