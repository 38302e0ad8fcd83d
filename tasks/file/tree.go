package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// treeLimit bounds what one journal event holds.
const treeLimit = 10_000

// recordTree returns all that is in a folder, or says why it could not be brought back.
func (k *kind) recordTree(ctx context.Context, root string) (tree, error) {
	if place, err := k.fs.Follow(root); err != nil || strings.HasPrefix(k.host.CacheDir+"/", strings.TrimSuffix(place, "/")+"/") {
		return nil, cmp.Or(err, errors.New("cannot remove the folder: it holds nodectl's own state"))
	}
	var members tree
	// Breadth first, so that members are in order of depth.
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		names, err := k.fs.List(path.Join(root, folders[0]))
		if err != nil {
			return nil, err
		}
		if len(members)+len(names) > treeLimit {
			return nil, fmt.Errorf("cannot record the folder for a rollback: it holds more than %d entries; remove it by hand", treeLimit)
		}
		children := make(tree, len(names))
		for i, name := range names {
			children[i].Path = path.Join(folders[0], name)
		}
		for i, seen := range k.observeTree(ctx, root, children) {
			child := member{Path: children[i].Path, Entry: seen.Entry}
			if err := cmp.Or(seen.Err, k.restorable(path.Join(root, child.Path), seen.Type)); err != nil {
				return nil, err
			}
			if members = append(members, child); child.Type == rootfs.Directory {
				folders = append(folders, child.Path)
			}
		}
	}
	return members, nil
}

func (k *kind) restorable(name string, of rootfs.Type) error {
	var flaw string
	switch {
	case of == rootfs.Special:
		flaw = "is " + of.Noun()
	case !utf8.ValidString(name):
		flaw = "has a name that is not UTF-8"
	case k.fs.IsMountPoint(name):
		flaw = "is a mount point"
	default:
		return nil
	}
	return fmt.Errorf("cannot record the folder for a rollback: %q %s; remove that by hand", name, flaw)
}

func (k *kind) observeTree(ctx context.Context, root string, members tree) []rootfs.Sighting {
	queries := make([]rootfs.Query, len(members))
	for i, m := range members {
		queries[i].Path = path.Join(root, m.Path)
	}
	return k.fs.ObserveAll(ctx, queries)
}

// emptyFolder removes a recorded tree, unless any of it has changed: that would be lost for good.
func (k *kind) emptyFolder(ctx context.Context, root string, members tree) error {
	if len(members) == 0 {
		return nil
	}
	// If the symlink that replaces the folder is there already, the members' paths lead elsewhere.
	if now, err := k.fs.Observe(root); err != nil || now.Type != rootfs.Directory {
		return err
	}
	for i, seen := range k.observeTree(ctx, root, members) {
		if seen.Err != nil {
			return seen.Err
		}
		if seen.Exists() && !seen.Same(members[i].Entry) {
			return fmt.Errorf("cannot remove %s: %w: %q has changed since it was recorded", root, rootfs.ErrNotEmpty, members[i].Path)
		}
	}
	for _, level := range slices.Backward(byDepth(root, members)) {
		for i := range level {
			level[i].To = rootfs.Entry{}
		}
		if err := cmp.Or(k.fs.Apply(ctx, level)...); err != nil {
			return err
		}
	}
	return nil
}

// fillFolder brings back what is missing of a recorded tree. What is there may be newer, and is only synced.
func (k *kind) fillFolder(ctx context.Context, root string, members tree) error {
	if len(members) == 0 {
		return nil
	}
	members = slices.Clone(members)
	for i, seen := range k.observeTree(ctx, root, members) {
		if seen.Err != nil {
			return seen.Err
		}
		if seen.Exists() {
			members[i].Entry = seen.Entry
			members[i].Digest = ""
		}
	}
	for _, level := range byDepth(root, members) {
		if err := cmp.Or(k.fs.Apply(ctx, level)...); err != nil {
			return err
		}
	}
	return nil
}

func byDepth(root string, members tree) [][]rootfs.Write {
	var levels [][]rootfs.Write
	for _, m := range members {
		depth := strings.Count(m.Path, "/")
		for len(levels) <= depth {
			levels = append(levels, nil)
		}
		levels[depth] = append(levels[depth], rootfs.Write{Path: path.Join(root, m.Path), To: m.Entry})
	}
	return levels
}

// observeRemoved finds out how much of what was once removed from a folder is there again.
func (k *kind) observeRemoved(ctx context.Context, root string, past tasks.Past) (map[string]rootfs.Type, error) {
	found, last := cmp.Or(stateOf(past.Found()), &state{}), cmp.Or(stateOf(past.Last()), &state{})
	members := slices.Concat(found.Tree, slices.Concat(last.Removed...))
	present := make(map[string]rootfs.Type, len(members))
	for i, seen := range k.observeTree(ctx, root, members) {
		if seen.Err != nil {
			return nil, seen.Err
		}
		present[members[i].Path] = seen.Type
	}
	return present, nil
}

// missingFrom returns the members whose places are free, so that an undo can take just those away again.
func (members tree) missingFrom(now *state) tree {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool {
		for dir := path.Dir(m.Path); dir != "."; dir = path.Dir(dir) {
			if there := now.around.present[dir]; there != rootfs.Absent && there != rootfs.Directory {
				return true
			}
		}
		return now.around.present[m.Path] != rootfs.Absent
	})
}

// removedSince returns the first tree that was taken away after an earlier state, and those before it.
func (s *state) removedSince(earlier *state) (first tree, before []tree) {
	for i, removed := range s.Removed {
		if i >= len(earlier.Removed) || !slices.Equal(earlier.Removed[i], removed) {
			return removed, s.Removed[:i]
		}
	}
	return nil, s.Removed
}
