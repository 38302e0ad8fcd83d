package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/rootfs"
)

// Relinking asks to remove the links that only From has, and to make those of To.
type Relinking struct {
	From, To Links
	// Task is who the undo log names for the writes. The default is the context's.
	Task string
}

// Relink is RelinkAll for one unit.
func (m *Manager) Relink(ctx context.Context, from, to Links) error {
	return m.RelinkAll(ctx, []Relinking{{From: from, To: to}})[0]
}

// RelinkAll changes the links of many units durably, and answers in the order asked.
// It never removes or replaces anything but a link, nor another unit's alias.
func (m *Manager) RelinkAll(ctx context.Context, units []Relinking) []error {
	errs := make([]error, len(units))
	// All removals come first, so that an alias can move from one unit to another.
	for _, plan := range []func(Relinking) ([]rootfs.Write, error){m.removals, m.creations, m.emptiedFolders} {
		var writes []rootfs.Write
		var askedBy []int
		for i, unit := range units {
			if errs[i] != nil {
				continue
			}
			var own []rootfs.Write
			own, errs[i] = plan(unit)
			for n := range own {
				own[n].Task = unit.Task
			}
			writes, askedBy = append(writes, own...), append(askedBy, slices.Repeat([]int{i}, len(own))...)
		}
		if len(writes) == 0 {
			continue
		}
		for n, err := range m.fs.Apply(ctx, writes) {
			if folderInUse := errors.Is(err, rootfs.ErrNotEmpty); !folderInUse {
				errs[askedBy[n]] = cmp.Or(errs[askedBy[n]], err)
			}
		}
	}
	return errs
}

func (m *Manager) removals(unit Relinking) ([]rootfs.Write, error) {
	var writes []rootfs.Write
	for _, link := range unit.From.Without(unit.To) {
		now, err := m.fs.Observe(link.Path)
		if err != nil {
			return nil, err
		}
		if !link.isBlockedBy(now) {
			writes = append(writes, rootfs.Write{Path: link.Path})
		}
	}
	return writes, nil
}

func (m *Manager) creations(unit Relinking) ([]rootfs.Write, error) {
	var writes []rootfs.Write
	for _, link := range unit.To {
		now, err := m.fs.Observe(link.Path)
		if err != nil {
			return nil, err
		}
		if link.isBlockedBy(now) {
			return nil, fmt.Errorf("cannot link %s to %s: %s is there; remove it first", link.Path, link.Target, cmp.Or(now.Target, now.Type.Noun()))
		}
		entry := rootfs.Entry{Type: rootfs.Symlink, Target: link.Target, UID: now.UID, GID: now.GID}
		if !now.Exists() {
			entry.UID, entry.GID = rootfs.Self()
		}
		writes = append(writes, rootfs.Write{Path: link.Path, To: entry})
	}
	return writes, nil
}

// emptiedFolders removes a .wants folder with its last link, as systemctl does.
func (m *Manager) emptiedFolders(unit Relinking) ([]rootfs.Write, error) {
	var writes []rootfs.Write
	for _, link := range unit.From.Without(unit.To) {
		if link.isDependency() {
			writes = append(writes, m.folderRemoval(path.Dir(link.Path))...)
		}
	}
	return writes, nil
}

// folderRemoval returns a write that removes a folder if it is empty, and none if something else is at its path.
func (m *Manager) folderRemoval(dir string) []rootfs.Write {
	if folder, err := m.fs.Observe(dir); err != nil || folder.Type != rootfs.Directory {
		return nil
	}
	return []rootfs.Write{{Path: dir}}
}

// isBlockedBy reports whether the entry at a link's path belongs to something else.
func (l Link) isBlockedBy(now rootfs.Entry) bool {
	if now.Type != rootfs.Symlink {
		return now.Exists()
	}
	return !l.isDependency() && path.Base(now.Target) != path.Base(l.Target)
}
