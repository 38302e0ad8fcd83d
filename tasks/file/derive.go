package file

import (
	"context"
	"path"
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// Format 1 recorded each change by its path, and had no undo log. Its places are worked out here, going
// back from today's node: each step tells how its path was before, and so where other paths led by then.

// unknownFilesystem stands for one that was mounted at the time, and has been replaced since.
const unknownFilesystem = "unknown"

// rewinder is the node as it was at some step.
type rewinder struct {
	*kind
	// then has, by real path, what differed from today.
	then map[string]rootfs.Entry
	// wasMounted has the mount points that have changed since, and whether anything was mounted there.
	wasMounted map[string]bool
	today      map[string]rootfs.Sighting
}

// DeriveEffects implements tasks.Restorer.
func (k *kind) DeriveEffects(ctx context.Context, steps []tasks.Op, later []effect.Target) [][]effect.Effect {
	w := &rewinder{kind: k, then: map[string]rootfs.Entry{}, wasMounted: map[string]bool{}, today: map[string]rootfs.Sighting{}}
	for i := range later {
		if filesystem, realPath := later[i].Place.Split(); filesystem == "" {
			w.then[realPath] = later[i].To
		}
	}
	effects := make([][]effect.Effect, len(steps))
	for i, step := range slices.Backward(steps) {
		switch {
		case step.ID.Kind() != kindName:
			w.wasMounted[step.ID.Name()] = !step.From.View().Absent
		case !isTree(step.ID):
			effects[i] = w.rewind(ctx, step.ID.Name(), stateOf(step.From), stateOf(step.To))
		}
	}
	return effects
}

// rewind goes back over one step, and returns its effects.
func (w *rewinder) rewind(ctx context.Context, name string, from, to *state) []effect.Effect {
	realPath := path.Join(w.resolve(ctx, "/", path.Dir(name), new(0)), path.Base(name))
	place := w.placeOf(ctx, realPath)
	var effects []effect.Effect
	add := func(relative string, before, after rootfs.Entry) {
		e := effect.Effect{Place: place, Via: bytename.Escape(path.Join(name, relative)), Before: before, After: after, InPlace: to.InPlace}
		if relative != "" {
			e.Place = place.Join(relative)
		}
		if !before.Exists() && after.LeavesContent() {
			e.After.Digest = w.host.Content.Add(nil)
		}
		effects, w.then[path.Join(realPath, relative)] = append(effects, e), before
	}
	for _, m := range from.Tree {
		add(m.name(), m.Entry, rootfs.Entry{})
	}
	add("", from.Entry, to.Entry)
	for _, m := range to.Tree {
		add(m.name(), rootfs.Entry{}, m.Entry)
	}
	return effects
}

// resolve returns the real path that a way from a real folder led to. It counts symlinks in links.
func (w *rewinder) resolve(ctx context.Context, dir, way string, links *int) string {
	const maxLinks = 40
	if path.IsAbs(way) {
		dir = "/"
	}
	for name := range strings.SplitSeq(way, "/") {
		next := path.Join(dir, name)
		entry, changed := w.then[next]
		if !changed {
			entry = w.look(ctx, next).Entry
		}
		if entry.Type == rootfs.Symlink && *links < maxLinks && w.mayFollow(ctx, dir, entry) {
			*links++
			next = w.resolve(ctx, dir, bytename.Unescape(entry.Target), links)
		}
		dir = next
	}
	return dir
}

// mayFollow distrusts a link that another user could have made since. The place is then the link's own path, which a restore refuses.
func (w *rewinder) mayFollow(ctx context.Context, dir string, link rootfs.Entry) bool {
	seen := w.look(ctx, dir)
	if uid, _ := rootfs.Self(); (link.UID == 0 || link.UID == uid) && (seen.UID == 0 || seen.UID == uid) {
		return true
	}
	target := bytename.Unescape(link.Target)
	if !path.IsAbs(target) {
		target = path.Join(dir, target)
	}
	behind := w.look(ctx, target)
	return behind.Type == rootfs.Directory && behind.UID == link.UID && (seen.UID == 0 || seen.UID == link.UID)
}

// look returns what is at a real path today, and nothing if a folder above it is no longer one.
func (w *rewinder) look(ctx context.Context, realPath string) rootfs.Sighting {
	seen, known := w.today[realPath]
	if !known && (realPath == "/" || w.look(ctx, path.Dir(realPath)).Type == rootfs.Directory) {
		seen = w.fs.ObserveAll(ctx, []rootfs.Query{{Path: realPath, Shallow: true, Locate: true}})[0]
		w.today[realPath] = seen
	}
	return seen
}

func (w *rewinder) placeOf(ctx context.Context, realPath string) effect.Place {
	wasMounted, changed := w.wasMounted[realPath]
	switch {
	case wasMounted:
		return effect.NewPlace(unknownFilesystem, realPath)
	case realPath == "/":
		return effect.NewPlace("", "/")
	case !changed && w.fs.IsMountPoint(realPath) && w.look(ctx, realPath).MountPoint:
		return w.look(ctx, realPath).Place
	}
	return w.placeOf(ctx, path.Dir(realPath)).Join(path.Base(realPath))
}
