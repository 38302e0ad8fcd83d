package effect

import "nodectl/internal/storage/content"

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

// Unread stands for the digest of a large file that was not read, because its size
// alone showed that it is not the content in question.
const Unread content.Digest = "unread"

// Entry is what is at a path, or is to be. The zero value is absent. Its JSON is a stored format.
type Entry struct {
	Type Type `json:"type,omitempty"`
	// Digest is a file's content. Empty means whatever the file holds, and no bytes if it is new.
	Digest content.Digest `json:"content,omitempty"`
	// Mode is as chmod takes it, setuid, setgid and sticky included. A symlink has none.
	Mode uint32 `json:"mode,omitempty"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	// Target is a symlink's, escaped by package bytename.
	Target string `json:"target,omitempty"`
	// Attrs names the extended attributes, ACLs and label included. A spec does not
	// manage them: a change carries them over, and an undo or a rollback restores them.
	Attrs content.Digest `json:"attrs,omitempty"`
}

// Exists reports whether there is anything.
func (e Entry) Exists() bool { return e.Type != Absent }

// Same compares everything but Attrs. It compares content only if both sides name one.
func (e Entry) Same(other Entry) bool {
	if e.Digest == "" || other.Digest == "" {
		e.Digest = other.Digest
	}
	e.Attrs = other.Attrs
	return e == other
}

// Identical is Same, and compares Attrs too.
func (e Entry) Identical(other Entry) bool { return e.Same(other) && e.Attrs == other.Attrs }

// LeavesContent reports whether the entry is a file whose content it does not name.
func (e Entry) LeavesContent() bool { return e.Type == File && (e.Digest == "" || e.Digest == Unread) }

// Content is what must be stored for the entry to be written.
func (e Entry) Content() []content.Digest {
	var digests []content.Digest
	for _, digest := range [...]content.Digest{e.Digest, e.Attrs} {
		if digest != "" && digest != Unread {
			digests = append(digests, digest)
		}
	}
	return digests
}
