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

func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	var change tasks.Change
	now, found, last := stateOf(s.Observed), stateOf(s.Past.Found()), stateOf(s.Past.Last())
	d := cmp.Or(desiredOf(s.Previous), &Desired{})
	if found == nil || last == nil {
		return change, nil
	}
	to := asFound(s, found, last)
	to.Tree = to.Tree.missingFrom(now)
	if len(to.Tree) == 0 && (now.Same(found) || d.neverChanged(found, last)) {
		return change, nil
	}
	if now.Type == rootfs.Special || found.Type == rootfs.Special || now.Exists() && now.Type != last.Type {
		return leave(d, fmt.Sprintf("it is now %s that nodectl did not put there", now.Type.Noun())), nil
	}
	if now.around.underFile {
		return tasks.Change{Warnings: []string{"it is not put back: a file has taken the place of its folder"}}, nil
	}
	if now.Type != found.Type {
		if obstacle := inTheWay(s, now); obstacle != "" && found.Exists() {
			return change, errors.New("cannot put back " + found.Type.Noun() + ": " + obstacle + "; clear it, or run `nodectl forget` on it")
		} else if obstacle != "" {
			return leave(d, obstacle), nil
		}
	}
	if d.Secrecy == tasks.Secret {
		now = now.recorded()
		now.Secrecy = tasks.Secret
	}
	describe(s, d, now, to, &change)
	change.Found, change.Reason = nil, "it left the spec, and is put back as it was found"
	if !found.Exists() {
		change.Reason = "it left the spec, and nodectl created it"
	}
	return change, nil
}

// asFound returns the state to go back to, with what a folder held if that has not been put back already.
func asFound(s tasks.Situation, found, last *state) *state {
	to := found.recorded()
	switch {
	case found.Type != rootfs.Directory:
	case len(last.Removed) > 0 && len(found.Tree) == 0:
		to.Tree = last.Removed[0]
	case !s.Rollback && len(last.Removed) == 0 && last.Type == rootfs.Directory && len(last.Tree) > 0:
		to.Tree = nil
	}
	return to
}

// neverChanged reports whether nodectl only looked on, so that whatever moved since is others' doing.
func (d *Desired) neverChanged(found, last *state) bool {
	return last.Same(found) && (d.Parent || d.leavesContent() || found.Type == rootfs.Directory)
}

// leave gives a path up as it is. A parent stays owned, so that it goes once it is empty.
func leave(d *Desired, why string) tasks.Change {
	if d.Parent {
		return tasks.Change{Retain: true}
	}
	return tasks.Change{Warnings: []string{"it is left in place: " + why}}
}

// inTheWay says what keeps a path from being removed, once the releases before this one are done.
func inTheWay(s tasks.Situation, now *state) string {
	going, unmounting := map[string]bool{}, false
	for _, before := range s.Upstream {
		// A final observation shows what those releases really did.
		if !s.Final && before.Action == tasks.Delete {
			going[before.ID.Name()] = true
			unmounting = unmounting || before.ID.Name() == s.ID.Name()
		}
	}
	if now.around.mountPoint {
		if unmounting {
			return ""
		}
		return "it is a mount point"
	}
	staying := slices.DeleteFunc(slices.Clone(now.around.children), func(name string) bool { return going[path.Join(s.ID.Name(), name)] })
	if len(staying) > 0 {
		return "the folder holds " + some(staying)
	}
	return ""
}
