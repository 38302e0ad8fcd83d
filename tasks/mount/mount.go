// Package mount is the kind of task for filesystems that are mounted now and after every boot.
//
// The kind writes and starts the mount unit itself, within Apply, so that the
// filesystem is there before anything below its mount point is looked at.
package mount

import (
	"cmp"
	"slices"

	"nodectl/internal/node/fstab"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Desired is a filesystem. The task's name is its mount point.
type Desired struct {
	Type   string `json:"type"`
	Source string `json:"source,omitempty"`
	// Options mean what they do in /etc/fstab.
	Options []string `json:"options,omitempty"`
	// Before are the units that wait for it at boot.
	Before []string `json:"before,omitempty"`
	// Uses are the paths in Options that lie on other mounts, which must come first at boot.
	Uses []string `json:"uses,omitempty"`
	// Needed means that other tasks have paths on the filesystem, so a run mounts it even with noauto.
	Needed bool `json:"needed,omitempty"`
}

// Content is none: the unit's text follows from the fields.
func (*Desired) Content() []content.Digest { return nil }

func (d *Desired) source() string { return cmp.Or(d.Source, d.Type) }

func (d *Desired) isBind() bool {
	return d.Type == bind || slices.Contains(d.Options, "bind") || slices.Contains(d.Options, "rbind")
}

// settings returns what the options ask of systemd. Bad values were refused when the spec was compiled.
func (d *Desired) settings() *fstab.Settings {
	settings, _ := fstab.Parse(d.options())
	return settings
}

// options returns those that the unit is given.
func (d *Desired) options() []string {
	switch {
	case d.Type == bind && !slices.Contains(d.Options, "bind") && !slices.Contains(d.Options, "rbind"):
		return slices.Concat([]string{"bind"}, d.Options)
	case (d.Type == "nfs" || d.Type == "nfs4") && slices.Index(d.Options, "bg") > slices.Index(d.Options, "fg"):
		// systemd takes a mount that goes into the background for a failed one. As with
		// fstab, it is kept in the foreground, and the boot does not wait for it.
		if settings, _ := fstab.Parse(d.Options); !settings.Automount {
			return slices.Concat([]string{"x-systemd.mount-timeout=infinity", "retry=10000", "nofail"}, d.Options, []string{"fg"})
		}
	}
	return d.Options
}

// filesystem returns what is to be mounted, in the form of a state.
func (d *Desired) filesystem() filesystem {
	if d.isBind() {
		return filesystem{Type: bind, Source: d.source(), Flags: flagsAskedBy(d.Options)}
	}
	return filesystem{
		Type: d.Type, Source: d.source(), Flags: flagsAskedBy(d.Options),
		Selectors: selectorsIn(d.Options), Opaque: !isShownAsAsked(d.Type),
	}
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
