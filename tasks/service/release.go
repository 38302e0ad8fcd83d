package service

import (
	"path"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// Release takes away a unit that nodectl created. Any other it never stops or
// disables, except in a rollback, and only gives back what it took from it.
func (*kind) Release(situation tasks.Situation) (tasks.Change, error) {
	s := newStep(situation)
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

// created reports whether the unit is nodectl's own. An instance of the spec's
// template is, unless it was in use already.
func (s *step) created(found *state) bool {
	idle := found.Activity != running && len(found.Links) == 0
	instance := systemd.TemplateOf(s.ID.Name()) != "" && path.Base(found.File) != s.ID.Name()
	return declared(s.Previous).Own && (!found.Exists || instance && idle)
}

func (s *step) remove(found *state) tasks.Change {
	s.to.Exists, s.to.File, s.to.Links = false, "", found.Links
	if !s.Rollback {
		// The units that its Also names are not nodectl's to disable.
		s.to.Links = s.to.Links.With(s.now.seen.enablement.AlsoPresent...)
	}
	if s.now.Activity != "" && !s.now.Activity.atRest() {
		s.to.Activity = stopped
	}
	if s.compare(); s.now.Exists || len(s.reasons) > 0 {
		s.change.Action, s.reasons = tasks.Delete, []string{"is no longer in the spec"}
	}
	return s.finish()
}

func (s *step) giveBack(found, last *state) {
	if found.Mask == "" && last.Mask == s.now.Mask {
		s.to.Mask = ""
	}
	s.to.Links = s.to.Links.With(found.Links.Without(last.Links)...)
	for i, link := range s.to.Links {
		// The spec's unit file is about to go, and the one that it hid to be seen again.
		if declared(s.Previous).Own && link.Target == s.now.File && found.File != "" {
			s.to.Links[i].Target = found.File
		}
	}
	if found.Activity == running && declared(s.Previous).Mode == Stopped && s.now.Activity.atRest() && s.to.Mask == "" {
		s.to.Activity = running
	}
}
