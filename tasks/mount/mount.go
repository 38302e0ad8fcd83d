// Package mount is the kind of task for filesystems that are mounted now and after every boot.
//
// The kind writes and starts the mount unit itself, within Apply, so that the
// filesystem is there before anything below its mount point is looked at.
package mount

import (
	"cmp"
	"slices"
	"strings"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Desired is a filesystem. The task's name is its mount point.
type Desired struct {
	Type    string   `json:"type"`
	Source  string   `json:"source,omitempty"`
	Options []string `json:"options,omitempty"`
	// Before are the units that wait for it at boot.
	Before []string `json:"before,omitempty"`
}

// Content is none: the unit's text follows from the fields.
func (*Desired) Content() []content.Digest { return nil }

func (d *Desired) source() string { return cmp.Or(d.Source, d.Type) }

func (d *Desired) isBind() bool {
	return d.Type == bind || slices.Contains(d.Options, "bind") || slices.Contains(d.Options, "rbind")
}

// filesystem returns what is to be mounted, in the form of a state.
func (d *Desired) filesystem() filesystem {
	f := filesystem{Type: d.Type, Source: d.source()}
	if d.isBind() {
		f.Type = bind
	}
	for _, option := range d.Options {
		if _, isFlag := mountFlag(option); isFlag {
			// Of ro and rw, the later one counts.
			opposite := map[string]string{"ro": "rw", "rw": "ro"}[option]
			f.Flags = append(slices.DeleteFunc(f.Flags, func(flag string) bool { return flag == opposite }), option)
		}
	}
	return f
}

type kind struct {
	tasks.Codec[*Desired, *state]
	host    *host.Host
	fs      *rootfs.FS
	systemd *systemd.Manager
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host, fs *rootfs.FS, manager *systemd.Manager) tasks.Kind {
	return &kind{host: h, fs: fs, systemd: manager}
}

func (*kind) Name() string { return "mount" }

type state struct {
	filesystem
	// Unit names what mounts it at boot, File is that unit's file under /etc, and Links enable it.
	Unit  string        `json:"unit"`
	File  rootfs.Entry  `json:"file,omitzero"`
	Links systemd.Links `json:"links,omitempty"`
	// Evicts are the units that may be stopped in order to get back to this state.
	Evicts []string `json:"evicts,omitempty"`

	seen sighting
}

// sighting is what an observation tells beyond the state, given a Desired. It is not stored.
type sighting struct {
	// file and links are those that the Desired calls for.
	file  rootfs.Entry
	links systemd.Links
	// provided means that systemd or fstab mounts it at boot with no unit of nodectl's.
	provided bool
	// fits means that what is mounted is what is wanted, and stale that its options may not be.
	fits, stale bool
	// pinned means that it is a bpffs with objects in it.
	pinned bool
	// private is why nothing can be mounted or unmounted from here.
	private error
	// nearState means that mounting it would hide nodectl's state folder, or part of it.
	nearState bool
	// users are the units that wait for it and are up, and those that go down with them.
	users []string
	mask  string
}

// stateOf returns nil for a nil State.
func stateOf(s tasks.State) *state {
	known, _ := s.(*state)
	return known
}

func (s *state) Same(other tasks.State) bool {
	o := stateOf(other)
	return o != nil && s.File.Same(o.File) && slices.Equal(s.Links, o.Links) && s.agrees(o.filesystem)
}

func (s *state) Content() []content.Digest { return s.File.Content() }

func (s *state) View() tasks.View {
	view := tasks.View{Absent: !s.mounted() && !s.File.Exists()}
	if s.mounted() {
		view.Fields = []tasks.Field{{Name: "type", Value: s.Type}, {Name: "source", Value: s.Source}}
		flags := s.Flags
		if s.Options != "" {
			flags = flagsIn(s.Options)
		}
		if flags = slices.DeleteFunc(slices.Sorted(slices.Values(flags)), func(f string) bool { return f == "rw" }); len(flags) > 0 {
			view.Fields = append(view.Fields, tasks.Field{Name: "flags", Value: strings.Join(flags, ",")})
		}
	}
	if s.File.Type == rootfs.File {
		text := tasks.Text{Name: s.Unit, Digest: s.File.Digest}
		if s.File.Mode&0o004 == 0 {
			text.Secrecy = tasks.Secret
		}
		view.Texts = []tasks.Text{text}
	}
	return view
}
