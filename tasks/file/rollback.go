package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// restoring is one place on its way back.
type restoring struct {
	*tasks.Restoration
	now *state
	to  rootfs.Entry
	// isAtPath means that the target's path still leads to its place.
	isAtPath bool
	// goes means that nothing is known yet that would keep the place from being changed.
	goes bool
}

// PlanRestore implements tasks.Restorer.
func (k *kind) PlanRestore(ctx context.Context, places []tasks.Restoration) {
	var all []*restoring
	byPath := map[string]*restoring{}
	for _, r := range k.observePlaces(ctx, places) {
		if r.goes = r.needsChange() && k.mayChange(r); r.goes {
			all, byPath[r.now.around.realPath] = append(all, r), r
		}
	}
	// A folder sorts before all that is in it.
	slices.SortFunc(all, func(a, b *restoring) int { return cmp.Compare(a.now.around.realPath, b.now.around.realPath) })
	for _, r := range slices.Backward(all) {
		k.checkEmptied(r, byPath)
	}
	for _, r := range all {
		if r.checkFolder(byPath); r.goes {
			k.describeRestore(ctx, r)
		}
		r.now = nil
	}
}

// observePlaces leaves out the places that cannot be looked at.
func (k *kind) observePlaces(ctx context.Context, places []tasks.Restoration) []*restoring {
	all, throughPath := make([]*restoring, len(places)), func(i int) rootfs.Query {
		return rootfs.Query{Path: places[i].Target.Path, Shallow: true, Locate: true}
	}
	for i, seen := range k.fs.ObserveEach(ctx, len(places), throughPath) {
		t := &places[i].Target
		all[i] = &restoring{Restoration: &places[i], now: newObservedState(), to: goalOf(&places[i]), isAtPath: seen.Err == nil && seen.Place == t.Place}
		all[i].ID = ID(t.Path)
	}
	atPlace := func(i int) rootfs.Query {
		t, to := &places[i].Target, &all[i].to
		return rootfs.Query{Path: t.Path, At: t.Place, Shallow: to.LeavesContent(), Differs: func(_ effect.Place, size int64) bool {
			return !k.hasSize(*to, size) && (t.Left == nil || !k.hasSize(*t.Left, size))
		}}
	}
	for i, seen := range k.fs.ObserveEach(ctx, len(places), atPlace) {
		r := all[i]
		switch outOfReach := errors.Is(seen.Err, rootfs.ErrOutOfReach); {
		case seen.Err == nil:
			if !r.isAtPath {
				r.ID = ID(seen.RealPath)
			}
			r.now.take(seen, r.ID.Name())
			continue
		case !outOfReach:
			r.Err = seen.Err
		case !r.Target.CancelsOut() && !r.Target.Place.Volatile():
			r.Obstacle = rootfs.ErrOutOfReach.Error()
		}
		all[i] = nil
	}
	return slices.DeleteFunc(all, func(r *restoring) bool { return r == nil })
}

func (k *kind) hasSize(entry rootfs.Entry, size int64) bool {
	known, ok := k.host.Content.Size(entry.Digest)
	return entry.Digest != "" && (!ok || known == size)
}

// goalOf returns what a place is to hold. The undo log may have drift there, which is no use to bring back
// only to repair it. So what the goal declares is taken from the state that the task had.
func goalOf(r *tasks.Restoration) rootfs.Entry {
	to, want, earlier := r.Target.To, desiredOf(r.Want), stateOf(r.Earlier)
	switch {
	case want == nil || earlier == nil || !r.Target.Drift || ID(r.Target.Path) != tasks.ID(r.Target.Task):
		return to
	case earlier.Place != "" && fullPlace(earlier.Place, r.Target.Path) != r.Target.Place:
		return to
	case want.IfExists && !to.Exists(), want.Unless != "" && (to.Exists() || want.Unless != r.Target.Path), want.Parent && to.Type == rootfs.Symlink, earlier.Type != want.Type:
		return to
	case to.Type != earlier.Type && earlier.LeavesContent():
		// The content was others', and is gone. The task makes the file anew.
		return to
	case to.Type != earlier.Type:
		return earlier.Entry
	}
	to.Digest, to.Target = cmp.Or(want.Digest, to.Digest), want.Target
	if want.Mode != nil {
		to.Mode = earlier.Mode
	}
	if want.Owner != "" {
		to.UID = earlier.UID
	}
	if want.Group != "" {
		to.GID = earlier.GID
	}
	return to
}

func (r *restoring) needsChange() bool {
	now, left := r.now.Entry, r.Target.Left
	switch {
	case now.Identical(r.to), r.to.LeavesContent() && now.Type != rootfs.File:
		return false
	case r.Yields && r.isAtPath && now.Type != rootfs.Directory:
		return now.Same(r.to)
	case left != nil && left.Same(r.to):
		// nodectl has left the place as it found it, so any change since is others'. Only attributes can have been lost.
		return now.Same(r.to) && left.Attrs != r.to.Attrs && !r.Target.Derived
	}
	return true
}

// mayChange checks what does not depend on the other places.
func (k *kind) mayChange(r *restoring) bool {
	switch {
	case r.now.Type == rootfs.Special || r.to.Type == rootfs.Special:
		r.Obstacle = "a device, pipe or socket cannot be made or removed"
	case r.now.around.mountPoint && r.now.Type != r.to.Type:
		r.Obstacle = "it is a mount point"
	case !k.isStored(r.to) && r.Target.Derived:
		r.Obstacle = "retention has dropped what it held"
	case !k.isStored(r.to):
		r.Err = errors.New("what it held is past retention, or lost; choose another run, or see `nodectl verify`")
	default:
		r.Err = r.now.mayChangeTo(&state{Entry: r.to})
	}
	return r.Obstacle == "" && r.Err == nil
}

func (k *kind) isStored(entry rootfs.Entry) bool {
	for _, digest := range entry.Content() {
		if _, atHand := k.host.Content.Size(digest); !atHand {
			return false
		}
	}
	return true
}

// checkEmptied keeps a folder that will still hold something once the places in it are restored.
func (k *kind) checkEmptied(r *restoring, byPath map[string]*restoring) {
	if r.now.Type != rootfs.Directory || r.to.Type == rootfs.Directory {
		return
	}
	names, err := k.fs.Children(r.now.around.realPath)
	staying := slices.DeleteFunc(names, func(name string) bool {
		child := byPath[path.Join(r.now.around.realPath, name)]
		return child != nil && child.goes && !child.to.Exists() || r.Vacated[r.Target.Place.Join(name)]
	})
	if len(staying) > 0 {
		r.Obstacle = "the folder holds " + some(staying)
	}
	r.Err, r.goes = err, err == nil && len(staying) == 0
}

// checkFolder makes sure that what returns will have a folder to return into. None is made up for it.
func (r *restoring) checkFolder(byPath map[string]*restoring) {
	if !r.goes || !r.to.Exists() {
		return
	}
	gap, dir := r.now.around.gap, path.Dir(r.now.around.realPath)
	switch parent := byPath[dir]; {
	case parent != nil && parent.goes && parent.to.Type == rootfs.Directory, gap == nil && (parent == nil || !parent.goes):
		return
	case gap != nil && gap.Shared && gap.Holds == rootfs.Symlink && (byPath[gap.Path] == nil || !byPath[gap.Path].goes):
		r.Err = fmt.Errorf("cannot put it back: its folder %s has become a symlink, where another user can write; remove the link, or run `nodectl forget %s`",
			gap.Path, tasks.ID(r.Target.Task))
	default:
		r.Obstacle = "its folder is gone"
	}
	r.goes = false
}

func (k *kind) describeRestore(ctx context.Context, r *restoring) {
	from := r.now.recorded()
	to := &state{Entry: r.to, Place: from.Place, Exact: true, Private: r.Target.Private, InPlace: r.Target.InPlace}
	want, former := cmp.Or(desiredOf(r.Want), &Desired{}), cmp.Or(desiredOf(r.Former), &Desired{})
	from.Secrecy, to.Secrecy = former.Secrecy, want.Secrecy
	if k.holdsKey(ctx, from.Digest) || former.Secrecy == tasks.Secret {
		from.Secrecy, to.Secrecy = tasks.Secret, tasks.Secret
	}
	change := &r.Change
	r.Vacates = !to.Exists()
	change.From, change.To, change.Action = from.shared(), to.shared(), actionOf(from, to)
	switch change.Reason = cmp.Or(difference(from, to), "extended attributes differ"); {
	case !to.Exists():
		change.Reason = fmt.Sprintf("it did not exist before run %d", r.Target.Run)
	case !from.Exists():
		change.Reason = fmt.Sprintf("it existed before run %d", r.Target.Run)
	}
	if len(want.OnChange)+len(former.OnChange) > 0 {
		change.Owes = []tasks.Notice{{Target: tasks.ID(r.Target.Task), Verb: tasks.Run}}
		change.UndoOwes = change.Owes
	}
	if left := r.Target.Left; left != nil && from.Type == rootfs.File && from.Digest != "" && from.Digest != left.Digest && from.Digest != to.Digest {
		change.Warnings = []string{"it holds data that nodectl did not write; that is stored, and `nodectl show RUN PATH --before` prints it"}
	}
}
