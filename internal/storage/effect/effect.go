// Package effect defines the undo log. Each write to the node's filesystem is recorded
// before it is made, against its real place and with what is there at that moment.
//
// The state of a place after some point in the journal is the first Before recorded
// for it after that point. Undo and rollback both rest on that one rule.
package effect

import (
	"strings"

	"nodectl/internal/storage/bytename"
)

// Place is a real location: a path with no symlinks in it, on one filesystem.
// On the node's root filesystem it is the path alone, as in /etc/hosts. Elsewhere it is
// FILESYSTEM:PATH, with the path counted from that filesystem's top, wherever that is mounted.
// It is escaped by package bytename.
type Place string

// NewPlace takes an empty filesystem for the node's root filesystem.
func NewPlace(filesystem, path string) Place {
	if filesystem == "" {
		return Place(bytename.Escape(path))
	}
	return Place(filesystem + ":" + bytename.Escape(path))
}

// Split is the reverse of NewPlace.
func (p Place) Split() (filesystem, path string) {
	if strings.HasPrefix(string(p), "/") || !strings.Contains(string(p), ":") {
		return "", bytename.Unescape(string(p))
	}
	filesystem, path, _ = strings.Cut(string(p), ":")
	return filesystem, bytename.Unescape(path)
}

// Filesystem is empty for the node's root filesystem.
func (p Place) Filesystem() string {
	filesystem, _ := p.Split()
	return filesystem
}

// Join returns the place of a relative path under a folder.
func (p Place) Join(relative string) Place {
	return Place(strings.TrimSuffix(string(p), "/") + "/" + bytename.Escape(relative))
}

// Volatile reports whether the place is in memory, and so is gone once its filesystem is unmounted.
func (p Place) Volatile() bool { return strings.HasPrefix(string(p), "tmpfs-") }

// Effect is one write to one place. Its JSON is a stored format.
type Effect struct {
	// Step counts the run's intents from 0.
	Step  int   `json:"step"`
	Place Place `json:"place"`
	// Via is the path that the write was asked for, if that is not Place. It is escaped like Place.
	Via string `json:"via,omitempty"`
	// Before names a file's content only if the write replaces or removes that.
	Before Entry `json:"before,omitzero"`
	After  Entry `json:"after,omitzero"`

	InPlace bool `json:"inPlace,omitempty"`
	// Private means that a folder above the place shuts other users out.
	Private bool `json:"private,omitempty"`
	// Shared means that the write changes one part of a file whose rest is others'. The
	// kind takes that part back itself, so the place as a whole is not restored.
	Shared bool `json:"shared,omitempty"`
	// Amends means that the write was worked out from what it replaces, so that is no surprise.
	Amends bool `json:"amends,omitempty"`
	// Staging means that a temporary copy is made beside the place, which itself is left alone.
	Staging bool `json:"staging,omitempty"`
	// Undo means that the write takes an earlier one of its run back.
	Undo bool `json:"undo,omitempty"`

	// Task is who asks for the write. The Log turns it into Step.
	Task string `json:"-"`
}

// Path is the node's path that the write was asked for.
func (e *Effect) Path() string {
	if e.Via != "" {
		return bytename.Unescape(e.Via)
	}
	_, path := e.Place.Split()
	return path
}
