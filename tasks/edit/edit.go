// Package edit is the kind of task that owns one part of a file: a line, a block, or some keys.
//
// The rest of the file is others'. So an edit is taken back by editing again, and
// not by restoring the file. Only if nothing else has changed do the old bytes return.
package edit

import (
	"slices"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/internal/parts"
)

// Desired is what a spec asks of a part of a file.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Desired struct {
	Path string `json:"path"`
	// Parts are filled in by Set. Their values are digests.
	Parts parts.List[key] `json:"parts"`
	// Before and After are the regular expressions that place a new line or block.
	Before   string        `json:"before,omitempty"`
	After    string        `json:"after,omitempty"`
	Create   bool          `json:"create,omitempty"`
	Validate []string      `json:"validate,omitempty"`
	Secrecy  tasks.Secrecy `json:"secrecy,omitempty"`
	// FromPackage means that a package of the spec may bring the file.
	FromPackage bool `json:"fromPackage,omitempty"`
}

// key names a part. Its JSON is a stored format.
type key struct {
	Path string `json:"path"`
	textedit.Selector
	// Line is the text of a line that has no pattern to be found by.
	Line content.Digest `json:"line,omitempty"`
}

// Set declares a part's value, which is empty if the part must not exist. line is for a line with no pattern.
func (d *Desired) Set(store *content.Store, selector textedit.Selector, line, value string) {
	k := key{Path: d.Path, Selector: selector, Line: content.Digest(keep(store, line))}
	d.Parts = append(d.Parts, parts.Part[key]{Key: k, Value: keep(store, value)})
}

// keep returns a text's digest as a part's value.
func keep(store *content.Store, text string) string {
	if text == "" {
		return ""
	}
	return string(store.Add([]byte(text)))
}

// Content implements tasks.Desired.
func (d *Desired) Content() []content.Digest { return contentOf(d.Parts) }

func contentOf(list parts.List[key]) (digests []content.Digest) {
	for _, part := range list {
		digests = append(digests, content.Digest(part.Value), part.Key.Line)
	}
	return slices.DeleteFunc(digests, func(digest content.Digest) bool { return digest == "" })
}

// desiredOf returns an empty declaration for nil.
func desiredOf(desired tasks.Desired) *Desired {
	if d, ok := desired.(*Desired); ok {
		return d
	}
	return &Desired{}
}

type kind struct {
	tasks.Codec[*Desired, *state]
	host *host.Host
	fs   *rootfs.FS
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host, fs *rootfs.FS) tasks.Kind { return &kind{host: h, fs: fs} }

func (*kind) Name() string { return "edit" }
