package edit

import (
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/internal/parts"
)

// state is an edit's parts, and the whole files that they are in. Its JSON is a stored format.
type state struct {
	Parts parts.List[key] `json:"parts,omitempty"`
	// Files has a second file only in a change that moves the edit to another path.
	Files   []file        `json:"files,omitempty"`
	Secrecy tasks.Secrecy `json:"secrecy,omitempty"`

	// plan is known of an observed state only.
	plan plan
}

// file is a whole file. On the far side of a change, it has all the edits that are made with this one.
type file struct {
	Path string `json:"path"`
	rootfs.Entry
	InPlace bool `json:"inPlace,omitempty"`
}

// plan is what Observe has worked out. Only it sees all the edits of a file together.
type plan struct {
	to *state
	// problem says why the edit cannot be made.
	problem  error
	warnings []string
}

// stateOf returns an empty state for nil.
func stateOf(s tasks.State) *state {
	if known, ok := s.(*state); ok {
		return known
	}
	return &state{}
}

func historyOf(past tasks.Past) parts.History[key] {
	return parts.History[key]{Found: stateOf(past.Found()).Parts, Last: stateOf(past.Last()).Parts}
}

// fileAt returns nil if the state has no such file.
func (s *state) fileAt(path string) *file {
	if i := slices.IndexFunc(s.Files, func(f file) bool { return f.Path == path }); i >= 0 {
		return &s.Files[i]
	}
	return nil
}

// Same ignores the rest of the file, so that others' changes there are no drift.
func (s *state) Same(other tasks.State) bool { return s.Parts.Agrees(stateOf(other).Parts) }

func (s *state) Content() []content.Digest {
	digests := contentOf(s.Parts)
	for _, f := range s.Files {
		digests = append(digests, f.Content()...)
	}
	return digests
}

func (s *state) View() tasks.View {
	view := tasks.View{Absent: true}
	for _, part := range s.Parts {
		name := part.Key.Path
		if part.Key.Format != textedit.Line && part.Key.Format != textedit.Block {
			name += ": " + part.Key.String()
		}
		if part.Value != "" {
			view.Absent, view.Texts = false, append(view.Texts, tasks.Text{Name: name, Digest: content.Digest(part.Value), Secrecy: s.Secrecy, Path: part.Key.Path})
		}
	}
	return view
}
