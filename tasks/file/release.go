package file

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// Release puts back what was found, at each place where the task has been.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	r := &release{Situation: s, was: cmp.Or(desiredOf(s.Previous), &Desired{})}
	now := observedIn(s)
	all := visitsOf(s.Past, now)
	if here := all.at(now.Place); here != nil {
		if err := r.giveBack(now, here); err != nil {
			return tasks.Change{}, err
		}
	}
	if r.change.Retain {
		return r.change, nil
	}
	for i := range all {
		if all[i].Place != now.Place {
			r.giveBackElsewhere(now.around.elsewhere[all[i].Place], &all[i])
		}
	}
	return r.change, nil
}

type release struct {
	tasks.Situation
	// was is what the task was last declared as.
	was    *Desired
	change tasks.Change
}

// giveBack deals with the place that the path leads to now.
func (r *release) giveBack(now *state, here *visit) error {
	to := asFound(r.Past, here)
	switch {
	case r.was.IfExists && (!to.Exists() || !now.Exists()):
		return nil
	case len(to.Tree) == 0 && (now.Same(to) || r.was.neverChanged(here)):
		return nil
	case now.Type == rootfs.Special || to.Type == rootfs.Special || now.Exists() && now.Type != here.Left.Type:
		r.leave(fmt.Sprintf("it is now %s that nodectl did not put there", now.Type.Noun()))
		return nil
	case to.Exists() && now.Exists() && here.holdsNewer(now) && !r.Rollback:
		r.leave("it has changed since nodectl wrote it, so what was found there is out of date")
		return nil
	case now.around.gap != nil:
		r.change.Warnings = []string{"it is not put back: its folder " + now.around.gap.Path + " is gone"}
		return nil
	}
	if obstacle := r.inTheWay(now); obstacle != "" && now.Type != to.Type {
		if to.Exists() {
			return errors.New("cannot put back " + to.Type.Noun() + ": " + obstacle + "; clear it, or run `nodectl forget` on it")
		}
		r.leave(obstacle)
		return nil
	}
	if err := now.mayChangeTo(to); err != nil {
		return fmt.Errorf("%w, or run `nodectl forget` on it", err)
	}
	r.add(now, to)
	return nil
}

// giveBackElsewhere deals with a place that the path used to lead to. Now is nil if it is out of reach.
func (r *release) giveBackElsewhere(now *state, there *visit) {
	to := asFound(r.Past, there)
	switch {
	case r.was.neverChanged(there), now != nil && now.Same(to), now == nil && there.Place.Volatile():
	case now != nil && now.Entry.Same(there.Left) && now.around.gap == nil && (now.Type == to.Type || r.inTheWay(now) == "") && now.mayChangeTo(to) == nil:
		r.add(now, to)
	case !r.was.Parent:
		_, place := fullPlace(there.Place, r.ID.Name()).Split()
		r.change.Warnings = append(r.change.Warnings, "the path used to lead to "+place+", which is left alone: it has changed, or is out of reach")
	}
}

// add makes one more place part of the change.
func (r *release) add(now, to *state) {
	now = now.recorded()
	if r.was.Secrecy == tasks.Secret {
		now.Secrecy = tasks.Secret
	}
	to.Exact = true
	var part tasks.Change
	describe(r.Situation, r.was, now, to, &part)
	if r.change.Action != "" {
		first, last := stateOf(r.change.From), stateOf(r.change.To)
		first.Elsewhere, last.Elsewhere = append(first.Elsewhere, stateOf(part.From)), append(last.Elsewhere, to)
		return
	}
	part.Warnings, part.Reason = r.change.Warnings, "it left the spec, and is put back as it was found"
	if !to.Exists() {
		part.Reason = "it left the spec, and nodectl created it"
	}
	r.change = part
}

// asFound returns the state to go back to, with what a folder held if that has not been put back already.
func asFound(past tasks.Past, v *visit) *state {
	to, last := v.Found.recorded(), stateOf(past.Last())
	if to.Place = v.Place; len(last.Visits) == 0 && last.Type == rootfs.Directory && len(last.Tree) > 0 {
		to.Tree = nil
	}
	return to
}

// holdsNewer reports whether somebody, such as a package upgrade, has replaced what nodectl wrote.
func (v *visit) holdsNewer(now *state) bool {
	onlyMetadata := v.Found.LeavesContent()
	return !onlyMetadata && (v.Left.Digest != "" && now.Digest != v.Left.Digest || now.Target != v.Left.Target)
}

// neverChanged reports whether nodectl only looked on, so that whatever changed since is others' doing.
func (d *Desired) neverChanged(v *visit) bool {
	return v.Left.Same(v.Found.Entry) && (d.Parent || d.leavesContent() || v.Found.Type == rootfs.Directory)
}

// leave gives a path up as it is. A parent stays owned, so that it goes once it is empty.
func (r *release) leave(why string) {
	if r.change.Retain = r.was.Parent; !r.change.Retain {
		r.change.Warnings = []string{"it is left in place: " + why}
	}
}

// inTheWay says what keeps a path from being removed, once the releases before this one are done.
func (r *release) inTheWay(now *state) string {
	going, unmounting := map[string]bool{}, false
	for _, before := range r.Upstream {
		// A final observation shows what those releases really did.
		if !r.Final && before.Action == tasks.Delete {
			going[before.ID.Name()] = true
			unmounting = unmounting || before.ID.Name() == r.ID.Name()
		}
	}
	if now.around.mountPoint {
		if unmounting {
			return ""
		}
		return "it is a mount point"
	}
	staying := slices.DeleteFunc(slices.Clone(now.around.children), func(name string) bool { return going[path.Join(r.ID.Name(), name)] })
	if len(staying) > 0 {
		return "the folder holds " + some(staying)
	}
	return ""
}

// releaseToParent returns what a path goes back to if it has left the spec and is still needed as a parent, or nil.
func (d *Desired) releaseToParent(s tasks.Situation, now *state) *state {
	previous := desiredOf(s.Previous)
	if !d.Parent || d.Mode != nil || previous == nil || previous.Parent || previous.Keep || s.Rollback {
		return nil
	}
	here := visitsOf(s.Past, now).at(now.Place)
	if here == nil || here.Left.Same(here.Found.Entry) || here.Found.Type != rootfs.Directory && here.Found.Type != rootfs.Symlink {
		return nil
	}
	to := asFound(s.Past, here)
	if now.Type == rootfs.Directory {
		// Other tasks are at work in it. What it once held waits for its own release.
		to.Tree = nil
	}
	return to
}
