package rootfs

import (
	"io"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// The functions here answer questions about a path as any program would see it: they follow every
// symlink. Nothing that they return may decide where a write goes.

// Follow returns the host path of a path, with every symlink followed inside the root. It need not exist.
func (f *FS) Follow(path string) (string, error) {
	hostPath, err := f.root()
	if err == nil {
		hostPath, err = securejoin.SecureJoin(hostPath, path)
	}
	return hostPath, failure("resolve", path, err)
}

// Resolve is Follow, except that a symlink at the path itself is not followed.
func (f *FS) Resolve(path string) (string, error) {
	parent, name := filepath.Split(filepath.Clean(path))
	hostPath, err := f.Follow(parent)
	return filepath.Join(hostPath, name), err
}

// ReadFile reads a small file. A missing one is fs.ErrNotExist.
func (f *FS) ReadFile(path string) ([]byte, error) {
	hostPath, err := f.Follow(path)
	if err != nil {
		return nil, err
	}
	file, err := spot{dir: unix.AT_FDCWD, name: hostPath}.open(unix.O_RDONLY)
	if err != nil {
		return nil, failure("read", path, err)
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	return data, failure("read", path, err)
}

// List returns the sorted names in a folder. A missing folder has none.
func (f *FS) List(path string) ([]string, error) {
	hostPath, err := f.Follow(path)
	if err != nil {
		return nil, err
	}
	children, err := os.ReadDir(hostPath)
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
	hostPath, err := f.Follow(path)
	if err != nil {
		return Absent, err
	}
	stat, err := spot{dir: unix.AT_FDCWD, name: hostPath}.stat()
	return typeOf(&stat), failure("look at", path, err)
}

// IsMountPoint reports whether something is mounted on a path, which may be a file.
// Before Linux 5.8 the answer is always no.
func (f *FS) IsMountPoint(path string) bool {
	hostPath, err := f.Resolve(path)
	var stat unix.Statx_t
	return err == nil && unix.Statx(unix.AT_FDCWD, hostPath, unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil &&
		stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
