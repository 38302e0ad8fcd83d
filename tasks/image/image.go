// Package image is the kind of task that pulls a container image if the runtime lacks it.
package image

import (
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// Runtime is the program that keeps images, named like its unit.
type Runtime string

// The runtimes.
const (
	Containerd Runtime = "containerd"
	Docker     Runtime = "docker"
)

// Desired says which runtime is to have the image.
type Desired struct {
	Runtime Runtime `json:"runtime"`
	// Archive is a tar file that holds the image, if it is not to be pulled.
	Archive content.Digest `json:"archive,omitempty"`
}

// state says whether a runtime has the image.
type state struct {
	Runtime Runtime `json:"runtime"`
	Present bool    `json:"present,omitempty"`
	// Unknown means that the runtime did not answer, or could not be asked.
	Unknown bool `json:"unknown,omitempty"`
	// Archive is the file that nodectl imports it from, or last did.
	Archive content.Digest `json:"archive,omitempty"`
}

// Content is the archive. The runtime stores an image that is pulled.
func (d *Desired) Content() []content.Digest { return effect.Entry{Digest: d.Archive}.Content() }

// Diff asks for an image that is missing. A tag that has moved in the registry is not followed.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	seen := s.Observed.(*state)
	switch {
	case s.Offline:
		return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Create, Reason: "it needs a running " + string(d.Runtime)}}}, nil
	case seen.Present && (d.Archive == "" || d.Archive == seen.Archive):
		return tasks.Change{}, nil
	}
	change := tasks.Change{Action: tasks.Create, Reason: "not in " + string(d.Runtime), To: &state{Runtime: d.Runtime, Present: true, Archive: d.Archive}}
	if seen.Present {
		change.Action, change.Reason = tasks.Update, "it has not been imported from this archive"
	}
	if seen.Unknown {
		change.Reason = string(d.Runtime) + " is not up yet; the image is pulled if it is missing then"
	}
	// The run may yet start the runtime, or restart it with other registries.
	change.Deferred = !s.Final && (seen.Unknown || len(s.Upstream) > 0)
	return change, nil
}

// Release removes an image that nodectl pulled.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	seen := s.Observed.(*state)
	found, known := s.Past.Found().(*state)
	if !known || found.Present || found.Unknown || found.Runtime != seen.Runtime || !seen.Present {
		return tasks.Change{}, nil
	}
	return tasks.Change{Action: tasks.Delete, Reason: "it was not there before", To: found}, nil
}

// Same is true if the runtime did not answer, so that an outage is not reported as drift.
func (s *state) Same(other tasks.State) bool {
	o := other.(*state)
	return s.Unknown || o.Unknown || s.Runtime != o.Runtime || s.Present == o.Present
}

func (s *state) Content() []content.Digest { return effect.Entry{Digest: s.Archive}.Content() }

func (s *state) View() tasks.View {
	if !s.Present {
		return tasks.View{Absent: true}
	}
	return tasks.View{Fields: []tasks.Field{{Name: "runtime", Value: string(s.Runtime)}}}
}
