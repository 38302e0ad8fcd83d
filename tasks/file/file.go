// Package file is the kind of task that keeps one path a file, a folder, a symlink or absent.
package file

import (
	"strings"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

const kindName = "file"

// ID names the task of a clean, absolute path.
func ID(path string) tasks.ID { return tasks.NewID(kindName, path) }

// TreeID names the task that stands for all that is copied into a folder. It has
// no state: it comes after the members, and is owed the tree's OnChange.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
func TreeID(path string) tasks.ID { return ID(path + "/") }

func isTree(id tasks.ID) bool { return id.Name() != "/" && strings.HasSuffix(string(id), "/") }

// Desired is what a spec asks of a path. What it leaves out stays as it is.
type Desired struct {
	Type   rootfs.Type    `json:"type,omitempty"`
	Digest content.Digest `json:"content,omitempty"`
	// Embeds stands in for Digest.
	Embeds *Embedding `json:"embeds,omitempty"`
	// Target is escaped by package bytename.
	Target string  `json:"target,omitempty"`
	Mode   *uint32 `json:"mode,omitempty"`
	// Owner and Group are names or numbers, looked up when the step runs.
	Owner   string        `json:"owner,omitempty"`
	Group   string        `json:"group,omitempty"`
	Secrecy tasks.Secrecy `json:"secrecy,omitempty"`

	// Validate must accept the staged file, for which {} stands.
	Validate []string   `json:"validate,omitempty"`
	OnChange [][]string `json:"onChange,omitempty"`

	// Unless is a path, perhaps the task's own, while which exists the task is left alone.
	Unless string `json:"unless,omitempty"`
	// IfExists leaves the task alone while its path does not exist.
	IfExists bool `json:"ifExists,omitempty"`
	// Replace allows taking the place of another type, and of a folder with all in it.
	Replace bool `json:"replace,omitempty"`
	InPlace bool `json:"inPlace,omitempty"`
	// Parent marks a folder that is only there to hold others. A symlink to a folder will do.
	Parent bool `json:"parent,omitempty"`
	// Keep repeats the task's, for when it leaves the spec and its path stays on as a Parent.
	Keep bool `json:"keep,omitempty"`
}

// Content implements tasks.Desired.
func (d *Desired) Content() []content.Digest {
	if d.Embeds != nil {
		return []content.Digest{d.Embeds.Text}
	}
	return rootfs.Entry{Digest: d.Digest}.Content()
}

// leavesContent reports whether others decide what an existing file holds.
func (d *Desired) leavesContent() bool {
	return d.Unless != "" || d.Type == rootfs.File && d.Digest == "" && d.Embeds == nil
}

// desiredOf returns nil for nil.
func desiredOf(desired tasks.Desired) *Desired {
	d, _ := desired.(*Desired)
	return d
}

type kind struct {
	tasks.Codec[*Desired, *state]
	host *host.Host
	fs   *rootfs.FS
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host, fs *rootfs.FS) tasks.Kind {
	// A rollback may have to empty a file, and no spec need have named that content.
	h.Content.Add(nil)
	return &kind{host: h, fs: fs}
}

func (*kind) Name() string { return kindName }
