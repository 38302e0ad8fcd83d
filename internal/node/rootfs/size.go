package rootfs

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// largeFile is the size from which reading a file takes long enough to be worth avoiding.
const largeFile = 64 << 20

// ErrTooLarge keeps nodectl from destroying what it could not bring back.
var ErrTooLarge = errors.New("what is there now is too large to keep in the state folder, so it is left in place; move it away, or make room")

// cannotStore reports whether a large file is new to the store, and would not fit in it.
func (f *FS) cannotStore(size int64) bool {
	var stat unix.Statfs_t
	// Before the first run there is no state folder yet.
	dir := f.host.StateDir()
	for unix.Statfs(dir, &stat) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	free := int64(stat.Bavail) * stat.Bsize
	return size > free-largeFile && !f.host.Content.HoldsSize(size)
}
