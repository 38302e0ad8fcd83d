package service

import (
	"slices"
	"strings"

	"nodectl/tasks"
)

// step builds a change, one aspect of the unit at a time.
type step struct {
	tasks.Situation
	change  tasks.Change
	now, to *state
	reasons []string
	// releasing means that the task has left the spec.
	releasing bool
}

func newStep(s tasks.Situation) *step {
	now := stateOf(s.Observed)
	return &step{Situation: s, now: now, to: new(*now)}
}

// goBack restores those aspects of an earlier state that nodectl has changed since. last may be nil.
func (s *step) goBack(earlier, last *state) {
	if earlier == nil {
		return
	}
	if last == nil || !last.sameMasks(earlier) {
		s.to.setMasks(earlier.masks())
	}
	if last == nil || last.Preset != earlier.Preset {
		s.to.Preset = earlier.Preset
	}
	if last == nil || !sameLinks(last.Links, earlier.Links) {
		s.to.Links = earlier.Links
	}
	if (last == nil || !last.Activity.agrees(earlier.Activity)) && !s.now.Activity.agrees(earlier.Activity) {
		s.to.Activity = earlier.Activity
	} else if last != nil && last.Activity == running && earlier.Activity == running && s.now.Activity == failed {
		// The change that is being rolled back may be why it failed.
		s.to.Activity, s.to.MayFail = running, true
	}
}

// compare notes how the goal differs from the node, and the actions that the change and its undo owe.
func (s *step) compare() {
	s.compareActivity()
	s.compareLinks()
	if s.now.Preset != s.to.Preset && len(s.reasons) == 0 {
		s.reasons = append(s.reasons, "its preset for the first boot differs")
	}
}

func (s *step) compareActivity() {
	now, to := s.now, s.to
	stops := to.Activity.isDown() && (now.Activity == running || now.Activity == looping)
	starts := to.Activity == running && now.Activity != running
	start := tasks.Notice{Target: s.ID, Verb: tasks.Start}
	switch {
	case stops && now.seen.self:
		s.leaveRunning(runsUs)
	case stops && now.seen.refusesStop:
		s.leaveRunning(refusesStop)
	case stops:
		s.reasons = append(s.reasons, "is "+string(now.Activity))
		s.change.UndoOwes = append(s.change.UndoOwes, start)
		s.noteTakenDown("stopping")
	case starts:
		s.reasons = append(s.reasons, map[activity]string{stopped: "is stopped", failed: "has failed", looping: "keeps failing"}[now.Activity])
		s.change.Owes = append(s.change.Owes, start)
		s.noteTakenDown("starting")
	default:
		if last := stateOf(s.Past.Last()); last != nil {
			to.TookDown = last.TookDown
		}
	}
}

func (s *step) leaveRunning(reason string) {
	s.skip(tasks.Update, "it is not stopped: "+reason)
	s.to.Activity = s.now.Activity
}

// noteTakenDown records the units that go down when this one is stopped or started, so that going back starts them again.
func (s *step) noteTakenDown(doing string) {
	s.to.TookDown = s.now.seen.wouldTakeDown
	s.change.UndoOwes = append(s.change.UndoOwes, revivals(s.to.TookDown)...)
	if len(s.to.TookDown) > 0 && !s.releasing && !s.Rollback {
		s.change.Warnings = append(s.change.Warnings, doing+" it also stops "+strings.Join(s.to.TookDown, ", "))
	}
	last := stateOf(s.Past.Last())
	if reverses := last != nil && !last.Activity.agrees(s.to.Activity); reverses && (s.Rollback || s.releasing) {
		s.change.Owes = append(s.change.Owes, revivals(last.TookDown)...)
	}
}

func revivals(units []string) []tasks.Notice {
	var notices []tasks.Notice
	for _, id := range idsOf(units...) {
		notices = append(notices, tasks.Notice{Target: id, Verb: tasks.Revive})
	}
	return notices
}

func (s *step) compareLinks() {
	now, to, before := s.now, s.to, len(s.reasons)
	switch {
	case now.sameMasks(to):
	case to.Mask == "":
		s.reasons = append(s.reasons, "is masked")
	case now.Mask == "":
		s.reasons = append(s.reasons, "is not masked")
	default:
		s.reasons = append(s.reasons, "its masks differ")
	}
	switch {
	case slices.Equal(now.Links, to.Links):
	case len(now.Links) == 0:
		s.reasons = append(s.reasons, "is disabled")
	case len(to.Links) == 0:
		s.reasons = append(s.reasons, "is enabled")
	default:
		s.reasons = append(s.reasons, "its links differ")
	}
	if len(s.reasons) > before {
		refresh := tasks.Notice{Target: Manager, Verb: tasks.Refresh}
		s.change.Owes, s.change.UndoOwes = append(s.change.Owes, refresh), append(s.change.UndoOwes, refresh)
	}
}

func (s *step) skip(action tasks.Action, reason string) {
	s.change.Skipped = append(s.change.Skipped, tasks.Skip{Action: action, Reason: reason})
}

// warnOnce warns when a task is first declared, and not on every later run.
func (s *step) warnOnce(warning string) {
	if s.Previous == nil {
		s.change.Warnings = append(s.change.Warnings, warning)
	}
}

func (s *step) finish() tasks.Change {
	if s.change.Action == "" {
		return tasks.Change{Skipped: s.change.Skipped, Warnings: s.change.Warnings}
	}
	// `reboot` is about a unit's definition, and not about starting or stopping it.
	s.change.Quiet = s.now.sameMasks(s.to) && slices.Equal(s.now.Links, s.to.Links)
	s.change.To, s.change.Reason = s.to, strings.Join(s.reasons, ", ")
	return s.change
}
