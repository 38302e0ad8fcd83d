package service

import (
	"path"
	"slices"
	"strings"
	"time"

	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// activity is empty where it is not known, as under --root, or is systemd's own affair.
type activity string

const (
	running activity = "running"
	stopped activity = "stopped"
	failed  activity = "failed"
	// looping is a unit that has ended, and that systemd is about to start again.
	looping activity = "restarting"
)

func activityOf(status systemd.Status) activity {
	switch {
	case status.Up():
		return running
	case status.Looping():
		return looping
	case status.Active == "failed":
		return failed
	}
	return stopped
}

func (a activity) atRest() bool { return a == stopped || a == failed }

// agrees reports whether two activities are alike, as far as they are known.
func (a activity) agrees(b activity) bool {
	return a == "" || b == "" || (a == running) == (b == running)
}

type state struct {
	// Unit is the unit's own name, where the task has an alias.
	Unit   string `json:"unit,omitempty"`
	Exists bool   `json:"exists,omitempty"`
	File   string `json:"file,omitempty"`
	// Mask is the path of what masks it.
	Mask string `json:"mask,omitempty"`
	// Links enable it, and the units that its Also names.
	Links    systemd.Links `json:"links,omitempty"`
	Activity activity      `json:"activity,omitempty"`
	// Ran means that a `once` unit has had its first run. Only the journal knows.
	Ran bool `json:"ran,omitempty"`
	// Hopeful means that a rollback starts it though no spec asks for that, so that it may fail to.
	Hopeful bool `json:"hopeful,omitempty"`

	seen sighting
}

// sighting is what an observation tells beyond the state. It is not stored.
type sighting struct {
	// unit and enablement are as they will be once the spec's files are written.
	unit       systemd.Unit
	enablement systemd.Enablement
	// since is when it began to start, if that was asked.
	since time.Time
	// self means that stopping it would end nodectl.
	self bool
	// ends means that it is declared running, and is a oneshot that cannot stay so.
	ends bool
	// created means that the `creates` path exists, and device that one which triggers it does.
	created, device bool
}

// stateOf returns nil for a nil State.
func stateOf(s tasks.State) *state {
	known, _ := s.(*state)
	return known
}

// Same leaves out whether the unit exists, which is the business of its file's task.
func (s *state) Same(other tasks.State) bool {
	o := stateOf(other)
	return o != nil && s.Mask == o.Mask && sameLinks(s.Links, o.Links) && s.Activity.agrees(o.Activity)
}

func sameLinks(a, b systemd.Links) bool {
	return slices.EqualFunc(a, b, func(a, b systemd.Link) bool { return a.Path == b.Path })
}

func (*state) Content() []content.Digest { return nil }

func (s *state) View() tasks.View {
	view := tasks.View{Absent: !s.Exists && s.Mask == ""}
	if view.Absent {
		return view
	}
	if s.Activity != "" {
		view.Fields = append(view.Fields, tasks.Field{Name: "state", Value: string(s.Activity)})
	}
	var by []string
	for _, link := range s.Links {
		if dir := path.Dir(link.Path); dir == systemd.ConfigDir {
			by = append(by, "as "+path.Base(link.Path))
		} else {
			by = append(by, "for "+strings.TrimSuffix(path.Base(dir), path.Ext(dir)))
		}
	}
	enabled := "no"
	if len(by) > 0 {
		enabled = strings.Join(slices.Compact(by), ", ")
	}
	view.Fields = append(view.Fields, tasks.Field{Name: "enabled", Value: enabled})
	if s.Mask != "" {
		view.Fields = append(view.Fields, tasks.Field{Name: "masked", Value: "yes"})
	}
	return view
}
