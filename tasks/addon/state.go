package addon

import (
	"time"

	"nodectl/internal/remote/channel"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// state is an addon in a cluster.
type state struct {
	// Unseen means that the cluster was not asked. It is the Same as any state.
	Unseen bool `json:"unseen,omitempty"`
	// Midway means that a change was begun and not finished. What that change did is
	// not drift, so such a state is also the Same as any other.
	Midway bool `json:"midway,omitempty"`
	// Exists means that the cluster has some of the addon.
	Exists bool `json:"exists,omitempty"`
	// Record is the version annotation, and Namespace the object that carries it.
	Record    *channel.Record `json:"record,omitempty"`
	Namespace string          `json:"namespace,omitempty"`
	// Manifest is a manifest that all the objects match. It is empty if none is known.
	Manifest content.Digest `json:"manifest,omitempty"`
	// Ceded are objects of that manifest which another addon declares first, and so manages.
	Ceded []channel.Ref `json:"ceded,omitempty"`
	PKI   bool          `json:"pki,omitempty"`
	// Tracked means that the cluster has an inventory. Until it has one, Inherited
	// lists the objects, so that taking an addon over from kops writes nothing.
	Tracked   bool   `json:"tracked,omitempty"`
	Inherited []item `json:"inherited,omitempty"`
	// Texts show the objects that a change is about. Secrets are masked in them.
	Texts []text `json:"texts,omitempty"`
	// Work, in a state to apply, is how to get there.
	Work *work `json:"work,omitempty"`

	// outlook is what the dry runs found. Only an observed state has it.
	outlook *outlook
}

type text struct {
	Name   string         `json:"name"`
	Digest content.Digest `json:"digest"`
}

// work is what Apply does: an install or, if Entry is nil, an uninstall.
type work struct {
	Entry *channel.Entry `json:"entry,omitempty"`
	// Prune lists objects to delete. Superseded lists those to delete unless a workload refers to them.
	Prune      []item `json:"prune,omitempty"`
	Superseded []item `json:"superseded,omitempty"`
	// Disown lists objects to drop from the inventory: they are gone, replaced, or another addon's.
	Disown []item `json:"disown,omitempty"`
	// Recreate lists objects that may be deleted in order to change an immutable field.
	Recreate []item `json:"recreate,omitempty"`
	// HandOver lists those DaemonSets of Prune whose pods a declared one takes over.
	HandOver []item `json:"handOver,omitempty"`
	// AdoptedGeneration is the highest template number of any pods that are handed over, by any addon.
	AdoptedGeneration int `json:"adoptedGeneration,omitempty"`
	// Wait is how long the workloads may take to become ready.
	Wait time.Duration `json:"wait,omitempty"`
	// PutBack asks for the Earlier manifest if this one fails. Earlier is nil if none is known.
	PutBack bool     `json:"putBack,omitempty"`
	Earlier *earlier `json:"earlier,omitempty"`
	// Refusal says why the manifest must not be applied. It is set only if the CA is still to be made.
	Refusal string `json:"refusal,omitempty"`
}

// outlook is the work that Observe found, with what a plan needs to explain it.
type outlook struct {
	work
	// settings are the ones that the work was planned under.
	settings Settings
	// texts show the objects as they would be after the work.
	texts []text
	ceded []channel.Ref
	// received lists objects that another addon managed until now. They must enter the inventory, or nothing would prune them.
	received []channel.Ref
	// missing, differing and toDelete are the objects that would be created, changed and deleted.
	missing, differing, toDelete []channel.Ref
	// kept counts the objects that stay for now, because they are in use or need consent.
	kept int
	// unready means that the last change was never seen to come up, and rejected why this manifest was put back.
	unready  bool
	rejected string
	refusals []error
	warnings []string

	// These two are for an addon that has left the spec. neededBy says who still
	// needs it, and failure says why it could not be observed.
	neededBy string
	failure  error
}

// Same ignores the fields that only show a change or say how to make it.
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
	if s.Work != nil && s.Work.Earlier != nil {
		digests = append(digests, s.Work.Earlier.Manifest)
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
