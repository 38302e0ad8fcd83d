package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// treeLimit bounds what one journal event holds.
const treeLimit = 10_000

// tree is all that is in a folder, in order of depth. Its JSON is a stored format.
type tree []member

type member struct {
	// Path is relative to the folder, and escaped by package bytename.
	Path string `json:"path"`
	rootfs.Entry
}

func (m member) name() string { return bytename.Unescape(m.Path) }

// recordTree returns all that is in the folder at a path, or says why it could not be brought back.
func (k *kind) recordTree(ctx context.Context, root string, folder *state) (tree, error) {
	if hostPath, err := k.fs.Follow(root); err != nil || strings.HasPrefix(k.host.CacheDir+"/", strings.TrimSuffix(hostPath, "/")+"/") {
		return nil, cmp.Or(err, errors.New("cannot remove the folder: it holds nodectl's own state"))
	}
	var members tree
	// Level by level, so that members are in order of depth.
	for folders := []string{""}; len(folders) > 0; {
		names, err := k.listAll(folder.around.realPath, folders, treeLimit-len(members))
		if err != nil {
			return nil, err
		}
		queries := make([]rootfs.Query, len(names))
		for i, name := range names {
			queries[i] = rootfs.Query{Path: path.Join(folder.around.realPath, name), Locate: true}
		}
		folders = nil
		for i, seen := range k.fs.ObserveAll(ctx, queries) {
			if err := cmp.Or(seen.Err, restorable(path.Join(root, names[i]), &seen)); err != nil {
				return nil, err
			}
			members = append(members, member{Path: bytename.Escape(names[i]), Entry: seen.Entry})
			if seen.Type == rootfs.Directory {
				folders = append(folders, names[i])
			}
		}
	}
	return members, nil
}

// listAll returns what is in some folders below a real path, relative to that path.
func (k *kind) listAll(root string, folders []string, limit int) ([]string, error) {
	var all []string
	for _, folder := range folders {
		names, err := k.fs.Children(path.Join(root, folder))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			all = append(all, path.Join(folder, name))
		}
		if len(all) > limit {
			return nil, fmt.Errorf("cannot record the folder for a rollback: it holds more than %d entries; remove it by hand", treeLimit)
		}
	}
	return all, nil
}

func restorable(name string, seen *rootfs.Sighting) error {
	var flaw string
	switch {
	case seen.Type == rootfs.Special:
		flaw = "is " + seen.Type.Noun()
	case seen.MountPoint:
		flaw = "is a mount point"
	case seen.TooLarge:
		flaw = "is too large to keep in the state folder"
	default:
		return nil
	}
	return fmt.Errorf("cannot record the folder for a rollback: %q %s; remove that by hand", name, flaw)
}

// writesIn returns a write for each member of a folder's tree. They go by place, so they follow no symlink.
func (k *kind) writesIn(ctx context.Context, id tasks.ID, folder *state) ([]rootfs.Write, error) {
	place := fullPlace(folder.Place, id.Name())
	if place == "" {
		seen := k.fs.ObserveAll(ctx, []rootfs.Query{{Path: id.Name(), Shallow: true, Locate: true}})[0]
		if place = seen.Place; seen.Err != nil {
			return nil, seen.Err
		}
	}
	writes := make([]rootfs.Write, len(folder.Tree))
	for i, m := range folder.Tree {
		writes[i] = rootfs.Write{Path: path.Join(id.Name(), m.name()), At: place.Join(m.name()), To: m.Entry, Task: string(id)}
	}
	return writes, nil
}

// emptyFolder removes a recorded tree. The undo log stores each member as it is by then.
func (k *kind) emptyFolder(ctx context.Context, id tasks.ID, folder *state) error {
	if len(folder.Tree) == 0 {
		return nil
	}
	writes, err := k.writesIn(ctx, id, folder)
	for i := range writes {
		writes[i].To = effect.Entry{}
	}
	return cmp.Or(err, cmp.Or(k.fs.Restore(ctx, writes)...))
}

// fillFolder brings back what is missing of a recorded tree. What is there may be newer, and stays.
func (k *kind) fillFolder(ctx context.Context, id tasks.ID, folder *state) error {
	if len(folder.Tree) == 0 || folder.Type != rootfs.Directory {
		return nil
	}
	writes, err := k.writesIn(ctx, id, folder)
	for i := range writes {
		writes[i].Expect.Absent = true
	}
	for _, failure := range k.fs.Restore(ctx, writes) {
		if !errors.Is(failure, rootfs.ErrUnexpected) && !errors.Is(failure, rootfs.ErrNoFolder) {
			err = cmp.Or(err, failure)
		}
	}
	return err
}
