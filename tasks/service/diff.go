package service

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

const (
	needsSystem = "it needs a running system"
	runsUs      = "nodectl is running in it"
)

// Diff is right whether or not the unit's files have been written yet.
func (d *Desired) Diff(situation tasks.Situation) (tasks.Change, error) {
	s := newStep(situation)
	if d.mustWait(s) {
		return tasks.Change{Action: tasks.Update, Reason: "its unit file is yet to come", To: s.to, Deferred: true}, nil
	}
	unit := s.now.seen.unit
	s.to.File = unit.File
	s.to.Exists = s.now.Exists || unit.File != ""
	if s.Rollback {
		s.goBack(stateOf(s.Past.Earlier()), stateOf(s.Past.Last()))
	}
	if err := d.diffMask(s); err != nil {
		return tasks.Change{}, err
	}
	if err := d.diffMissing(s); err != nil {
		return tasks.Change{}, err
	}
	if s.to.Exists || d.Enabled != nil && !*d.Enabled {
		d.diffLinks(s)
	}
	if s.to.Exists {
		d.diffActivity(s)
	}
	return d.conclude(s), nil
}

// mustWait reports whether earlier work of this run may change what the unit is.
func (d *Desired) mustWait(s *step) bool {
	missing := !s.now.Exists && s.now.seen.unit.File == ""
	if s.Final {
		return false
	}
	// A `once` unit that is run for a change of its inputs is not among the changes upstream.
	return missing && len(d.Awaits) > 0 && d.needsUnit() && !s.Offline || slices.ContainsFunc(s.Upstream, func(up tasks.Upstream) bool {
		return slices.Contains(d.Awaits, up.ID) && (missing || up.ID.Kind() == "file")
	})
}

func (d *Desired) needsUnit() bool {
	return d.Mode == Running || d.Mode == Once || d.Mode == Triggered || d.Enabled != nil && *d.Enabled
}

func (d *Desired) diffMask(s *step) error {
	unit := s.now.seen.unit
	own := path.Join(systemd.ConfigDir, unit.Name)
	switch dir := path.Dir(unit.Mask); {
	case d.Masked == nil:
		if s.to.Mask != "" && (d.Own || d.needsUnit()) {
			return fmt.Errorf("it is masked by %s; set `masked: false` to unmask it", s.to.Mask)
		}
	case *d.Masked:
		leaving := slices.ContainsFunc(declared(s.Previous).Drafts, func(draft systemd.Draft) bool { return draft.Path == own })
		if unit.Mask == "" && unit.File == own && !leaving {
			return fmt.Errorf("cannot mask it: its unit file is at %s, where the mask would go", own)
		}
		s.to.Mask = cmp.Or(unit.Mask, own)
	case unit.Mask != "" && (dir != systemd.ConfigDir && dir != "/run/systemd/system" || unit.Mask == s.now.File):
		return fmt.Errorf("cannot unmask it: %s is not a mask that `systemctl mask` made, and may come from a package or the kernel's command line", unit.Mask)
	default:
		s.to.Mask = ""
	}
	return nil
}

func (d *Desired) diffMissing(s *step) error {
	switch {
	case s.to.Exists || s.to.Mask != "" || d.Mode == Stopped || d.Enabled != nil && !*d.Enabled:
	case !d.needsUnit():
		s.warnOnce("there is no such unit on this node")
	case s.Offline:
		s.skip(tasks.Update, "there is no such unit under this root")
	default:
		return fmt.Errorf("there is no unit %s on this node; give its text in `unit`, or install it first", s.ID.Name())
	}
	return nil
}

func (d *Desired) diffLinks(s *step) {
	unit, links := s.now.seen.unit, s.now.seen.enablement
	// What an earlier [Install] section asked for goes. What an administrator added stays.
	former := systemd.Unit{Name: unit.Name}
	for _, draft := range declared(s.Previous).Drafts {
		former.Install = append(former.Install, draft.Install...)
	}
	s.to.Links = s.to.Links.Without(former.Wanted().Without(links.Wanted))
	switch {
	case d.Enabled == nil:
	case !*d.Enabled:
		if links.Enabled() {
			s.to.Links = nil
		}
	case len(links.Wanted) == 0:
		if !d.Own {
			s.warnOnce("there is nothing to enable: its [Install] section asks for nothing")
		}
	default:
		s.to.Links = s.to.Links.With(links.Wanted...)
		if !links.Enabled() || d.alsoChanged(s) {
			s.to.Links = s.to.Links.With(links.AlsoWanted...)
		}
	}
}

// alsoChanged reports an edit of Also. Otherwise those units are enabled along with this one, and then left alone.
func (d *Desired) alsoChanged(s *step) bool {
	also := func(d *Desired) (units []string) {
		for _, draft := range d.Drafts {
			units = append(units, draft.Install.Units(s.ID.Name(), "Install", "Also")...)
		}
		return units
	}
	return !slices.Equal(also(d), also(declared(s.Previous)))
}

func (d *Desired) diffActivity(s *step) {
	mode := d.modeFor(s.now)
	if mode != d.Mode {
		s.warnOnce("it is a oneshot and cannot stay running, so it is taken as `state: once`")
	}
	if mode == Once || mode == Triggered {
		s.to.Activity = ""
	}
	s.to.Hopeful = s.to.Hopeful && mode == ""
	switch {
	case mode == "" || mode == Triggered:
	case mode == Once && (s.now.Ran || s.now.seen.created):
	case mode == Once && s.Offline:
		s.skip(tasks.Ran, needsSystem)
	case mode == Once:
		s.to.Ran = true
	case s.Offline:
		if d.Mode == Running {
			s.skip(tasks.Restarted, needsSystem)
		}
	case d.Mode == Running:
		s.to.Activity = running
	case !s.now.Activity.atRest():
		s.to.Activity = stopped
	default:
		s.to.Activity = s.now.Activity
	}
}

// modeFor never asks a unit that ends by design to be running: every run would repeat its job.
func (d *Desired) modeFor(now *state) Mode {
	if d.Mode == Running && now.seen.ends {
		return Once
	}
	return d.Mode
}

func (d *Desired) conclude(s *step) tasks.Change {
	s.compare()
	firstRun := s.to.Ran && !s.now.Ran
	last := stateOf(s.Past.Last())
	switch action := &s.change.Action; {
	case d.Own && (last == nil && !s.now.Exists || last != nil && !last.Exists):
		*action, s.reasons = tasks.Create, []string{"does not exist"}
		// Its file may be there by now, and an undo must still know it for nodectl's own.
		before := *s.now
		before.Exists, before.File = false, ""
		s.change.From = &before
	case len(s.reasons) > 0:
		*action = tasks.Update
	case firstRun && s.Rollback:
		*action, s.reasons = tasks.Update, []string{"is declared again"}
	case firstRun:
		*action, s.reasons = tasks.Ran, []string{"has not been run"}
	}
	if firstRun || d.Mode == Triggered {
		s.change.Owes = append(s.change.Owes, tasks.Notice{Target: s.ID, Verb: tasks.Run})
	}
	return s.finish()
}
