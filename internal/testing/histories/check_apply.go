package histories

import (
	"slices"

	"nodectl/internal/testing/snapshot"
)

func (p *player) checkNothingChanged(command string) {
	if diff := snapshot.Diff(p.tree, p.look()); diff != "" {
		p.fail(command+" changed the node", "%s", diff)
	}
}

// checkEnding holds for every apply and rollback. Exit 5 needs a cause outside nodectl.
func (p *player) checkEnding(a *attempt, hasExcuse bool) {
	disturbed := len(a.editedMeanwhile) > 0
	switch {
	case !slices.Contains([]int{0, 1, 4, 5}, a.exit):
		p.fail("an unknown exit code", "exit %d: %s", a.exit, a.message)
	case a.exit == 5 && !disturbed && (a.halfChanged || !hasExcuse):
		p.fail("exit 5 with no drift to blame", "%s", a.message)
	case a.killed && a.exit == 1 && !disturbed && !p.isRefusedForRetention(a):
		p.fail("a killed run could not be finished", "%s", a.message)
	case p.Mounted != nil && !a.halfChanged:
		if mounted := p.Mounted(); mounted != p.inForce.Mount {
			p.fail("the wrong folder is mounted", "it is %q, not %q", mounted, p.inForce.Mount)
		}
	}
}

func (p *player) checkApply(a *attempt) {
	p.checkEnding(a, len(a.from.unmet(a.before)) > 0)
	switch {
	case a.halfChanged:
	case !a.tookEffect:
		p.checkUndone(a)
	case a.goal.Fails:
		p.fail("a failing spec came into force", "%s", a.goal.fileName())
	default:
		p.checkApplied(a)
	}
}

func (p *player) checkApplied(a *attempt) {
	for _, entry := range a.goal.unmet(a.after) {
		failedRepair := a.exit == 5 || a.killed && len(a.from.unmet(a.before)) > 0 && p.status().Latest.Result == "failed"
		if !failedRepair && !a.isDisturbed(entry, a.goal.Mount) {
			p.fail("an apply did not leave what the spec says", "%s is %s", entry.text(), a.after[placeOf(a.after, a.goal.Mount, entry.Path)])
		}
	}
	// What is there already is not for an ifMissing entry to change.
	entitled := slices.DeleteFunc(a.goal.declared(), func(entry Entry) bool {
		place := placeOf(a.after, a.goal.Mount, entry.Path)
		return entry.IfMissing && a.before[place].Type != snapshot.Absent && !a.isDisturbed(entry, a.goal.Mount)
	})
	reach := a.reach(a.goal, entitled)
	for _, place := range a.changed() {
		if !reach[place] && !p.touched[place] && !isOfUnit(place) {
			p.fail("an apply changed a place that no run had touched", "%q is %s, not %s", place, a.after[place], a.untouched(place))
		}
	}
}

func isOfUnit(place string) bool { return within(place, "/etc") }

// checkUndone demands the tree from before an attempt that was refused or undone, but for repairs of drift.
func (p *player) checkUndone(a *attempt) {
	changed := a.changed()
	if len(changed) == 0 {
		return
	}
	// A repair of a folder or a symlink changes where the entries below it lead.
	unmet := a.from.unmet(a.before)
	drifted := slices.DeleteFunc(a.from.declared(), func(entry Entry) bool {
		return !a.isDisturbed(entry, a.from.Mount) && !slices.ContainsFunc(unmet, func(above Entry) bool { return within(entry.Path, above.Path) })
	})
	repairable, reach := a.reach(a.from, drifted), a.reach(a.goal, a.goal.declared())
	for _, place := range changed {
		switch {
		case a.isNearEdit(place) && (reach[place] || p.touched[place]):
			// The undo and the hand edit both had a say here. What was overwritten must still come back.
		case repairable[place] && isRepair(a.from, drifted, place, a.untouched(place), a.after):
		default:
			p.fail("a failed run did not leave the tree as it was", "%q is %s, not %s\n%s", place, a.after[place], a.untouched(place), a.message)
		}
	}
}

// isRepair reports whether some entry of a spec explains why a place no longer holds what it held.
func isRepair(spec Spec, entries []Entry, place string, held snapshot.Entry, tree snapshot.Tree) bool {
	return slices.ContainsFunc(entries, func(entry Entry) bool {
		way := route(tree, spec.Mount, entry.Path)
		switch own := way[len(way)-1]; {
		case place == own:
			return entry.isMet(tree, spec.Mount)
		case within(place, own):
			return entry.Replace && entry.Type != snapshot.Folder && entry.isMet(tree, spec.Mount)
		}
		return slices.Contains(way, place) && tree[place].Type == snapshot.Folder && held.Type != snapshot.Folder
	})
}
