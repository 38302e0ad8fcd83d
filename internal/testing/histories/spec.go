package histories

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"nodectl/internal/testing/snapshot"
)

// Spec is a spec as the model knows it. The zero value is the empty one.
type Spec struct {
	// Serial makes every spec differ from all others.
	Serial  int
	Entries []Entry
	// Mount is the folder to mount at MountPoint.
	Mount string
	// Unit is the version of a unit, or 0 for none.
	Unit      int
	KeepSpecs int
	// Fails adds an entry that fails after the others have been done.
	Fails bool
}

// Entry is one entry under `files`. What is zero is left out: a file without Data sets only its mode.
type Entry struct {
	Path string
	Type snapshot.Type
	// Data is the content or the target.
	Data string
	// Source is the name of a tree to copy.
	Source                            string
	Mode, Owner                       uint32
	Keep, IfMissing, Replace, InPlace bool

	inTree bool
}

const (
	// MountPoint is a mount's path, and in histories without mounts a symlink that gets repointed.
	MountPoint = "/m/cur"
	notUTF8    = "caf\xe9"
)

// sources are the trees that a spec can copy. Between them, x and y change type.
var sources = map[string][]Entry{
	"tree1": {
		{Path: "x", Type: snapshot.File, Data: "x of tree 1", Mode: 0o644},
		{Path: notUTF8, Type: snapshot.File, Data: "an odd name in tree 1", Mode: 0o644},
		{Path: "y", Type: snapshot.Folder, Mode: 0o755},
		{Path: "y/k", Type: snapshot.File, Data: "y/k of tree 1", Mode: 0o755},
	},
	"tree2": {
		{Path: "x", Type: snapshot.Folder, Mode: 0o750},
		{Path: "x/k", Type: snapshot.File, Data: "x/k of tree 2", Mode: 0o644},
		{Path: "y", Type: snapshot.File, Data: "y of tree 2", Mode: 0o600},
		{Path: "link", Type: snapshot.Symlink, Data: notUTF8},
	},
}

func sourceEdits() []Edit {
	var edits []Edit
	for _, name := range []string{"tree1", "tree2"} {
		edits = append(edits, Edit{Path: "/" + name, Type: snapshot.Folder, Mode: 0o755})
		for _, member := range sources[name] {
			edits = append(edits, Edit{Path: path.Join("/", name, member.Path), Type: member.Type, Data: member.Data, Mode: member.Mode})
		}
	}
	return edits
}

// WriteSources puts the trees that specs copy into a folder for Site.Specs.
func WriteSources(dir string) error {
	err := os.MkdirAll(dir, 0o755)
	for _, edit := range sourceEdits() {
		err = errors.Join(err, edit.make(dir, snapshot.Entry{}))
	}
	return err
}

func (s Spec) fileName() string { return fmt.Sprintf("%d.yaml", s.Serial) }

func (s Spec) text() string {
	lines := []string{"apiVersion: nodectl/v1"}
	if s.KeepSpecs > 0 {
		lines = append(lines, fmt.Sprintf("settings: {keepSpecs: %d}", s.KeepSpecs))
	}
	if s.Mount != "" {
		lines = append(lines, fmt.Sprintf("mounts: [{path: %s, type: none, source: %s, options: [bind]}]", MountPoint, s.Mount))
	}
	if s.Unit > 0 {
		lines = append(lines, fmt.Sprintf(`services: [{name: app.service, unit: "[Service]\nExecStart=/bin/sleep %d\n[Install]\nWantedBy=multi-user.target\n"}]`, s.Unit))
	}
	// This entry changes nothing, and makes the spec differ from all others.
	lines = append(lines, "files:", fmt.Sprintf("  - {path: /serial-%d, type: absent}", s.Serial))
	for _, entry := range s.Entries {
		lines = append(lines, "  - "+entry.text())
	}
	if s.Fails {
		// An owner is looked up when its step runs, and an unknown one waits for the rest of the run.
		lines = append(lines, "  - {path: /m/bad, content: x, owner: nobody-at-all}")
	}
	return strings.Join(lines, "\n") + "\n"
}

func (e Entry) text() string {
	fields := []string{"path: " + e.Path}
	add := func(given bool, field string) {
		if given {
			fields = append(fields, field)
		}
	}
	add(e.Type != snapshot.File, "type: "+cmp.Or(string(e.Type), "absent"))
	add(e.Type == snapshot.File && e.Data != "", fmt.Sprintf("content: %q", e.Data))
	add(e.Type == snapshot.Symlink, "target: "+e.Data)
	add(e.Source != "", "source: "+e.Source)
	add(e.Mode != 0, fmt.Sprintf("mode: '%04o'", e.Mode))
	add(e.Owner != 0, fmt.Sprintf("owner: '%d'", e.Owner))
	add(e.Keep, "onRemove: keep")
	add(e.IfMissing, "ifMissing: true")
	add(e.Replace, "replace: true")
	add(e.InPlace, "inPlace: true")
	return "{" + strings.Join(fields, ", ") + "}"
}

// declared returns the entries, and one more for each member of a tree.
func (s Spec) declared() []Entry {
	var entries []Entry
	for _, entry := range s.Entries {
		entries = append(entries, entry)
		for _, member := range sources[entry.Source] {
			member.Path, member.Owner, member.Replace = path.Join(entry.Path, member.Path), entry.Owner, entry.Replace
			member.inTree = true
			entries = append(entries, member)
		}
	}
	return entries
}

// route returns the real places that lead to a path: each folder and symlink on the way, and last its own place.
func route(tree snapshot.Tree, mount, name string) []string {
	const maxSteps = 40
	var places []string
	at, rest := "/", strings.Split(name[1:], "/")
	for len(rest) > 0 && len(places) < maxSteps {
		place := path.Join(at, rest[0])
		places, rest = append(places, place), rest[1:]
		switch entry := tree[place]; {
		case len(rest) == 0:
		case place == MountPoint && mount != "":
			at = mount
		case entry.Type == snapshot.Symlink:
			if path.IsAbs(entry.Data) {
				at = "/"
			}
			rest = append(strings.Split(strings.TrimPrefix(entry.Data, "/"), "/"), rest...)
		default:
			at = place
		}
	}
	return places
}

func placeOf(tree snapshot.Tree, mount, name string) string {
	places := route(tree, mount, name)
	return places[len(places)-1]
}

// isMet reports whether a tree has what the entry asks for.
func (e Entry) isMet(tree snapshot.Tree, mount string) bool {
	got := tree[placeOf(tree, mount, e.Path)]
	switch {
	case e.IfMissing:
		return got.Type != snapshot.Absent
	case e.inTree && e.Type == snapshot.Folder && got.Type == snapshot.Symlink:
		// As with tar, a symlink to a folder will do for a folder of a tree.
		return tree[path.Dir(placeOf(tree, mount, e.Path+"/member"))].Type == snapshot.Folder
	}
	return got.Type == e.Type && (e.Data == "" || got.Data == e.Data) && (e.Mode == 0 || got.Mode == e.Mode) && (e.Owner == 0 || got.UID == e.Owner)
}

// unmet returns the entries that a tree falls short of.
func (s Spec) unmet(tree snapshot.Tree) []Entry {
	var entries []Entry
	for _, entry := range s.declared() {
		if !entry.isMet(tree, s.Mount) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// within reports whether name is dir or lies below it.
func within(name, dir string) bool {
	return strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/')
}
