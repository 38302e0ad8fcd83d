package state

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// reserveFactor covers the undo's own events, and the copies that bbolt makes of the pages it changes.
	reserveFactor = 8
	// reserveBase covers the pages that even the smallest commit changes.
	reserveBase = 256 << 10
)

// Reserve sets disk space aside for events of about size bytes, and for the events of undoing them and all
// that was reserved for before. A run that is refused here can still be undone, however full the disk is.
//
// Deprecated: It is internal to nodectl.
func (j *Journal) Reserve(size int) error {
	file, err := os.OpenFile(j.db.path(), os.O_WRONLY, 0)
	if err != nil {
		return fmt.Errorf("cannot open the journal: %w", err)
	}
	defer file.Close()
	if j.reserved == 0 {
		info, err := file.Stat()
		if err != nil {
			return fmt.Errorf("cannot open the journal: %w", err)
		}
		j.reserved = info.Size() + reserveBase
	}
	j.reserved += reserveFactor * int64(size)
	// This starts at 0 because bbolt leaves holes in its file. Filesystems that cannot reserve go without.
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, j.reserved)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("cannot keep room in %s to record an undo: %w", j.Dir(), err)
	}
	return nil
}

// freeReserve gives back what lies beyond the end of the database. Space that stays reserved harms nothing.
func (j *Journal) freeReserve() {
	if info, err := os.Stat(j.db.path()); err == nil && j.reserved > info.Size() {
		_ = os.Truncate(j.db.path(), info.Size())
	}
	j.reserved = 0
}
