package report

import (
	"slices"
	"strings"

	"nodectl/tasks"
)

// merger combines a task and its parts, such as a unit and its files, into one change.
type merger struct {
	changes []Change
	byOwner map[string]int
	// onlyParts marks the changes to which the owner's own step has not been added.
	onlyParts map[string]bool
}

func newMerger(steps int) *merger {
	return &merger{changes: make([]Change, 0, steps), byOwner: make(map[string]int, steps), onlyParts: map[string]bool{}}
}

func (m *merger) addStep(change Change, partOf string) {
	if partOf != "" {
		name := tasks.ID(change.ID).Name()
		change.ID, change.Action, change.Reason = partOf, string(tasks.Update), name+": "+change.Reason
		for i := range change.Fields {
			change.Fields[i].Name = name + " " + change.Fields[i].Name
		}
	}
	i, seen := m.byOwner[change.ID]
	if !seen {
		m.byOwner[change.ID] = len(m.changes)
		if partOf != "" {
			m.onlyParts[change.ID] = true
		}
		m.changes = append(m.changes, change)
		return
	}
	into := &m.changes[i]
	// If a unit is created or deleted, the reasons of its files add nothing.
	saysAll := func(c *Change) bool { return c.Action != string(tasks.Update) }
	switch {
	case partOf == "" && m.onlyParts[change.ID]:
		m.onlyParts[change.ID], into.Action, into.Drift = false, change.Action, into.Drift || change.Drift
		if saysAll(&change) {
			into.Reason = change.Reason
		} else {
			into.Reason += "; " + change.Reason
		}
	case partOf != "" && !saysAll(into) && !strings.Contains(into.Reason, change.Reason):
		into.Reason, into.Drift = into.Reason+"; "+change.Reason, into.Drift || change.Drift
	}
	into.absorb(change)
}

// addAction adds a restart, reload or run. One that is silent only shows if it failed.
func (m *merger) addAction(change Change, silent bool) {
	i, stepped := m.byOwner[change.ID]
	switch {
	case stepped && (silent || m.changes[i].Action == string(tasks.Create) && change.Action != string(tasks.Ran)):
		m.changes[i].absorb(change)
	case !silent || change.Error != "":
		m.changes = append(m.changes, change)
	}
}

func (c *Change) absorb(other Change) {
	c.Fields, c.Diffs, c.Seconds = append(c.Fields, other.Fields...), append(c.Diffs, other.Diffs...), c.Seconds+other.Seconds
	order := []ChangeResult{NotBegun, Done, Undone, Pending, StepFailed, NotUndone}
	if slices.Index(order, other.Result) > slices.Index(order, c.Result) {
		c.Result = other.Result
	}
	if c.Error == "" {
		c.Error = other.Error
	}
}
