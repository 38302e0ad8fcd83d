package service

import (
	"slices"
	"strings"

	"nodectl/tasks"
)

// step builds a change up, one aspect of the unit at a time.
type step struct {
	tasks.Situation
	change  tasks.Change
	now, to *state
	reasons []string
}

func newStep(s tasks.Situation) *step {
	now := stateOf(s.Observed)
	return &step{Situation: s, now: now, to: new(*now)}
}

// goBack returns to an earlier state in whatever nodectl has changed since. Last may be unknown.
func (s *step) goBack(earlier, last *state) {
	if earlier == nil {
		return
	}
	if last == nil || last.Mask != earlier.Mask {
		s.to.Mask = earlier.Mask
	}
	if last == nil || !sameLinks(last.Links, earlier.Links) {
		s.to.Links = earlier.Links
	}
	if (last == nil || !last.Activity.agrees(earlier.Activity)) && !s.now.Activity.agrees(earlier.Activity) {
		s.to.Activity = earlier.Activity
	} else if last != nil && last.Activity == running && earlier.Activity == running && s.now.Activity == failed {
		// What is being taken back may be what killed it.
		s.to.Activity, s.to.Hopeful = running, true
	}
}

// compare says how the goal differs from the node, and what that owes either way.
func (s *step) compare() {
	now, to := s.now, s.to
	stops := to.Activity.atRest() && (now.Activity == running || now.Activity == looping)
	if stops && now.seen.self {
		s.skip(tasks.Update, "it is not stopped: "+runsUs)
		to.Activity, stops = now.Activity, false
	}
	start := tasks.Notice{Target: s.ID, Verb: tasks.Start}
	switch {
	case stops:
		s.reasons = append(s.reasons, "is "+string(now.Activity))
		s.change.UndoOwes = append(s.change.UndoOwes, start)
	case to.Activity == running && now.Activity != running:
		s.reasons = append(s.reasons, map[activity]string{stopped: "is stopped", failed: "has failed", looping: "keeps failing"}[now.Activity])
		s.change.Owes = append(s.change.Owes, start)
	}
	relinked := len(s.reasons)
	switch {
	case now.Mask == to.Mask:
	case to.Mask == "":
		s.reasons = append(s.reasons, "is masked")
	default:
		s.reasons = append(s.reasons, "is not masked")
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
	if len(s.reasons) > relinked {
		refresh := tasks.Notice{Target: Manager, Verb: tasks.Refresh}
		s.change.Owes, s.change.UndoOwes = append(s.change.Owes, refresh), append(s.change.UndoOwes, refresh)
	}
}

func (s *step) skip(action tasks.Action, reason string) {
	s.change.Skipped = append(s.change.Skipped, tasks.Skip{Action: action, Reason: reason})
}

// warnOnce speaks only when a task is first declared, and not on every run after.
func (s *step) warnOnce(warning string) {
	if s.Previous == nil {
		s.change.Warnings = append(s.change.Warnings, warning)
	}
}

func (s *step) finish() tasks.Change {
	if s.change.Action == "" {
		return tasks.Change{Skipped: s.change.Skipped, Warnings: s.change.Warnings}
	}
	s.change.To, s.change.Reason = s.to, strings.Join(s.reasons, ", ")
	return s.change
}
