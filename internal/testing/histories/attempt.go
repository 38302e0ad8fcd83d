package histories

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/testing/snapshot"
)

// places is a set of real paths.
type places map[string]bool

// attempt is one apply or rollback, with whatever finished it after a kill.
type attempt struct {
	// from was in force at the start, and goal is the spec to be reached.
	from, goal Spec
	isRollback bool

	// The trees are those at the start, at an interruption, after the hand edit that followed, and at the end.
	// With no interruption, the first three are one.
	before, halted, edited, after snapshot.Tree
	editedMeanwhile               []string

	killed bool
	// exit and message are those of the last command.
	exit    int
	message string
	// tookEffect is false if the attempt was refused or undone.
	tookEffect bool
	// halfChanged means that nodectl says the node matches neither spec.
	halfChanged bool
	// undoFailed means that the run itself ended so, though a rollback may have followed at once.
	undoFailed bool
	run        int
	// managed are the places that the attempt may have touched, though the snapshots show no change.
	managed places
}

// attempt runs a step's command to its end, through any interruption.
func (p *player) attempt(step Step, goal Spec, args []string) *attempt {
	a := &attempt{from: p.inForce, goal: goal, before: p.tree, halted: p.tree, edited: p.tree}
	command := Command{Args: slices.Concat(args, []string{"-o", "json"}), KillAt: step.KillAt, StopAt: step.StopAt}
	command.Meanwhile = func() {
		p.editMeanwhile(a, step.Edit)
		p.say("fg")
	}
	result := p.run(command)
	if a.killed = result.Exit == Killed; a.killed {
		p.editMeanwhile(a, step.Edit)
		result = p.finishAfterKill(step)
	}
	outcome := decode(result)
	a.exit, a.message, a.run, a.tookEffect = result.Exit, cmp.Or(outcome.Error.Message, result.Stderr), outcome.Run, result.Exit == 0
	if a.killed || a.exit == 5 {
		p.askHowItEnded(a)
	}
	if a.tookEffect {
		p.inForce = goal
	}
	p.tree = p.look()
	a.after = p.tree

	switch {
	case a.killed && a.tookEffect:
		p.tally["killed, and ended new"]++
	case a.killed:
		p.tally["killed, and ended old"]++
	default:
		p.tally[fmt.Sprintf("%s with exit %d", args[0], a.exit)]++
	}
	return a
}

func (p *player) editMeanwhile(a *attempt, edit *Edit) {
	if edit == nil {
		return
	}
	p.tree = p.look()
	a.halted = withoutTemporaryFiles(p.tree)
	p.editByHand(*edit)
	a.edited = withoutTemporaryFiles(p.tree)
	if a.editedMeanwhile = snapshot.Changed(a.halted, a.edited); len(a.editedMeanwhile) > 0 {
		p.tally["hand edits in mid-run"]++
	}
}

// withoutTemporaryFiles drops hidden names, which no history uses. A run may have some while it is open.
func withoutTemporaryFiles(tree snapshot.Tree) snapshot.Tree {
	tree = maps.Clone(tree)
	maps.DeleteFunc(tree, func(place string, _ snapshot.Entry) bool { return strings.Contains(place, "/.") })
	return tree
}

func (p *player) finishAfterKill(step Step) Result {
	if step.TakeBack && p.status().Open != nil {
		return p.run(Command{Args: []string{"rollback", "-o", "json"}})
	}
	resume := Command{Args: []string{"resume", "-o", "json"}, KillAt: step.KillResumeAt}
	result := p.run(resume)
	if result.Exit == Killed {
		resume.KillAt = 0
		result = p.run(resume)
	}
	return result
}

// askHowItEnded has status say which spec is in force. The checks then hold the tree against that answer.
func (p *player) askHowItEnded(a *attempt) {
	status := p.status()
	if status.Open != nil {
		p.fail("a run stayed open", "%s", a.message)
	}
	var inForce Spec
	if len(status.Spec.Sources) > 0 {
		inForce = p.specs[filepath.Base(status.Spec.Sources[0])]
	}
	if inForce.Serial != a.goal.Serial && inForce.Serial != a.from.Serial {
		p.fail("a third spec is in force", "it is %s", inForce.fileName())
	}
	a.halfChanged, a.run = status.Stray != 0, 0
	undone := true
	if latest := status.Latest; latest != nil && p.runs[latest.Run].tree == nil {
		a.run, undone = latest.Run, latest.Result == "rolled-back"
		a.undoFailed = latest.Result == "failed" && inForce.Serial != a.goal.Serial
	}
	a.tookEffect = inForce.Serial == a.goal.Serial && (a.goal.Serial != a.from.Serial || !undone)
}

// isNearEdit reports whether a hand edit in mid-run was at a place, above it or below it.
func (a *attempt) isNearEdit(place string) bool {
	return slices.ContainsFunc(a.editedMeanwhile, func(edited string) bool { return within(place, edited) || within(edited, place) })
}

// isDisturbed reports whether a hand edit in mid-run was at an entry's place, or on the way to it.
func (a *attempt) isDisturbed(entry Entry, mount string) bool {
	return slices.ContainsFunc(a.trees(), func(tree snapshot.Tree) bool {
		way := route(tree, mount, entry.Path)
		return a.isNearEdit(way[len(way)-1]) || slices.ContainsFunc(way, func(place string) bool { return slices.Contains(a.editedMeanwhile, place) })
	})
}

// withoutEdits is the tree at the end, with each place that was edited in mid-run as it was before that edit.
func (a *attempt) withoutEdits() snapshot.Tree {
	tree := maps.Clone(a.after)
	for _, place := range a.editedMeanwhile {
		tree[place] = a.halted[place]
	}
	return tree
}

// untouched is what a place would hold at the end if nodectl had done nothing to it.
func (a *attempt) untouched(place string) snapshot.Entry {
	if slices.Contains(a.editedMeanwhile, place) {
		return a.edited[place]
	}
	return a.before[place]
}

// changed lists the places that nodectl has left different.
func (a *attempt) changed() []string {
	changed := slices.Concat(snapshot.Changed(a.before, a.after), a.editedMeanwhile)
	slices.Sort(changed)
	return slices.DeleteFunc(slices.Compact(changed), func(place string) bool { return a.after[place] == a.untouched(place) })
}

func (a *attempt) trees() []snapshot.Tree {
	if len(a.editedMeanwhile) == 0 {
		return []snapshot.Tree{a.before, a.after}
	}
	return []snapshot.Tree{a.before, a.halted, a.edited, a.after}
}

// reach returns the places that some entries of a spec entitle the attempt to change.
func (a *attempt) reach(spec Spec, entries []Entry) places {
	// In between, the run saw the spec's own symlinks, which an undo takes away again.
	views := a.trees()
	for _, tree := range a.trees() {
		views = append(views, withLinksOf(spec, tree))
	}
	reach, replaced := places{}, places{}
	for _, tree := range views {
		for _, entry := range entries {
			way := route(tree, spec.Mount, entry.Path)
			for _, place := range way {
				reach[place] = true
			}
			if entry.Replace && entry.Type != snapshot.Folder {
				replaced[way[len(way)-1]] = true
			}
		}
	}
	for folder := range replaced {
		for _, tree := range a.trees() {
			for place := range tree {
				if within(place, folder) {
					reach[place] = true
				}
			}
		}
	}
	return reach
}

func withLinksOf(spec Spec, tree snapshot.Tree) snapshot.Tree {
	tree = maps.Clone(tree)
	for _, entry := range spec.declared() {
		if entry.Type == snapshot.Symlink || entry.Type == snapshot.Folder {
			tree[placeOf(tree, spec.Mount, entry.Path)] = snapshot.Entry{Type: entry.Type, Data: entry.Data}
		}
	}
	return tree
}

// remember adds an attempt that has passed its checks to what later ones are held against.
func (p *player) remember(a *attempt) {
	p.noteOverwrittenBytes(a)
	if a.halfChanged {
		// The checks allow this only after a hand edit in mid-run. There is no whole tree to go on from.
		p.checkOverwrittenBytesComeBack()
		panic(ended{})
	}
	a.managed = a.reach(a.goal, a.goal.declared())
	for _, place := range slices.Concat(a.changed(), snapshot.Changed(a.before, a.halted)) {
		a.managed[place] = true
	}
	if !a.tookEffect || len(a.editedMeanwhile) > 0 {
		// It may have released or restored any place of an earlier run.
		maps.Copy(a.managed, p.touched)
	}
	maps.Copy(p.touched, a.managed)
	for _, entry := range a.goal.declared() {
		if p.placesOf[entry.Path] == nil {
			p.placesOf[entry.Path] = places{}
		}
		for _, tree := range append(a.trees(), withLinksOf(a.goal, a.before)) {
			place := placeOf(tree, a.goal.Mount, entry.Path)
			p.placesOf[entry.Path][place] = true
			p.modeOnly[place] = p.modeOnly[place] || entry.Type == snapshot.File && entry.Data == ""
		}
	}
	p.attempts = append(p.attempts, a)
	if _, repeated := p.runs[a.run]; !repeated {
		p.runs[a.run] = p.now()
	}
	if p.retentionIsShort {
		p.checkOverwrittenBytesComeBack()
	}
}
