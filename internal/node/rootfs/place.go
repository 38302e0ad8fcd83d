package rootfs

import (
	"errors"
	"path"
	"strings"

	"nodectl/internal/storage/effect"
)

// ErrOutOfReach means that a place's filesystem is not mounted, or that a mount hides the place.
var ErrOutOfReach = errors.New("its filesystem is not mounted, or another one hides it")

func (w *walker) table() (_ *mountTable, err error) {
	if _, err = w.top(); err == nil && w.mounts == nil {
		w.mounts, err = readMounts(w.hostRoot)
	}
	return w.mounts, err
}

// mountOf needs the table to have been read.
func (w *walker) mountOf(dir *folder) *mount {
	switch {
	case dir.mount != nil:
	case dir.parent == nil:
		dir.mount = w.mounts.root
	default:
		dir.mount = w.mountOf(dir.parent).at(w.hostPath(dir.path))
	}
	return dir.mount
}

// placeOf also reports whether something is mounted on the site. The place is then the top of that mount.
func (w *walker) placeOf(at site) (place effect.Place, mountPoint bool, err error) {
	t, err := w.table()
	if err != nil {
		return "", false, err
	}
	nodePath, below := at.path(), w.mountOf(at.folder)
	hostPath := w.hostPath(nodePath)
	m := below.at(hostPath)
	if m == t.root {
		return effect.NewPlace("", nodePath), false, nil
	}
	inFilesystem := m.pathOf(hostPath)
	// A bind mount of the root filesystem is only another way to a place there.
	if inRoot, inside := cutFolder(inFilesystem, t.rootPath); inside && m.sameFilesystem(t.root) {
		return effect.NewPlace("", inRoot), m != below, nil
	}
	return effect.NewPlace(m.filesystemID(), inFilesystem), m != below, nil
}

// reach finds a place through any mount that shows it now. It follows no symlink.
func (w *walker) reach(place effect.Place) (site, error) {
	t, err := w.table()
	if err != nil {
		return site{}, err
	}
	filesystem, inFilesystem := place.Split()
	if filesystem == "" {
		if at, found, err := w.findAt(inFilesystem, place); found || err != nil {
			return at, err
		}
		inFilesystem = path.Join(t.rootPath, inFilesystem)
	}
	for _, m := range t.all {
		mountedAt, inNode := cutFolder(m.Mountpoint, w.hostRoot)
		below, shown := cutFolder(inFilesystem, m.top())
		if !inNode || !shown || !t.mayHold(m, filesystem) {
			continue
		}
		if at, found, err := w.findAt(path.Join(mountedAt, below), place); found || err != nil {
			return at, err
		}
	}
	return site{}, ErrOutOfReach
}

// mayHold reports whether a mount is of a filesystem. It asks only mounts of the right type, since a dead server would hang it.
func (t *mountTable) mayHold(m *mount, filesystem string) bool {
	if filesystem == "" {
		return m.sameFilesystem(t.root)
	}
	return strings.HasPrefix(filesystem, m.FSType+"-") && t.holding(m.Mountpoint) == m && m.filesystemID() == filesystem
}

func (w *walker) findAt(nodePath string, wanted effect.Place) (at site, found bool, err error) {
	at.asked = nodePath
	if at.folder, at.name, err = w.literal(nodePath); err != nil {
		return at, false, err
	}
	place, _, err := w.placeOf(at)
	return at, place == wanted, err
}

// find returns the site of a place or, with none given, of a path.
func (w *walker) find(nodePath string, place effect.Place) (at site, err error) {
	if place != "" {
		return w.reach(place)
	}
	at.asked = nodePath
	at.folder, at.name, err = w.resolve(nodePath)
	return at, err
}
