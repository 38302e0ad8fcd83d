package packages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/pkgmanager"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/durable"
)

// dpkg and rpm sync their databases, but not the removal of a file. Where /usr and /var are two
// filesystems, a power cut can bring back files that no package owns any more.

// outgoing has the files of the packages that a change replaces or removes, by their escaped paths.
type outgoing map[string]inode

// inode tells a file that nobody has touched from any other at its path.
type inode struct {
	Number  uint64 `json:"number"`
	Changed int64  `json:"changed,omitempty"`
	IsDir   bool   `json:"isDir,omitempty"`
}

func inodeAt(path string) (found inode, exists bool) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return found, false
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return inode{Number: stat.Ino, IsDir: true}, true
	}
	return inode{Number: stat.Ino, Changed: stat.Ctim.Nano()}, true
}

// noteOutgoing adds the files of some installed packages to those that earlier attempts noted in dir.
func noteOutgoing(ctx context.Context, manager pkgmanager.Manager, dir string, names []string) (outgoing, error) {
	file, noted := filepath.Join(dir, "outgoing.json"), outgoing{}
	if data, err := os.ReadFile(file); err == nil && json.Unmarshal(data, &noted) != nil {
		noted = outgoing{}
	}
	if len(names) == 0 {
		return noted, nil
	}
	paths, err := manager.Removable(ctx, names)
	if err != nil {
		return nil, err
	}
	isParent := map[string]bool{}
	for _, path := range paths {
		isParent[filepath.Dir(path)] = true
	}
	for _, path := range paths {
		// What is in /etc may have been edited. A symlink in place of a package's folder is the operator's.
		if found, exists := inodeAt(path); exists && !strings.HasPrefix(path, "/etc/") && (found.IsDir || !isParent[path]) {
			noted[bytename.Escape(path)] = found
		}
	}
	data, err := json.Marshal(noted)
	return noted, cmp.Or(err, durable.WriteFile(file, data, 0o600))
}

// removeLeftovers removes the outgoing files that are untouched and that no package owns, and their folders if those are empty.
func (o outgoing) removeLeftovers(ctx context.Context, manager pkgmanager.Manager) error {
	owned, err := manager.Owned(ctx)
	if err != nil {
		return err
	}
	for _, path := range owned {
		delete(o, bytename.Escape(path))
	}
	defer unix.Sync()
	for _, escaped := range slices.Backward(slices.Sorted(maps.Keys(o))) {
		path := bytename.Unescape(escaped)
		if found, exists := inodeAt(path); !exists || found != o[escaped] {
			continue
		}
		if err := os.Remove(path); err != nil && !o[escaped].IsDir && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
