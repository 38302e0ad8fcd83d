package accounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
)

// lockPath is the file that lckpwdf(3) locks, for useradd, passwd, systemd-sysusers and others.
const lockPath = "/etc/.pwd.lock"

const lockTimeout = time.Minute

// Lock keeps the system's tools from changing accounts until unlock is called.
func Lock(ctx context.Context, h *host.Host, files *rootfs.FS) (unlock func(), err error) {
	path, err := files.Resolve(lockPath)
	if err != nil {
		return nil, err
	}
	flags := os.O_WRONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK
	if !h.Offline {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if h.Offline && errors.Is(err, fs.ErrNotExist) {
		// No tool has ever locked this root, and the lock's file would stay in the image.
		return func() {}, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock the accounts: %w", err)
	}
	unlock = func() { _ = file.Close() } // Nothing was written to it.
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		return struct{}{}, unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(lockTimeout))
	if err != nil {
		unlock()
		return nil, fmt.Errorf("cannot lock the accounts: another program has held %s for %s: %w", lockPath, lockTimeout, err)
	}
	return unlock, nil
}
