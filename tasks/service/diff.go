package service

import (
	"errors"
	"fmt"
	"slices"

	"nodectl/tasks"
)

const (
	needsSystem = "it needs a running system"
	runsUs      = "nodectl is running in it"
	refusesStop = "systemd refuses to stop it on request (see RefuseManualStop)"
)

// Diff gives the same answer whether or not the unit's files have been written yet.
func (d *Desired) Diff(situation tasks.Situation) (tasks.Change, error) {
	s := newStep(situation)
	if d.mustWait(s) {
		reason := "its unit file is about to change"
		if !s.now.Exists {
			reason = "is not installed yet"
		}
		return tasks.Change{Action: tasks.Update, Reason: reason, To: s.to, Deferred: true}, nil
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
		if err := d.diffLinks(s); err != nil {
			return tasks.Change{}, err
		}
	}
	d.diffPreset(s)
	if d.Mode == Stopped && s.now.seen.refusesStop && !s.Rollback {
		return tasks.Change{}, errors.New("cannot stop it: " + refusesStop + "; use `enabled: false` or `masked: true`, and reboot")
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
	// A missing unit waits even with no change upstream: a `once` unit may be run again, and install it.
	return missing && len(d.Awaits) > 0 && d.needsUnit() && !s.Offline || slices.ContainsFunc(s.Upstream, func(up tasks.Upstream) bool {
		return slices.Contains(d.Awaits, up.ID) && (missing || up.ID.Kind() == "file")
	})
}

func (d *Desired) needsUnit() bool {
	return d.Mode == Running || d.Mode == Once || d.Mode == Triggered || d.Enabled != nil && *d.Enabled
}

func (d *Desired) diffMissing(s *step) error {
	switch {
	case s.to.Exists || s.to.Mask != "" || d.Mode == Stopped || d.Enabled != nil && !*d.Enabled:
	case !d.needsUnit():
		s.warnOnce("there is no such unit on this node")
	case s.Offline:
		s.skip(tasks.Update, "there is no such unit under this root")
	case d.Generated:
		return fmt.Errorf("no generator made %s from its file; check that the generator is installed, and see `journalctl -b --grep generator`", s.ID.Name())
	default:
		return fmt.Errorf("there is no unit %s on this node; give its text in `unit`, or install it first", s.ID.Name())
	}
	return nil
}

func (d *Desired) diffActivity(s *step) {
	mode := d.modeFor(s.now)
	if mode != d.Mode {
		s.warnOnce("it is a oneshot and cannot stay running, so it is taken as `state: once`")
	}
	if mode == Once || mode == Triggered {
		s.to.Activity = ""
	}
	s.to.MayFail = s.to.MayFail && mode == ""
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
	case !s.now.Activity.isDown():
		s.to.Activity = stopped
	default:
		s.to.Activity = s.now.Activity
	}
}

// modeFor turns Running into Once for a oneshot that ends, since every run would otherwise repeat its job.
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
		// Its file may be written by now. An undo must still know that nodectl created the unit.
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
