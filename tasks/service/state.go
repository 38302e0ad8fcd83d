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

// activity is empty where it is not known, as under --root, or where nodectl leaves it to systemd.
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

func (a activity) isDown() bool { return a == stopped || a == failed }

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
	// MoreMasks would still mask it if Mask were removed.
	MoreMasks []string `json:"moreMasks,omitempty"`
	// Links enable it, and the units that its Also names.
	Links    systemd.Links `json:"links,omitempty"`
	Activity activity      `json:"activity,omitempty"`
	// Preset is its line in nodectl's preset file.
	Preset systemd.Preset `json:"preset,omitempty"`
	// TookDown are the units that systemd stopped because nodectl stopped or started this one. Only the journal knows.
	TookDown []string `json:"tookDown,omitempty"`
	// Ran means that a `once` unit has had its first run. Only the journal knows.
	Ran bool `json:"ran,omitempty"`
	// MayFail means that a rollback starts it though no spec asks for that. A failure is then only a warning.
	MayFail bool `json:"hopeful,omitempty"`

	seen observation
}

// observation is what Observe learns beyond the state. It is not stored.
type observation struct {
	// unit and enablement are as they will be once the spec's files are written.
	unit       systemd.Unit
	enablement systemd.Enablement
	// wantedElsewhere is a link outside /etc that pulls it in.
	wantedElsewhere string
	// since is when it began to start. The first Observe leaves it out for declared units.
	since time.Time
	// self means that stopping it would end nodectl.
	self bool
	// reloadEndsUs means that it is our own unit, and that a reload would restart it or wait for us.
	reloadEndsUs bool
	// hasJob means that systemd is already starting or stopping it.
	hasJob bool
	// refusesStop and wouldTakeDown are set only if this run may stop or start it.
	refusesStop   bool
	wouldTakeDown []string
	// ends means that it is declared running, but is a oneshot that cannot stay running.
	ends bool
	// created means that the `creates` path exists.
	created bool
	// device means that a device which triggers it is present.
	device bool
}

// stateOf returns nil for a nil State.
func stateOf(s tasks.State) *state {
	known, _ := s.(*state)
	return known
}

// masks returns the paths of all its masks, sorted.
func (s *state) masks() []string {
	if s.Mask == "" {
		return nil
	}
	return slices.Sorted(slices.Values(append([]string{s.Mask}, s.MoreMasks...)))
}

func (s *state) setMasks(masks []string) {
	s.Mask, s.MoreMasks = "", nil
	if len(masks) > 0 {
		s.Mask, s.MoreMasks = masks[0], masks[1:]
	}
}

func (s *state) sameMasks(other *state) bool { return slices.Equal(s.masks(), other.masks()) }

// Same ignores whether the unit exists. The task of its file handles that.
func (s *state) Same(other tasks.State) bool {
	o := stateOf(other)
	return o != nil && s.sameMasks(o) && s.Preset == o.Preset && sameLinks(s.Links, o.Links) && s.Activity.agrees(o.Activity)
}

func sameLinks(a, b systemd.Links) bool {
	return slices.EqualFunc(a, b, func(a, b systemd.Link) bool { return a.Path == b.Path && a.IsMask() == b.IsMask() })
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
	for _, link := range s.Links.Without(s.Links.Masks()) {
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
