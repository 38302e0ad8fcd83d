package compile

import (
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/bytename"
	"nodectl/tasks"
	"nodectl/tasks/file"
)

// linker knows which task puts each path on the node.
type linker struct {
	*compiler
	writers map[string]*entry
	mounts  map[string]*entry
	// reserved is the state folder, if it is inside the root.
	reserved string
}

// linkPaths adds the parent folders, and the links that follow from the paths of entries.
func (c *compiler) linkPaths() {
	c.awaitTrees()
	l := &linker{compiler: c, writers: make(map[string]*entry, len(c.entries)), mounts: map[string]*entry{}}
	l.reserved = c.stateDir()
	for _, e := range c.entries {
		l.claim(e)
	}
	for _, declared := range c.spec.Mounts {
		if mount := l.mounts[declared.Path]; mount != nil {
			l.linkMount(mount, declared)
		}
	}
	// The list grows as parents are added, and they need parents too.
	for i := 0; i < len(c.entries); i++ { //nolint:intrange // the list grows
		if e := c.entries[i]; needsParents(e) {
			for _, name := range slices.Concat(e.writes, e.touches) {
				l.linkParent(e, name)
			}
		}
	}
	for _, e := range c.entries {
		// A path that needs no parents comes after those that others need.
		if !needsParents(e) && len(e.writes) > 0 {
			l.linkParent(e, e.writes[0])
		}
		for _, name := range e.touches {
			l.refuseEditOf(e, name)
		}
		e.After, e.PayAfter = l.withProviders(e, e.After, e.reads), l.withProviders(e, e.PayAfter, e.paysWith)
	}
}

// stateDir returns the node's path of the state folder, or nothing if that is outside the root.
func (c *compiler) stateDir() string {
	if inside, err := filepath.Rel(c.host.Root, c.host.StateDir()); err == nil && inside != "." && filepath.IsLocal(inside) {
		return "/" + inside
	}
	return ""
}

func (l *linker) claim(e *entry) {
	if e.ID.Kind() == "mount" {
		l.mounts[e.ID.Name()] = e
		// A mount hides what is at its path, and does not write there.
		e.writes = slices.DeleteFunc(e.writes, func(name string) bool { return name == e.ID.Name() })
	}
	for _, name := range e.touches {
		l.refuseReserved(e, name)
	}
	for _, name := range e.writes {
		l.refuseReserved(e, name)
		if first := l.writers[name]; first == nil {
			l.writers[name] = e
		} else if first != e {
			l.fail(e.at.Errorf("%s is written by %s here and by %s at %s; remove one", name, e.ID, first.ID, first.at))
		}
	}
}

func (l *linker) refuseReserved(e *entry, name string) {
	if l.reserved != "" && strings.HasPrefix(name, l.reserved) && within(name, l.reserved) {
		l.fail(e.at.Errorf("%s belongs to nodectl's state folder, which a spec cannot manage; use another path", name))
	}
}

// linkMount orders a mount and what is at its path.
func (l *linker) linkMount(mount *entry, declared spec.Mount) {
	name := declared.Path
	point := l.writers[name]
	// A bind mount's point may be a file.
	if point == nil && name != "/" && !slices.Contains(declared.Options, "bind") && !slices.Contains(declared.Options, "rbind") {
		point = l.addParent(name, mount)
	}
	switch {
	case point == nil:
		l.linkParent(mount, name)
	case typeWritten(point) == rootfs.Absent:
		l.fail(mount.at.Errorf("%s is mounted here and declared absent at %s; remove one", name, point.at))
	case typeWritten(point) == rootfs.Directory && !point.Implicit && !slices.Contains(mount.After, point.ID):
		// The folder's mode and owner are meant for the mounted filesystem, so it comes after the mount.
		point.After = append(point.After, mount.ID)
		l.linkParent(mount, name)
	default:
		mount.After = append(mount.After, point.ID)
	}
}

// linkParent puts e after the folder that holds a path. That folder's own links do the rest.
func (l *linker) linkParent(e *entry, name string) {
	for dir := range ancestors(name) {
		if mount := l.mounts[dir]; mount != nil && mount != e {
			e.After = append(e.After, mount.ID)
		}
		parent := l.writers[dir]
		if parent == nil && !needsParents(e) {
			continue
		}
		if parent == nil {
			parent = l.addParent(dir, e)
		}
		switch written := typeWritten(parent); written {
		case rootfs.Directory:
			e.After = append(e.After, parent.ID)
		case rootfs.Symlink:
			e.reads = append(slices.Clip(e.reads), dir)
			l.refuseAlias(e, name, path.Join(targetOf(parent), strings.TrimPrefix(name, dir)))
		case rootfs.Absent:
			l.fail(e.at.Errorf("%s lies under %s, which is declared absent at %s; remove one", name, dir, parent.at))
		default:
			l.fail(e.at.Errorf("%s lies under %s, which is declared a file at %s; remove one", name, dir, parent.at))
		}
		return
	}
}

func (l *linker) refuseAlias(e *entry, name, alias string) {
	if other := l.writers[alias]; other != nil && other != e && !other.Implicit && !e.Implicit {
		l.fail(e.at.Errorf("a declared symlink makes %s the same path as %s, declared at %s; remove one", name, alias, other.at))
	}
}

func (l *linker) addParent(dir string, child *entry) *entry {
	parent := l.add(child.at, file.ID(dir), &file.Desired{Type: rootfs.Directory, Parent: true})
	parent.Implicit, parent.writes, l.writers[dir] = true, []string{dir}, parent
	return parent
}

// withProviders adds to links the tasks that e needs in order to use some paths, and drops repeats.
func (l *linker) withProviders(e *entry, links []tasks.ID, needed []string) []tasks.ID {
	for _, name := range needed {
		for _, candidate := range spellings(name) {
			for _, provider := range l.providers(candidate) {
				if provider != e {
					links = append(links, provider.ID)
				}
			}
		}
	}
	slices.Sort(links)
	return slices.Compact(links)
}

// providers returns the writer of a path, the mounts it is under, and the declared symlinks that lead to it.
func (l *linker) providers(name string) []*entry {
	const maxLinks = 40
	var found []*entry
	for range maxLinks {
		next := ""
		for step := name; step != "/" && next == ""; step = path.Dir(step) {
			if mount := l.mounts[step]; mount != nil {
				found = append(found, mount)
			}
			switch writer := l.writers[step]; {
			case writer == nil:
			case typeWritten(writer) == rootfs.Symlink:
				found, next = append(found, writer), path.Join(targetOf(writer), strings.TrimPrefix(name, step))
			case step == name:
				found = append(found, writer)
			}
		}
		if name = next; name == "" {
			break
		}
	}
	return found
}

// spellings returns the paths that a path, or a command's name, may stand for.
func spellings(name string) []string {
	if !strings.Contains(name, "/") {
		var names []string
		for _, dir := range [...]string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
			names = append(names, path.Join(dir, name))
		}
		return names
	}
	// Commands start in the root folder.
	name = path.Join("/", name)
	// On most systems these are links into /usr.
	for _, dir := range [...]string{"/bin", "/sbin", "/lib"} {
		if within(name, dir) {
			return []string{name, "/usr" + name}
		} else if within(name, "/usr"+dir) {
			return []string{name, strings.TrimPrefix(name, "/usr")}
		}
	}
	return []string{name}
}

// needsParents is false of an entry that never creates its path.
func needsParents(e *entry) bool {
	if want := fileOf(e); want != nil {
		return want.Type != rootfs.Absent && !want.IfExists
	}
	return len(e.touches) == 0 || e.needsFolder
}

// typeWritten returns the type of an entry's path. Kinds other than file write regular files.
func typeWritten(e *entry) rootfs.Type {
	if want := fileOf(e); want != nil {
		return want.Type
	}
	return rootfs.File
}

// targetOf returns where a declared symlink leads, as an absolute path.
func targetOf(link *entry) string {
	target := bytename.Unescape(fileOf(link).Target)
	if path.IsAbs(target) {
		return path.Clean(target)
	}
	return path.Join(path.Dir(link.ID.Name()), target)
}

// ancestors yields the folders above an absolute path, nearest first, without the root.
func ancestors(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir := path.Dir(name); len(dir) > 1 && yield(dir); {
			dir = path.Dir(dir)
		}
	}
}
