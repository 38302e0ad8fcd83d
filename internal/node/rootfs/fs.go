// Package rootfs reads and writes the files of a node. No path or symlink leads out of its root.
//
// A path is the node's own, such as /etc/hosts. A host path is where that is on this machine.
//
// Whatever is recorded or written is reached through open folders, one name at a time (walk.go),
// so that nobody can swap a folder between a check and its use. Inside a run, each write
// first goes into the undo log (apply.go), and what it replaces is kept until the run ends (displaced.go).
package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/host"
)

// FS is a node's filesystem. It is safe for concurrent use.
type FS struct {
	host   *host.Host
	hashes hashCache
	// root returns the host path of /.
	root func() (string, error)
	// selinuxMark exists where SELinux is on.
	selinuxMark string
	// self is the running user.
	self uint32
}

// New does no I/O.
func New(h *host.Host) *FS {
	f := &FS{host: h, selinuxMark: "/sys/fs/selinux/enforce"}
	f.root = sync.OnceValues(func() (string, error) { return realPath(cmp.Or(h.Root, "/")) })
	f.self, _ = Self()
	return f
}

// realPath follows the symlinks in a host path that the operator chose. The path need not exist yet.
func realPath(given string) (string, error) {
	absolute, err := filepath.Abs(given)
	if err != nil {
		return "", err
	}
	if target, err := filepath.EvalSymlinks(absolute); err == nil {
		return target, nil
	}
	parent, err := realPath(filepath.Dir(absolute))
	return filepath.Join(parent, filepath.Base(absolute)), err
}

func isMissing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

func isOutOfSpace(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// failure names the node's path in an error, and not a temporary name or a host path. It passes nil on.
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
