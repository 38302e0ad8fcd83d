package state

import (
	"errors"
	"io"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"nodectl/internal/storage/durable"
)

// readerGrace is how long a writer waits for readers. A reader that is running needs far less.
const readerGrace = time.Second

// leaveReadersBehind gets a writer past a reader that was stopped, as by Ctrl-Z, while it held bbolt's
// lock. It puts a copy of the database in its place, which nobody has locked. The reader keeps the old
// file, which no longer changes. The caller holds the run lock, so there is no other writer.
func (d database) leaveReadersBehind() error {
	old, err := os.Open(d.path())
	if err != nil {
		return err
	}
	defer old.Close()
	// This fails if the lock is some other program's write lock, whose changes a copy would lose.
	if err := unix.Flock(int(old.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		return err
	}
	return durable.Replace(d.path(), func(temp *os.File) error {
		_, err := io.Copy(temp, old)
		return err
	})
}

// withWriter opens the database for writing for the length of use.
func (d database) withWriter(use func(*bolt.DB, *os.File) error) error {
	err := d.open(false, readerGrace, use)
	if !errors.Is(err, bolterrors.ErrTimeout) {
		return err
	}
	// If no copy can be made, as on a full disk, waiting longer is all that is left.
	if d.leaveReadersBehind() == nil {
		// A commit to the copy is durable only if its name is.
		if err := durable.Sync(d.dir); err != nil {
			return err
		}
	}
	return d.open(false, openTimeout, use)
}
