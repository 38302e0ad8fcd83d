//go:build !nosync

package rootfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

// flush makes an open file or folder durable, or else its whole filesystem.
func flush(fd int, filesystem bool) error {
	if filesystem {
		return unix.Syncfs(fd)
	}
	// EINVAL comes from filesystems that have nothing to sync, such as sysfs.
	if err := unix.Fsync(fd); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}
