package histories

import (
	"maps"
	"path"
	"slices"
	"strings"

	"nodectl/internal/testing/snapshot"
)

func (p *player) isRefusedForRetention(a *attempt) bool {
	return a.exit == 1 && p.retentionIsShort && strings.Contains(a.message, "retention")
}

// isBlockedByOthersFiles recognises a goal that has something else where a folder now holds files, and may not replace it.
// Those files are others', or forgotten, so the rollback must not remove them.
func isBlockedByOthersFiles(a *attempt) bool {
	return strings.Contains(a.message, "the folder holds") && slices.ContainsFunc(a.goal.declared(), func(entry Entry) bool {
		return entry.Type != snapshot.Folder && !entry.Replace && holdsFiles(a.before, placeOf(a.before, a.goal.Mount, entry.Path))
	})
}

// isHalfUndone recognises the end of a run whose undo a hand edit got in the way of. No spec describes that moment.
func (p *player) isHalfUndone(target moment) bool {
	return target.attempts > 0 && p.attempts[target.attempts-1].undoFailed && len(p.attempts[target.attempts-1].editedMeanwhile) > 0
}

func (p *player) checkRollback(a *attempt, target moment) {
	// With drift at the target, the rollback may repair it.
	undisturbed := p.edits == target.edits && len(target.inForce.unmet(target.tree)) == 0
	p.checkEnding(a, !undisturbed)
	switch {
	case a.halfChanged:
	case !a.tookEffect:
		excused := a.killed && a.exit == 0 || len(a.editedMeanwhile) > 0 || p.isRefusedForRetention(a) && target.attempts > 0
		excused = excused || !undisturbed && isBlockedByOthersFiles(a) || p.isHalfUndone(target) && a.exit == 1
		if !excused && undisturbed {
			p.fail("a rollback failed with no hand edits", "exit %d: %s", a.exit, a.message)
		} else if !excused {
			p.fail("a rollback failed after hand edits", "exit %d: %s", a.exit, a.message)
		}
		p.checkUndone(a)
	case undisturbed:
		p.tally["rollbacks held to the exact tree"]++
		if diff := snapshot.Diff(target.tree, a.after); diff != "" {
			p.fail("a rollback was not exact", "%s", diff)
		}
	default:
		p.checkRollbackAfterEdits(a, target)
	}
}

// trail is what happened to one place after the moment that a rollback returns to.
type trail struct {
	// found is what the first run to touch the place found there. It has more than one entry where
	// the snapshots cannot tell whether a run touched it, as with one that was undone.
	found []snapshot.Entry
	// changed means that a run is known to have changed the place, and managed that one may have.
	changed, managed bool
	// onlyAttributes means that the first change kept the type and the bytes.
	onlyAttributes bool
	// seen is all that the place has held since.
	seen []snapshot.Entry
}

func (p *player) trailOf(place string, target moment, current snapshot.Entry) trail {
	t := trail{seen: []snapshot.Entry{target.tree[place], current}}
	// givenBack is also true where a hand edit in mid-run hides how the run left the place.
	givenBack := false
	for _, a := range p.attempts[target.attempts:] {
		before, after := a.before[place], a.after[place]
		t.seen = append(t.seen, before, a.edited[place], after)
		if !a.managed[place] {
			continue
		}
		if !t.changed || givenBack {
			t.managed, t.found = true, append(t.found, before)
			if a.isNearEdit(place) {
				t.found = append(t.found, a.edited[place])
			} else {
				t.changed = t.changed || before != after
			}
			t.onlyAttributes = t.onlyAttributes || before != after && before.Type == after.Type && before.Data == after.Data
		}
		if before != after || a.isNearEdit(place) {
			givenBack = t.wasGivenBack(after) || a.isNearEdit(place)
		}
	}
	if !t.changed || givenBack {
		t.found = append(t.found, current)
	}
	return t
}

// wasGivenBack reports whether runs have left a place as they found it. What others do there afterwards is theirs.
func (t trail) wasGivenBack(left snapshot.Entry) bool {
	return slices.ContainsFunc(t.found, func(found snapshot.Entry) bool {
		return found.Type == left.Type && found.Data == left.Data && found.Mode == left.Mode && found.UID == left.UID
	})
}

// checkRollbackAfterEdits goes place by place, since hand edits have made the target's snapshot out of date.
func (p *player) checkRollbackAfterEdits(a *attempt, target moment) {
	all, reach := maps.Clone(p.touched), a.reach(a.goal, a.goal.declared())
	for _, place := range a.changed() {
		all[place] = true
	}
	for _, place := range slices.Sorted(maps.Keys(all)) {
		got, current := a.after[place], a.untouched(place)
		t := p.trailOf(place, target, current)
		expected := t.found[len(t.found)-1]
		switch {
		case slices.Contains(t.found, got):
		case isRepair(a.goal, a.goal.declared(), place, expected, a.after):
		case a.isNearEdit(place) && (t.managed || reach[place]):
			// The rollback and a hand edit in mid-run both had a say here.
		case len(a.editedMeanwhile) > 0 && isRepair(a.goal, a.goal.declared(), place, expected, a.withoutEdits()):
			// The repair went where its path led before a hand edit in mid-run repointed it.
		case p.isForgottenSince(place, target) && (slices.Contains(t.seen, got) || isRepair(a.goal, a.goal.declared(), place, current, a.after)):
			// What a forgotten place held is forgotten too, so the goal takes it as it is now.
		case (t.onlyAttributes || p.modeOnly[place]) && t.keepsOthersContent(got):
		case got.Type == snapshot.Folder && expected.Type != snapshot.Folder && holdsFiles(a.after, place) &&
			(t.changed || current.Type == snapshot.Folder || current.Type == snapshot.Absent):
			// A folder stays, or comes back, for what is in it. That is checked under its own name.
		case got.Type == snapshot.Absent && a.after[path.Dir(place)].Type != snapshot.Folder &&
			(current.Type == snapshot.Absent || t.changed && isBelowAFile(a.after, place)):
			// There is no folder to put it back into.
		case t.managed:
			p.fail("a rollback after hand edits did not restore a place", "%q is %s, not %s", place, got, expected)
		default:
			p.fail("a rollback changed a place that no later run had touched", "%q is %s, not %s", place, got, expected)
		}
	}
}

// keepsOthersContent allows for a place whose bytes nodectl never managed. They may stay as others left them.
func (t trail) keepsOthersContent(got snapshot.Entry) bool {
	for _, found := range t.found {
		for _, seen := range t.seen {
			if seen.Type == found.Type && seen.Data == found.Data || seen.Type != got.Type || seen.Data != got.Data {
				continue
			}
			if got == seen || got.Mode == found.Mode && got.UID == found.UID && got.GID == found.GID {
				return true
			}
		}
	}
	return false
}

func (p *player) isForgottenSince(place string, target moment) bool {
	for forgotten, when := range p.forgotten {
		if when > target.edits && within(place, forgotten) {
			return true
		}
	}
	return false
}

func holdsFiles(tree snapshot.Tree, folder string) bool {
	for place := range tree {
		if path.Dir(place) == folder {
			return true
		}
	}
	return false
}

func isBelowAFile(tree snapshot.Tree, place string) bool {
	for place = path.Dir(place); place != "/"; place = path.Dir(place) {
		if above := tree[place].Type; above == snapshot.File || above == snapshot.Symlink {
			return true
		}
	}
	return false
}
