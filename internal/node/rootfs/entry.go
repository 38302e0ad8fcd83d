package rootfs

import (
	"golang.org/x/sys/unix"

	"nodectl/internal/storage/effect"
)

// Entry is what is at a path, or is to be.
type Entry = effect.Entry

// Type is what a path is.
type Type = effect.Type

// The types.
const (
	Absent    = effect.Absent
	File      = effect.File
	Directory = effect.Directory
	Symlink   = effect.Symlink
	Special   = effect.Special
)

func typeOf(stat *unix.Stat_t) Type {
	switch stat.Mode & unix.S_IFMT {
	case 0:
		return Absent
	case unix.S_IFREG:
		return File
	case unix.S_IFDIR:
		return Directory
	case unix.S_IFLNK:
		return Symlink
	}
	return Special
}
