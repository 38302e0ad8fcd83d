// Package packages is the kind of task for the system's packages.
//
// All the changes of a run are one operation of the package manager. Join works out the exact
// packages before and after it, and stores a file for each, so that it can be made, finished and undone offline.
package packages

import (
	"context"
	"slices"
	"sync"

	"nodectl/internal/node/host"
	"nodectl/internal/node/pkgmanager"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Desired is what a spec asks of a package. A nil Hold leaves that as it is.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Desired struct {
	Absent bool `json:"absent,omitempty"`
	// Version may hold wildcards. Without it, any version will do.
	Version string `json:"version,omitempty"`
	Hold    *bool  `json:"hold,omitempty"`
	// Source is the package's file, if it does not come from a repository.
	Source       content.Digest `json:"source,omitempty"`
	Irreversible bool           `json:"irreversible,omitempty"`

	// Repositories are the tasks that change what the package manager can find.
	Repositories []tasks.ID `json:"repositories,omitempty"`
	// Units are those whose state the spec declares. Restarts are the running ones that a change of this package restarts.
	Units    []string `json:"units,omitempty"`
	Restarts []string `json:"restarts,omitempty"`
}

// Content implements tasks.Desired.
func (d *Desired) Content() []content.Digest { return present(d.Source) }

func present(digests ...content.Digest) []content.Digest {
	return slices.DeleteFunc(digests, func(d content.Digest) bool { return d == "" })
}

// desiredOf returns an empty declaration for nil.
func desiredOf(desired tasks.Desired) *Desired {
	if d, ok := desired.(*Desired); ok {
		return d
	}
	return &Desired{}
}

// accepts reports whether a package has a version that will do. Known are states that tell which version a source holds.
func (d *Desired) accepts(p pkgmanager.Package, known ...*state) bool {
	switch {
	case d.Absent || !p.Installed():
		return d.Absent != p.Installed()
	case d.Source != "":
		return slices.ContainsFunc(known, func(s *state) bool { return s.Source == d.Source && s.Package.Version == p.Version })
	default:
		return d.Version == "" || pkgmanager.Fits(d.Version, p.Version)
	}
}

// state is a package as it is, or is to be. Its JSON is a stored format.
type state struct {
	Package pkgmanager.Package `json:"package"`
	// Source is the file of the spec that holds this version, if one does.
	Source content.Digest `json:"source,omitempty"`
	// Along are the other packages that change with it. In a change, only one task lists them. In what
	// was found, they are all that ever changed together with this one, as they were at first.
	Along []pkgmanager.Package `json:"along,omitempty"`
	// Quiet are the units that maintainer scripts must not start.
	Quiet []string `json:"quiet,omitempty"`
}

// stateOf returns an empty state for nil.
func stateOf(s tasks.State) *state {
	if known, ok := s.(*state); ok {
		return known
	}
	return &state{}
}

func (s *state) all() []pkgmanager.Package {
	return append([]pkgmanager.Package{s.Package}, s.Along...)
}

func (s *state) Same(other tasks.State) bool {
	mine, theirs := s.Package, stateOf(other).Package
	return mine.Version == theirs.Version && mine.Held == theirs.Held && mine.Broken == theirs.Broken
}

func (s *state) Content() (digests []content.Digest) {
	for _, p := range s.all() {
		digests = append(digests, p.File)
	}
	return present(digests...)
}

func (s *state) View() tasks.View {
	view := tasks.View{Absent: !s.Package.Installed()}
	if !view.Absent {
		view.Fields = []tasks.Field{{Name: "version", Value: s.Package.Version}}
	}
	if s.Package.Held {
		view.Fields = append(view.Fields, tasks.Field{Name: "hold", Value: "true"})
	}
	for _, p := range s.Along {
		if p.Installed() {
			view.Fields = append(view.Fields, tasks.Field{Name: "package " + p.Name, Value: p.Version})
		}
	}
	return view
}

type kind struct {
	tasks.Codec[*Desired, *state]
	host    *host.Host
	systemd *systemd.Manager
	manager func() (pkgmanager.Manager, error)
}

// New returns the kind. It is a tasks.Joint.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host, units *systemd.Manager) tasks.Kind {
	return &kind{host: h, systemd: units, manager: sync.OnceValues(func() (pkgmanager.Manager, error) { return pkgmanager.Find(h) })}
}

func (*kind) Name() string { return "package" }

func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	var inventory pkgmanager.Inventory
	var err error
	if !k.host.Offline {
		var manager pkgmanager.Manager
		if manager, err = k.manager(); err == nil {
			inventory, err = manager.Installed(ctx)
		}
	}
	observations := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		now, last := &state{Package: inventory.Get(subject.ID.Name())}, stateOf(subject.Past.Last())
		if now.Package.Version == last.Package.Version {
			now.Package.File, now.Source = last.Package.File, last.Source
		}
		observations[i] = tasks.Observation{State: now, Err: err}
	}
	return observations
}
