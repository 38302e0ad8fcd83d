package service

import (
	"path"
	"slices"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// Release removes a unit that nodectl created. For any other unit it only reverses a
// stop, a disabling or a mask. It never stops or disables such a unit, except in a rollback.
func (*kind) Release(situation tasks.Situation) (tasks.Change, error) {
	s := newStep(situation)
	s.releasing = true
	found, last := stateOf(s.Past.Found()), stateOf(s.Past.Last())
	switch {
	case found == nil:
		return tasks.Change{}, nil
	case s.created(found):
		return s.remove(found), nil
	case s.Rollback:
		s.goBack(found, last)
	case last != nil:
		s.giveBack(found, last)
	}
	if s.compare(); len(s.reasons) > 0 {
		s.change.Action, s.reasons = tasks.Update, []string{"goes back to how it was found"}
	}
	change := s.finish()
	change.Remains = !s.Rollback && last != nil && !last.Same(found) && !s.to.Same(found)
	return change, nil
}

// created reports whether nodectl created the unit. An instance of the spec's template, or
// a unit generated from the spec's file, counts unless it was in use before.
func (s *step) created(found *state) bool {
	idle := found.Activity != running && len(found.Links) == 0
	instance := systemd.TemplateOf(s.ID.Name()) != "" && path.Base(found.File) != s.ID.Name()
	previous := declared(s.Previous)
	return previous.Own && (!found.Exists || instance && idle) || previous.Generated && systemd.IsGenerated(s.now.File) && idle
}

func (s *step) remove(found *state) tasks.Change {
	s.to.Exists, s.to.File, s.to.Links, s.to.Preset = false, "", found.Links, found.Preset
	if !s.Rollback {
		// The units that its Also names are not nodectl's to disable.
		s.to.Links = s.to.Links.With(s.now.seen.enablement.AlsoPresent...)
	}
	if s.now.Activity != "" && !s.now.Activity.isDown() {
		s.to.Activity = stopped
	}
	if s.compare(); s.now.Exists || len(s.reasons) > 0 {
		s.change.Action, s.reasons = tasks.Delete, []string{"is no longer in the spec"}
	}
	return s.finish()
}

func (s *step) giveBack(found, last *state) {
	if last.sameMasks(s.now) {
		s.to.setMasks(slices.DeleteFunc(s.now.masks(), func(mask string) bool { return !slices.Contains(found.masks(), mask) }))
	}
	s.to.Preset = found.Preset
	s.to.Links = s.to.Links.With(found.Links.Without(last.Links)...)
	for i, link := range s.to.Links {
		// The spec's unit file is about to go, so its links must lead to the file that it was hiding.
		if declared(s.Previous).Own && link.Target == s.now.File && found.File != "" {
			s.to.Links[i].Target = found.File
		}
	}
	if found.Activity == running && declared(s.Previous).Mode == Stopped && s.now.Activity.isDown() && s.to.Mask == "" {
		s.to.Activity = running
	}
}
