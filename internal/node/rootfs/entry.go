package rootfs

import (
	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
)

// Type is what a path is.
type Type string

// The types. A Special is a device, pipe or socket, which cannot be written.
const (
	Absent    Type = ""
	File      Type = "file"
	Directory Type = "directory"
	Symlink   Type = "symlink"
	Special   Type = "special"
)

// Noun names the type in a message.
func (t Type) Noun() string {
	switch t {
	case Absent:
		return "nothing"
	case Directory:
		return "a folder"
	case Special:
		return "a device, pipe or socket"
	default:
		return "a " + string(t)
	}
}

// Entry is what is at a path, or is to be. The zero value is absent. Its JSON is a stored format.
type Entry struct {
	Type Type `json:"type,omitempty"`
	// Digest is a file's content. Empty means whatever it holds, and nothing if it is new.
	Digest content.Digest `json:"content,omitempty"`
	// Mode is as chmod takes it, setuid, setgid and sticky included. A symlink has none.
	Mode   uint32 `json:"mode,omitempty"`
	UID    uint32 `json:"uid,omitempty"`
	GID    uint32 `json:"gid,omitempty"`
	Target string `json:"target,omitempty"`
	// Attrs names the extended attributes, ACLs and label included. They are not
	// managed, only kept: those on the path now win over these.
	Attrs content.Digest `json:"attrs,omitempty"`
}

// Exists reports whether there is anything.
func (e Entry) Exists() bool { return e.Type != Absent }

// Same compares all but Attrs, and content that either side leaves open.
func (e Entry) Same(other Entry) bool {
	if e.Digest == "" || other.Digest == "" {
		e.Digest = other.Digest
	}
	e.Attrs = other.Attrs
	return e == other
}

// Content is what must be stored for Apply to write the entry.
func (e Entry) Content() []content.Digest {
	var digests []content.Digest
	for _, digest := range [...]content.Digest{e.Digest, e.Attrs} {
		if digest != "" {
			digests = append(digests, digest)
		}
	}
	return digests
}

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
