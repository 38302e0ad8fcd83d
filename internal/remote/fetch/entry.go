package fetch

import (
	"io/fs"
	"strings"

	"nodectl/internal/storage/content"
)

// Type is what an Entry is, in the words of a spec.
type Type string

// The types of an Entry. A hard link counts as a regular file.
const (
	Regular   Type = "file"
	Directory Type = "directory"
	Symlink   Type = "symlink"
	special   Type = "special"
)

// Entry is something in an archive or a folder.
type Entry struct {
	// Path is relative, clean and stays inside the tree.
	Path string
	Type Type
	// Mode has no setuid or setgid bit: the copy gets another owner than the original.
	Mode   uint32
	Digest content.Digest
	Target string
}

func entryOf(mode fs.FileMode) Entry {
	entry := Entry{Type: special, Mode: uint32(mode.Perm())}
	if mode&fs.ModeSticky != 0 {
		entry.Mode |= 0o1000
	}
	switch {
	case mode.IsRegular():
		entry.Type = Regular
	case mode.IsDir():
		entry.Type = Directory
	case mode&fs.ModeSymlink != 0:
		entry.Type = Symlink
	}
	return entry
}

func byPath(a, b Entry) int { return strings.Compare(a.Path, b.Path) }
