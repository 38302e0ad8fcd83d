package rootfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// noHandle is the handle of a folder that does not exist.
const noHandle = -1

// spot is a name in an open folder. None of its methods follows a symlink at that name.
type spot struct {
	dir  int
	name string
}

// stat returns the zero value where there is nothing.
func (s spot) stat() (unix.Stat_t, error) {
	var stat unix.Stat_t
	if s.dir == noHandle {
		return stat, nil
	}
	if err := unix.Fstatat(s.dir, s.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil && !isMissing(err) {
		return stat, err
	}
	return stat, nil
}

// open does not hang on a pipe that has taken a file's place.
func (s spot) open(flags int) (*os.File, error) {
	fd, err := s.handle(flags | unix.O_NONBLOCK)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: s.name, Err: err}
	}
	return os.NewFile(uintptr(fd), s.name), nil
}

func (s spot) handle(flags int) (int, error) {
	if s.dir == noHandle {
		return noHandle, unix.ENOENT
	}
	return unix.Openat(s.dir, s.name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
}

// errMoved means that somebody else changed a path between two looks at it.
var errMoved = errors.New("it changed while nodectl was working on it")

// openSame opens the very file or folder that an earlier stat saw.
func (s spot) openSame(flags int, seen *unix.Stat_t) (*os.File, error) {
	file, err := s.open(flags)
	if isMissing(err) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EISDIR) {
		return nil, errMoved
	}
	if err != nil {
		return nil, err
	}
	var now unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &now); err != nil || !sameInode(&now, seen) {
		_ = file.Close()
		return nil, errors.Join(err, errMoved)
	}
	return file, nil
}

func sameInode(a, b *unix.Stat_t) bool {
	return a.Dev == b.Dev && a.Ino == b.Ino && typeOf(a) == typeOf(b)
}

func (s spot) readlink() (string, error) {
	buffer := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(s.dir, s.name, buffer)
	if err != nil {
		return "", err
	}
	return string(buffer[:size]), nil
}

// remove takes a folder only if it is empty.
func (s spot) remove(of Type) error {
	flags := 0
	if of == Directory {
		flags = unix.AT_REMOVEDIR
	}
	if err := unix.Unlinkat(s.dir, s.name, flags); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

// clear removes whatever is there. It looks first, since a read-only filesystem refuses to remove even what is not there.
func (s spot) clear() error {
	stat, err := s.stat()
	if err != nil || stat.Mode == 0 {
		return err
	}
	return s.remove(typeOf(&stat))
}

func (s spot) rename(to spot, flags uint) error {
	if flags == 0 {
		return unix.Renameat(s.dir, s.name, to.dir, to.name)
	}
	return unix.Renameat2(s.dir, s.name, to.dir, to.name, flags)
}

// names returns up to limit names in a folder, or all if limit is 0.
func (s spot) names(limit int) ([]string, error) {
	dir, err := s.open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return names, err
}

// handlePath leads to an open file, for the calls that take no handle.
func handlePath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
