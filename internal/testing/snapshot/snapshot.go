// Package snapshot reads a folder into memory, so that a test can compare all of it with how it was.
// It shares no code with the product.
package snapshot

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Type is what stands at a path.
type Type string

// The types are spelled as in a spec.
const (
	Absent  Type = ""
	File    Type = "file"
	Folder  Type = "directory"
	Symlink Type = "symlink"
	Special Type = "special"
)

// Entry is one path, without its timestamps. The zero value is absent.
type Entry struct {
	Type Type
	// Data is a file's bytes or a symlink's target.
	Data           string
	Mode, UID, GID uint32
	// Attributes are the extended attributes, as sorted NAME=VALUE pairs.
	Attributes string
}

func (e Entry) String() string {
	if e.Type == Absent {
		return "absent"
	}
	return strings.TrimSpace(fmt.Sprintf("%s %04o %d:%d %.40q %s", e.Type, e.Mode, e.UID, e.GID, e.Data, e.Attributes))
}

// Tree has an entry for each path below a folder. Paths start with a slash, and need not be UTF-8.
type Tree map[string]Entry

// Take reads all that is below dir. It follows no symlink.
func Take(dir string) (Tree, error) {
	tree := Tree{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != dir {
			tree[strings.TrimPrefix(path, dir)], err = read(path, info)
		}
		return err
	})
	return tree, err
}

func read(path string, info fs.FileInfo) (entry Entry, err error) {
	stat := info.Sys().(*syscall.Stat_t)
	entry = Entry{Type: Special, Mode: stat.Mode & 0o7777, UID: stat.Uid, GID: stat.Gid}
	switch info.Mode().Type() {
	case fs.ModeDir:
		entry.Type = Folder
	case fs.ModeSymlink:
		entry.Type = Symlink
		entry.Data, err = os.Readlink(path)
	case 0:
		var data []byte
		data, err = os.ReadFile(path)
		entry.Type, entry.Data = File, string(data)
	}
	if err == nil {
		entry.Attributes, err = attributes(path)
	}
	return entry, err
}

func attributes(path string) (string, error) {
	var buffer [1024]byte
	size, err := unix.Llistxattr(path, buffer[:])
	if err != nil {
		return "", fmt.Errorf("cannot list the attributes of %s: %w", path, err)
	}
	var pairs []string
	for name := range strings.FieldsFuncSeq(string(buffer[:size]), func(r rune) bool { return r == 0 }) {
		if size, err = unix.Lgetxattr(path, name, buffer[:]); err != nil {
			return "", fmt.Errorf("cannot read %s of %s: %w", name, path, err)
		}
		pairs = append(pairs, fmt.Sprintf("%s=%q", name, buffer[:size]))
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " "), nil
}

// Changed lists, in order, the paths at which two trees differ.
func Changed(a, b Tree) []string {
	var paths []string
	for path, entry := range a {
		if b[path] != entry {
			paths = append(paths, path)
		}
	}
	for path := range b {
		if _, shared := a[path]; !shared {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Diff has a line for each path at which got is not as wanted. It is empty if the trees are equal.
func Diff(want, got Tree) string {
	var lines strings.Builder
	for _, path := range Changed(want, got) {
		fmt.Fprintf(&lines, "%q is %s, not %s\n", path, got[path], want[path])
	}
	return lines.String()
}
