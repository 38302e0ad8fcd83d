// Package rootfs reads and writes the files of a node. No path or symlink leads out of its root.
//
// Paths are the node's own, such as /etc/hosts. A place is where one is on this machine.
package rootfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/host"
)

// FS is a node's filesystem. It is safe for concurrent use.
type FS struct {
	host   *host.Host
	hashes hashCache
	// root returns the place of /.
	root func() (string, error)
	// selinuxMark exists where SELinux is on.
	selinuxMark string
}

// New does no I/O.
func New(h *host.Host) *FS {
	return &FS{host: h, root: sync.OnceValues(func() (string, error) { return findRoot(h.Root) }), selinuxMark: "/sys/fs/selinux/enforce"}
}

// ReadFile reads a small file, following symlinks. A missing one is fs.ErrNotExist.
func (f *FS) ReadFile(path string) ([]byte, error) {
	place, err := f.Follow(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(place)
	return data, failure("read", path, err)
}

// List returns the sorted names in a folder, following symlinks. A missing folder has none.
func (f *FS) List(path string) ([]string, error) {
	place, err := f.Follow(path)
	if err != nil {
		return nil, err
	}
	children, err := os.ReadDir(place)
	if isMissing(err) {
		return nil, nil
	}
	names := make([]string, len(children))
	for i, child := range children {
		names[i] = child.Name()
	}
	return names, failure("list", path, err)
}

// TypeBehind returns the type of what a path leads to. A dangling symlink leads to Absent.
func (f *FS) TypeBehind(path string) (Type, error) {
	place, err := f.Follow(path)
	if err != nil {
		return Absent, err
	}
	stat, err := lstat(place)
	return typeOf(&stat), failure("look at", path, err)
}

// IsMountPoint reports whether something, be it a single file, is mounted on a path.
// Before Linux 5.8 the answer is always no.
func (f *FS) IsMountPoint(path string) bool {
	place, err := f.Resolve(path)
	var stat unix.Statx_t
	return err == nil && unix.Statx(unix.AT_FDCWD, place, unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil &&
		stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// lstat returns the zero value where there is nothing.
func lstat(place string) (unix.Stat_t, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(place, &stat); err != nil && !isMissing(err) {
		return stat, err
	}
	return stat, nil
}

// open follows no symlink, and does not hang on a pipe that has taken a file's place.
func open(place string, flags int) (*os.File, error) {
	fd, err := unix.Open(place, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: place, Err: err}
	}
	return os.NewFile(uintptr(fd), place), nil
}

func isMissing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// failure names the node's path in place of a temporary name or a place. It passes nil on.
func failure(verb, path string, err error) error {
	switch cause := err.(type) { //nolint:errorlint // A wrapped error is about another file, and keeps its name.
	case nil:
		return nil
	case *fs.PathError:
		err = cause.Err
	case *os.LinkError:
		err = cause.Err
	}
	return fmt.Errorf("cannot %s %s: %w", verb, path, err)
}

// inParallel calls do for each index below count.
func inParallel(count int, do func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	work := func() {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	for range min(count, runtime.GOMAXPROCS(0), 8) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
}
