package edit

import (
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/textedit"
	"nodectl/tasks"
)

// Diff implements tasks.Desired.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	now := stateOf(s.Observed)
	to := now.plan.to
	if s.Rollback && !s.Final && s.Past.Earlier() != nil && (now.plan.problem != nil || !now.fileAt(d.Path).Exists() && !now.Same(to)) {
		// The rollback may yet bring back the file that the edit was made in.
		return tasks.Change{Action: tasks.Update, Reason: d.Path + " is not yet as it was", To: to, Deferred: true}, nil
	}
	if now.plan.problem != nil {
		return tasks.Change{}, now.plan.problem
	}
	change := tasks.Change{Warnings: now.plan.warnings}
	if now.Same(to) {
		return change, nil
	}
	change.Action, change.Reason, change.To = actionOf(now, to), difference(now, to), to
	switch {
	case now.fileAt(d.Path).Exists() || d.Create || now.Parts.Owned().Agrees(to.Parts):
	case len(s.Upstream) > 0 && !s.Final:
		change.Reason, change.Deferred = d.Path+" does not exist yet", true
	case s.Offline && d.FromPackage:
		return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Update, Reason: d.Path + " does not exist, and packages are not installed under --root"}}}, nil
	default:
		return tasks.Change{}, fmt.Errorf("cannot edit %s: it does not exist; correct the path, or set `create: true`", d.Path)
	}
	if s.Offline && len(d.Validate) > 0 {
		change.Skipped = []tasks.Skip{{Action: tasks.Ran, Reason: "validate is not run under --root"}}
	}
	if found := foundAfter(s, now); found != nil {
		change.Found = found
	}
	return change, nil
}

// foundAfter returns what was found with the parts and files that a change takes on, or nil if there are none.
func foundAfter(s tasks.Situation, now *state) *state {
	extended, grown := historyOf(s.Past).Extended(now.Parts, desiredOf(s.Previous).Parts)
	if s.Past.Found() == nil || !grown {
		return nil
	}
	found := &state{Parts: extended, Files: slices.Clone(stateOf(s.Past.Found()).Files), Secrecy: now.Secrecy}
	for _, f := range now.Files {
		if found.fileAt(f.Path) == nil {
			found.Files = append(found.Files, f)
		}
	}
	return found
}

// Release gives each part the value that it was found with, unless others have changed it since.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	now := stateOf(s.Observed)
	change := tasks.Change{Warnings: now.plan.warnings}
	if to := now.plan.to; !now.Same(to) {
		change.Action, change.Reason, change.To = actionOf(now, to), "it left the spec, and is put back as it was found", to
	}
	return change, now.plan.problem
}

func actionOf(from, to *state) tasks.Action {
	switch {
	case from.View().Absent:
		return tasks.Create
	case to.View().Absent:
		return tasks.Delete
	}
	return tasks.Update
}

func difference(from, to *state) string {
	var reasons []string
	for _, part := range to.Parts.Differing(from.Parts) {
		reason := " differs"
		switch now, _ := from.Parts.Get(part.Key); {
		case part.Leaving:
			reason = " that it had is put back"
		case now == "":
			reason = " is missing"
		case part.Value == "":
			reason = " must not exist"
		}
		reasons = append(reasons, part.Key.String()+reason)
	}
	if len(to.Parts) == 2 && len(reasons) == 2 && to.Parts[0].Leaving && to.Parts[0].Key.Path == to.Parts[1].Key.Path && to.Parts[1].Key.Format == textedit.Line {
		reasons = []string{"the line changes"}
	}
	const shown = 3
	if len(reasons) > shown {
		reasons = append(reasons[:shown], fmt.Sprintf("and %d more", len(reasons)-shown))
	}
	return to.Files[len(to.Files)-1].Path + ": " + strings.Join(reasons, ", ")
}
