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

	"nodectl/internal/durable"
	"nodectl/migrations"
)

const (
	databaseName = "journal.db"
	contentName  = "content"
	// openTimeout outlasts any one transaction, which is all that holds bbolt's own lock.
	openTimeout = 30 * time.Second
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
// made before any content is stored.
func (d database) exists() (bool, error) {
	_, lostContent := os.Stat(filepath.Join(d.dir, contentName))
	info, err := os.Stat(d.path())
	switch {
	case err == nil && info.Size() == 0:
		return false, d.damaged(errors.New("the file is empty"))
	case err == nil:
		return true, nil
	case !errors.Is(err, fs.ErrNotExist):
		return false, fmt.Errorf("cannot open the journal: %w", err)
	case lostContent == nil:
		return false, d.damaged(errors.New("the file is missing"))
	}
	return false, nil
}

func (d database) create() error {
	temp, err := os.CreateTemp(d.dir, durable.TempPattern)
	if err != nil {
		return err
	}
	db, err := bolt.Open(temp.Name(), 0o600, nil)
	if err == nil {
		err = errors.Join(migrations.Create(db), db.Close())
	}
	if err != nil {
		durable.Discard(temp)
		return err
	}
	if err := durable.Publish(temp, d.path()); err != nil {
		return err
	}
	return durable.SyncDir(d.dir)
}

// with opens the database for the length of use. Damage makes bbolt panic or
// fault, which becomes an error here.
func (d database) with(readOnly bool, use func(*bolt.DB) error) (err error) {
	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			// Closing the database could wait for ever on a transaction that the panic cut off.
			if file != nil {
				_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
			}
			err = d.damaged(fmt.Errorf("%v", cause))
		}
	}()
	db, err := bolt.Open(d.path(), 0o600, &bolt.Options{
		ReadOnly: readOnly,
		Timeout:  openTimeout,
		OpenFile: func(name string, flag int, mode os.FileMode) (f *os.File, err error) {
			file, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
			return file, err
		},
	})
	if err != nil {
		var errno syscall.Errno
		if errors.As(err, &errno) || errors.Is(err, bolterrors.ErrTimeout) {
			return fmt.Errorf("cannot open the journal %s: %w", d.path(), err)
		}
		return d.damaged(err)
	}
	return errors.Join(use(db), db.Close())
}

// view runs read in a transaction, if there is a journal. Any error of read's is damage.
func (d database) view(read func(*bolt.Tx) error) error {
	if exists, err := d.exists(); !exists {
		return err
	}
	return d.with(true, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error {
			if err := d.checkFormat(tx); err != nil {
				return err
			}
			if err := read(tx); err != nil {
				return d.damaged(err)
			}
			return nil
		})
	})
}

func (d database) checkFormat(tx *bolt.Tx) error {
	if info, err := os.Stat(d.path()); err == nil && info.Size() < tx.Size() {
		return d.damaged(errors.New("the file is cut short"))
	}
	_, err := migrations.Format(tx)
	if errors.Is(err, migrations.ErrNoFormat) {
		return d.damaged(err)
	}
	return err
}
