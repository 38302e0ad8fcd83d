package rootfs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// findRoot follows a link to the root itself, which is the caller's choice. The root need not exist yet.
func findRoot(given string) (string, error) {
	root, err := filepath.Abs(cmp.Or(given, "/"))
	if target, linkErr := filepath.EvalSymlinks(root); err == nil && linkErr == nil {
		return target, nil
	}
	return root, err
}

// Follow returns the place of a path, with every symlink followed inside the root. It need not exist.
func (f *FS) Follow(path string) (string, error) { return f.follow(path, &trail{}) }

func (f *FS) follow(path string, links *trail) (string, error) {
	place, err := f.root()
	if err == nil {
		place, err = securejoin.SecureJoinVFS(place, path, links)
	}
	return place, failure("resolve", path, err)
}

// trail is the places of the symlinks that were followed.
type trail []string

func (*trail) Lstat(place string) (os.FileInfo, error) { return os.Lstat(place) }

func (t *trail) Readlink(place string) (string, error) {
	*t = append(*t, place)
	return os.Readlink(place)
}

// Resolve is Follow, except that a symlink at the path itself is not followed.
func (f *FS) Resolve(path string) (string, error) { return f.resolver()(path) }

// resolver returns a Resolve for one batch, which looks at each folder once. It is not for concurrent use.
func (f *FS) resolver() func(path string) (string, error) {
	folders := map[string]string{}
	return func(path string) (place string, err error) {
		if !filepath.IsAbs(path) {
			return "", fmt.Errorf("cannot resolve %q: the path is not absolute", path)
		}
		parent, name := filepath.Split(filepath.Clean(path))
		folder, known := folders[parent]
		if !known {
			var links trail
			if folder, err = f.follow(parent, &links); err == nil {
				err = failure("resolve", path, f.refuseLures(links))
			}
			if err != nil {
				return "", err
			}
			folders[parent] = folder
		}
		return filepath.Join(folder, name), nil
	}
}

// refuseLures keeps a user from aiming root's writes at others' files, as by making ~/.ssh a link to /root/.ssh.
func (f *FS) refuseLures(links trail) error {
	if f.host.Offline {
		return nil
	}
	root, _ := f.root()
	for _, place := range links {
		link, err := lstat(place)
		if self, _ := Self(); err != nil || link.Uid == 0 || link.Uid == self {
			continue
		}
		path := filepath.Join("/", strings.TrimPrefix(place, root))
		target, err := f.Follow(path)
		if err != nil {
			return err
		}
		if behind, err := lstat(target); err == nil && behind.Mode != 0 && behind.Uid != link.Uid {
			return fmt.Errorf("the symlink %s belongs to user %d, and what it leads to does not; name the real path, or give the link to root", path, link.Uid)
		}
	}
	return nil
}
