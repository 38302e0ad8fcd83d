package addon

import (
	"nodectl/internal/remote/channel"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// state is an addon in a cluster.
type state struct {
	// Unseen means that the cluster was not asked. It is the Same as any state.
	Unseen bool `json:"unseen,omitempty"`
	// Midway means that a change was begun and not finished. What it did is no
	// drift, so this too is the Same as any state.
	Midway bool `json:"midway,omitempty"`
	// Exists means that the cluster has some of the addon.
	Exists bool `json:"exists,omitempty"`
	// Record is the version annotation, and Namespace the object that carries it.
	Record    *channel.Record `json:"record,omitempty"`
	Namespace string          `json:"namespace,omitempty"`
	// Manifest is one that all the objects match. It is empty where none is known to.
	Manifest content.Digest `json:"manifest,omitempty"`
	// Ceded are objects of that manifest which another addon looks after.
	Ceded []channel.Ref `json:"ceded,omitempty"`
	PKI   bool          `json:"pki,omitempty"`
	// Tracked means that the cluster has an inventory. Until then Inherited
	// stands in for it, so that taking an addon over writes nothing.
	Tracked   bool   `json:"tracked,omitempty"`
	Inherited []item `json:"inherited,omitempty"`
	// Texts show the objects that a change is about. Secrets are masked in them.
	Texts []text `json:"texts,omitempty"`
	// Work, in a state to apply, is how to get there.
	Work *work `json:"work,omitempty"`

	// outlook, in an observation, is what the dry runs found.
	outlook *outlook
}

type text struct {
	Name   string         `json:"name"`
	Digest content.Digest `json:"digest"`
}

// work is an install, or with no Entry an uninstall.
type work struct {
	Entry *channel.Entry `json:"entry,omitempty"`
	// Prune are deleted, and Superseded too unless a workload refers to them.
	Prune      []item `json:"prune,omitempty"`
	Superseded []item `json:"superseded,omitempty"`
	// Disown leave the inventory: they are gone, replaced, or another addon's.
	Disown []item `json:"disown,omitempty"`
	// Recreate may be deleted in order to change an immutable field.
	Recreate []item `json:"recreate,omitempty"`
	// Refusal is why the manifest must not be tried, where the PKI still is.
	Refusal string `json:"refusal,omitempty"`
}

// outlook is what is known of the work ahead.
type outlook struct {
	work
	// settings are those that the work was worked out for.
	settings Settings
	// texts are the would-be counterparts of the state's.
	texts []text
	ceded []channel.Ref
	// received were ceded until now. Unless they enter the inventory, nothing would ever prune them.
	received []channel.Ref
	// missing, differing and doomed are the objects that would be created, changed and deleted.
	missing, differing, doomed []channel.Ref
	// kept are left for now: they are in use, or need consent.
	kept     int
	refusals []error
	warnings []string

	// Of an addon that is leaving: holdout says who still needs it, and
	// failure says why it could not be looked at.
	holdout string
	failure error
}

// Same leaves out what only serves to show or to make a change.
func (s *state) Same(other tasks.State) bool {
	o, ok := other.(*state)
	if !ok || s.Unseen || o.Unseen || s.Midway || o.Midway {
		return ok
	}
	return s.version() == o.version() && s.Manifest == o.Manifest && s.PKI == o.PKI && s.Tracked == o.Tracked
}

type version struct {
	installed bool
	id, hash  string
}

func (s *state) version() version {
	if s.Record == nil {
		return version{}
	}
	return version{installed: true, id: s.Record.ID, hash: s.Record.ManifestHash}
}

func (s *state) Content() []content.Digest {
	var digests []content.Digest
	if s.Manifest != "" {
		digests = append(digests, s.Manifest)
	}
	for _, t := range s.Texts {
		digests = append(digests, t.Digest)
	}
	return digests
}

func (s *state) View() tasks.View {
	view := tasks.View{Absent: !s.Exists}
	add := func(name, value string) {
		if value != "" {
			view.Fields = append(view.Fields, tasks.Field{Name: name, Value: value})
		}
	}
	installed := s.version()
	add("id", installed.id)
	add("manifestHash", installed.hash[:min(12, len(installed.hash))])
	if s.PKI {
		add("pki", "installed")
	}
	for _, t := range s.Texts {
		view.Texts = append(view.Texts, tasks.Text{Name: t.Name, Digest: t.Digest, Secrecy: tasks.Public})
	}
	return view
}

// stateOf returns an empty state where the journal knows nothing.
func stateOf(s tasks.State) *state {
	if known, ok := s.(*state); ok && known != nil {
		return known
	}
	return &state{}
}
