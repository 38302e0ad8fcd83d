package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"nodectl/internal/node/rootfs"
)

// list returns the names in a folder with their types. A missing folder has none.
func (c *Catalog) list(dir string) (map[string]fs.FileMode, error) {
	place, err := c.fs.Follow(dir)
	if err != nil {
		return nil, err
	}
	for other, there := range c.places {
		// Where /lib leads to /usr/lib, one reading serves both.
		if names, known := c.names[other]; known && there == place {
			c.places[dir] = place
			return names, nil
		}
	}
	c.places[dir] = place
	folder, err := os.Open(place)
	var entries []fs.DirEntry
	if err == nil {
		defer func() { _ = folder.Close() }()
		entries, err = folder.ReadDir(-1)
	}
	if err != nil && !isMissing(err) {
		return nil, fmt.Errorf("cannot list units: %w", err)
	}
	names := make(map[string]fs.FileMode, len(entries))
	for _, entry := range entries {
		names[entry.Name()] = entry.Type()
	}
	return names, nil
}

// readlink reads a link in a folder that was listed.
func (c *Catalog) readlink(file string) (string, error) {
	return os.Readlink(path.Join(c.places[path.Dir(file)], path.Base(file)))
}

// read returns nothing for a link that leads nowhere, as one to /dev/null does under --root.
func (c *Catalog) read(file string) ([]byte, error) {
	text, err := c.fs.ReadFile(file)
	if isMissing(err) || errors.Is(err, syscall.EISDIR) {
		return nil, nil
	}
	return text, err
}

func (c *Catalog) exists(file string) bool {
	kind, err := c.fs.TypeBehind(file)
	return err == nil && kind == rootfs.File
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Relink removes the links that only from has and makes those of to, durably.
// It never removes or replaces what is not a link, nor another unit's alias.
func (m *Manager) Relink(ctx context.Context, from, to Links) error {
	var writes, folders []rootfs.Write
	for _, link := range from.Without(to) {
		now, err := m.fs.Observe(link.Path)
		if err != nil {
			return err
		}
		if !link.displaces(now) {
			writes = append(writes, rootfs.Write{Path: link.Path})
		}
		// Like systemctl, leave no empty .wants folder behind.
		if dir := path.Dir(link.Path); path.Dir(dir) == ConfigDir {
			if folder, err := m.fs.Observe(dir); err == nil && folder.Type == rootfs.Directory {
				folders = append(folders, rootfs.Write{Path: dir})
			}
		}
	}
	for _, link := range to {
		now, err := m.fs.Observe(link.Path)
		if err != nil {
			return err
		}
		if link.displaces(now) {
			return fmt.Errorf("cannot link %s to %s: %s is there; remove it first", link.Path, link.Target, cmp.Or(now.Target, "a "+string(now.Type)))
		}
		entry := rootfs.Entry{Type: rootfs.Symlink, Target: link.Target, UID: now.UID, GID: now.GID}
		if !now.Exists() {
			entry.UID, entry.GID = rootfs.Self()
		}
		writes = append(writes, rootfs.Write{Path: link.Path, To: entry})
	}
	if err := errors.Join(m.fs.Apply(ctx, writes)...); err != nil {
		return err
	}
	for _, err := range m.fs.Apply(ctx, folders) {
		if err != nil && !errors.Is(err, rootfs.ErrNotEmpty) {
			return err
		}
	}
	return nil
}

// displaces reports whether what is at a link's path is something else than a link to the same unit.
func (l Link) displaces(now rootfs.Entry) bool {
	return now.Exists() && (now.Type != rootfs.Symlink || path.Base(now.Target) != path.Base(l.Target))
}
