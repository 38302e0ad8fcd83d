package systemd

import (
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
		// If /lib is a link to /usr/lib, the folder has been read already.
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
