package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The run lock is an open-file-description lock: the kernel frees it when its
// holder dies, and a reader can ask about it without taking it.
const (
	lockName = "lock"
	lockPoll = 20 * time.Millisecond
)

// BusyError means that another run holds the lock.
type BusyError struct {
	Holder string
	Waited time.Duration
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("cannot get the run lock within %s: it is held by %s; try again, or raise --lock-timeout", e.Waited, e.Holder)
}

func acquire(ctx context.Context, dir, holder string, wait time.Duration) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the run lock: %w", err)
	}
	if err := waitForLock(ctx, file, wait); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	// The name is a courtesy: a full disk must not keep a run from the lock. Its
	// fixed width overwrites the last one's.
	_, _ = file.WriteAt(fmt.Appendf(nil, "%-255.255s\n", holder), 0)
	return file, nil
}

func waitForLock(ctx context.Context, file *os.File, wait time.Duration) error {
	for deadline := time.Now().Add(wait); ; {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		switch {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES):
			return fmt.Errorf("cannot take the run lock %s: %w", file.Name(), err)
		case !time.Now().Before(deadline):
			return &BusyError{Holder: holderIn(file.Name()), Waited: wait}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("cannot get the run lock: %w", context.Cause(ctx))
		case <-time.After(lockPoll):
		}
	}
}

func holderIn(path string) string {
	text, _ := os.ReadFile(path)
	if holder := strings.TrimSpace(string(text)); holder != "" {
		return holder
	}
	return "another run"
}

// Holder names who holds the run lock, or is empty. An open run with no holder was interrupted.
func (r *Reader) Holder() string {
	file, err := os.Open(filepath.Join(r.Dir(), lockName))
	if err != nil {
		return ""
	}
	defer file.Close()
	probe := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &probe); err != nil || probe.Type == unix.F_UNLCK {
		return ""
	}
	return holderIn(file.Name())
}
