package state

import (
	"fmt"
	"slices"
)

// Hold keeps the timer from applying a spec that was undone or rolled back from.
type Hold struct {
	Identity string `json:"identity"`
	// Run is the run that caused the hold, or 0 if that run had no number.
	Run int `json:"run,omitempty"`
	// Cause is empty in a hold of format 1, which stores Reason instead.
	Cause HoldCause `json:"cause,omitempty"`
	// Reason is the cause in words.
	Reason string `json:"reason"`
	// Undone means that the spec failed. Otherwise someone rolled back from it.
	Undone bool `json:"undone,omitempty"`
}

// HoldCause says why a spec is held.
type HoldCause string

const (
	causeUndone     HoldCause = "undone"
	causeRolledBack HoldCause = "rolled-back"
)

// HoldOn returns the hold on a spec, or nil.
func (h *Head) HoldOn(identity string) *Hold {
	if i := slices.IndexFunc(h.Held, func(hold Hold) bool { return hold.Identity == identity }); i >= 0 {
		return &h.Held[i]
	}
	return nil
}

// hold holds a spec because of a run.
func (h *Head) hold(spec Spec, run *Run, cause HoldCause) {
	if spec.Identity == "" || h.HoldOn(spec.Identity) != nil {
		return
	}
	hold := Hold{Identity: spec.Identity, Run: run.Number, Undone: cause == causeUndone}
	if run.lastFormat == 1 {
		hold.Reason = format1Reason(hold)
	} else {
		hold.Cause = cause
	}
	h.Held = append(h.Held, hold)
	h.addWording()
}

// pauseAfter pauses the timer because a run failed and was left in place.
func (h *Head) pauseAfter(run *Run) {
	h.Pause = &Pause{User: run.User}
	if run.lastFormat == 1 {
		h.Pause.Message = fmt.Sprintf(format1PauseMessage, run.Number)
	} else {
		h.Pause.FailedRun = run.Number
	}
	h.addWording()
}

// addWording puts causes into words for whoever reads the head. The words are
// never stored, so a later version may choose others.
func (h *Head) addWording() {
	for i, hold := range h.Held {
		if hold.Cause != "" {
			h.Held[i].Reason = format1Reason(hold)
		}
	}
	if h.Pause != nil && h.Pause.FailedRun != 0 {
		h.Pause.Message = fmt.Sprintf(format1PauseMessage, h.Pause.FailedRun)
	}
}

// withoutWording returns the head as it is stored.
func (h *Head) withoutWording() *Head {
	stored := *h
	stored.Held = slices.Clone(h.Held)
	for i, hold := range stored.Held {
		if hold.Cause != "" {
			stored.Held[i].Reason = ""
		}
	}
	if h.Pause != nil && h.Pause.FailedRun != 0 {
		stored.Pause = &Pause{User: h.Pause.User, FailedRun: h.Pause.FailedRun}
	}
	return &stored
}
