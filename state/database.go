package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"nodectl/internal/storage/boltfile"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
	"nodectl/migrations"
)

const (
	databaseName = "journal.db"
	contentName  = "content"
	// openTimeout outlasts any one transaction, which is all that holds bbolt's own lock.
	openTimeout = 30 * time.Second
	// bulkCommit bounds the bytes of one transaction when a whole database is written.
	bulkCommit = 16 << 20
)

// DamageError means that the journal cannot be trusted.
type DamageError struct {
	Path string
	Err  error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the journal %s is damaged (%v): run `nodectl verify --repair`", e.Path, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// database opens bbolt only around a transaction, so that readers and a run
// do not shut each other out.
type database struct{ dir string }

func (d database) path() string { return filepath.Join(d.dir, databaseName) }

func (d database) damaged(err error) error { return &DamageError{Path: d.path(), Err: err} }

// exists tells a fresh node from one that has lost its journal: the database is
// made before any content is stored, and before the witness.
func (d database) exists() (bool, error) {
	_, noContent := os.Stat(filepath.Join(d.dir, contentName))
	_, noWitness := os.Stat(filepath.Join(d.dir, witnessName))
	info, err := os.Stat(d.path())
	switch {
	case err == nil && info.Size() == 0:
		return false, d.damaged(errors.New("the file is empty"))
	case err == nil:
		return true, nil
	case !errors.Is(err, fs.ErrNotExist):
		return false, fmt.Errorf("cannot open the journal: %w", err)
	case noContent == nil || noWitness == nil:
		return false, d.damaged(errors.New("the file is missing"))
	}
	return false, nil
}

// replace fills a new database under a temporary name, and renames it into place.
func (d database) replace(fill func(*bolt.DB) error) error {
	err := durable.Replace(d.path(), func(temp *os.File) error {
		// Nothing reads it before Replace has synced it.
		db, err := bolt.Open(temp.Name(), 0o600, &bolt.Options{NoSync: true, NoGrowSync: true})
		if err != nil {
			return err
		}
		if err := errors.Join(fill(db), db.Close()); err != nil {
			return err
		}
		crash.Point("database written")
		return nil
	})
	if err != nil {
		return err
	}
	return durable.Sync(d.dir)
}

// compact needs the run lock, which is on another file. A reader that has the
// old file open still reads a whole journal.
func (d database) compact() (before, after int64, err error) {
	size := func() int64 {
		info, err := os.Stat(d.path())
		if err != nil {
			return 0
		}
		return info.Size()
	}
	before = size()
	err = d.with(true, func(src *bolt.DB, file *os.File) error {
		if err := src.View(func(tx *bolt.Tx) error { return d.check(tx, file, everyPage) }); err != nil {
			return err
		}
		return d.replace(func(dst *bolt.DB) error { return bolt.Compact(dst, src, bulkCommit) })
	})
	if err != nil {
		err = fmt.Errorf("cannot compact the journal: %w", err)
	}
	return before, size(), err
}

// with opens the database for the length of use.
func (d database) with(readOnly bool, use func(*bolt.DB, *os.File) error) error {
	if readOnly {
		return d.open(true, openTimeout, use)
	}
	return d.withWriter(use)
}

// open waits for bbolt's lock for at most wait. Damage makes bbolt panic or fault, which becomes an error here.
func (d database) open(readOnly bool, wait time.Duration, use func(*bolt.DB, *os.File) error) (err error) {
	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			// Closing the database could wait for ever on a transaction that the panic cut off.
			if file != nil {
				_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
				_ = file.Close()
			}
			err = d.damaged(fmt.Errorf("%v", cause))
		}
	}()
	db, err := bolt.Open(d.path(), 0o600, &bolt.Options{
		ReadOnly:        readOnly,
		Timeout:         wait,
		InitialMmapSize: d.roomToGrow(readOnly),
		OpenFile: func(name string, flag int, mode os.FileMode) (f *os.File, err error) {
			file, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
			return file, err
		},
	})
	if err != nil {
		var errno syscall.Errno
		if errors.As(err, &errno) && errno != syscall.EIO || errors.Is(err, bolterrors.ErrTimeout) {
			return fmt.Errorf("cannot open the journal %s: %w", d.path(), err)
		}
		return d.damaged(err)
	}
	return errors.Join(use(db, file), db.Close())
}

// roomToGrow is how much of the file to map. A commit that outgrows the mapping makes bbolt copy all that it holds.
func (d database) roomToGrow(readOnly bool) int {
	// Below this size, bbolt would make the file as large as the mapping.
	const growsInSteps = 16 << 20
	info, err := os.Stat(d.path())
	if readOnly || err != nil || info.Size() < growsInSteps {
		return 0
	}
	return int(info.Size()) + 256<<20
}

// view runs read in a transaction, if there is a journal, once the pages that it
// can reach have been checked. Any error of read's is damage.
func (d database) view(pages pageCheck, read func(*bolt.Tx) error) error {
	if exists, err := d.exists(); !exists {
		return err
	}
	return d.with(true, func(db *bolt.DB, file *os.File) error {
		return db.View(func(tx *bolt.Tx) error {
			if err := d.check(tx, file, pages); err != nil {
				return err
			}
			if err := read(tx); err != nil {
				return d.damaged(err)
			}
			return nil
		})
	})
}

// pageCheck walks the pages that bbolt is about to be trusted with.
type pageCheck func(*boltfile.File)

// reading is enough to keep a read of some buckets from going round in circles.
func reading(buckets ...[]byte) pageCheck {
	return func(f *boltfile.File) {
		for _, bucket := range buckets {
			f.Bucket(bucket, 1, nil)
		}
	}
}

// writing covers every page that Append can free or reuse. Events and runs change only at their ends.
func writing(f *boltfile.File) {
	f.Freelist()
	f.Bucket(eventsBucket, 2, nil)
	f.Bucket(runsBucket, 2, nil)
	for _, bucket := range [][]byte{foldBucket, ownedBucket, touchedBucket} {
		f.Bucket(bucket, boltfile.AllLeaves, nil)
	}
}

// everyPage asks for no bucket by name, so it serves any format.
func everyPage(f *boltfile.File) {
	f.Freelist()
	for _, bucket := range f.Buckets() {
		if string(bucket) != string(metaBucket) {
			f.Bucket(bucket, boltfile.AllLeaves, nil)
		}
	}
}

// check looks at the format first: a newer one may have other buckets.
func (d database) check(tx *bolt.Tx, file *os.File, pages pageCheck) error {
	info, err := file.Stat()
	if err != nil {
		return fmt.Errorf("cannot open the journal: %w", err)
	}
	f := boltfile.Open(file, info.Size())
	if f.Bucket(metaBucket, boltfile.AllLeaves, nil); f.Err() != nil {
		return d.damaged(f.Err())
	}
	if _, err := migrations.Format(tx); errors.Is(err, migrations.ErrNoFormat) {
		return d.damaged(err)
	} else if err != nil {
		return err
	}
	if pages(f); f.Err() != nil {
		return d.damaged(f.Err())
	}
	return nil
}
