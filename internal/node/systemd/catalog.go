package systemd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
)

// SearchPath lists the folders that systemd looks for units in, the first winning.
func SearchPath() []string {
	return []string{
		"/etc/systemd/system.control", "/run/systemd/system.control", "/run/systemd/transient", "/run/systemd/generator.early",
		ConfigDir, "/etc/systemd/system.attached", RuntimeDir, "/run/systemd/system.attached", "/run/systemd/generator",
		"/usr/local/lib/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system", "/run/systemd/generator.late",
	}
}

// Overrides reports whether systemd prefers one unit file to another, going by their folders.
func Overrides(file, other string) bool {
	dirs := SearchPath()
	rank := slices.Index(dirs, path.Dir(file))
	return rank >= 0 && rank < slices.Index(dirs, path.Dir(other))
}

// IsGenerated reports whether a unit file or drop-in was written by a generator, or by systemd for a transient unit.
func IsGenerated(file string) bool {
	return strings.HasPrefix(file, "/run/systemd/generator") || strings.HasPrefix(file, "/run/systemd/transient/")
}

// Catalog is one reading of the unit folders, which answers any number of questions. It is not safe for concurrent use.
type Catalog struct {
	fs    *rootfs.FS
	dirs  []string
	names map[string]map[string]fs.FileMode
	// places are where the folders that were listed are on this machine.
	places map[string]string
	links  linkIndex
	// elsewhere has a dependency link outside ConfigDir for each unit with one. It is nil until it is needed.
	elsewhere map[string]string
	machine   specifiers
}

// Draft is a unit file or drop-in that is about to be written.
type Draft struct {
	Path    string   `json:"path"`
	Install Settings `json:"install,omitempty"`
}

// Unit is what the files say of a unit.
type Unit struct {
	// Name is the unit's own, where it was asked for by an alias.
	Name string
	// File is its unit file, even if a mask hides it. It is empty if there is none.
	File string
	// LinkedAt is the link to File, if File is outside the unit folders.
	LinkedAt string
	// BrokenLink is a link with its name that leads to no file, if there is one.
	BrokenLink string
	// DropIns are the paths of its own drop-ins and its template's, in the order they apply.
	DropIns []string
	// Mask is the file that masks it, if any.
	Mask string
	// MoreMasks would still mask it if Mask were removed.
	MoreMasks []string
	Install   Settings

	machine specifiers
}

// Generated reports whether the unit is generated or transient. Such a unit cannot be enabled.
func (u Unit) Generated() bool { return IsGenerated(u.File) }

func (u *Unit) addMask(file string) {
	if u.Mask == "" {
		u.Mask = file
	} else if !isSameFile(file, u.Mask) {
		u.MoreMasks = append(u.MoreMasks, file)
	}
}

// isSameFile allows for /lib being a link to /usr/lib.
func isSameFile(a, b string) bool {
	return strings.TrimPrefix(a, "/usr") == strings.TrimPrefix(b, "/usr")
}

// Catalog reads the unit folders.
func (m *Manager) Catalog() (*Catalog, error) {
	c := &Catalog{fs: m.fs, places: map[string]string{}, dirs: SearchPath(), names: map[string]map[string]fs.FileMode{}, machine: m.machine()}
	for _, dir := range c.dirs {
		names, err := c.list(dir)
		if err != nil {
			return nil, err
		}
		c.names[dir] = names
	}
	return c, c.indexLinks()
}

// Unit looks a unit up as it would be with the drafts written.
func (c *Catalog) Unit(name string, drafts []Draft) (Unit, error) {
	u := Unit{Name: name, machine: c.machine}
	if err := c.resolve(&u, drafts); err != nil {
		return u, fmt.Errorf("cannot look up %s: %w", name, err)
	}
	if err := c.findDropIns(&u, drafts); err != nil {
		return u, err
	}
	for _, file := range slices.Concat([]string{u.File}, u.DropIns) {
		if draft := draftAt(drafts, file); draft != nil {
			u.Install = append(u.Install, draft.Install...)
		} else if file != "" {
			text, err := c.read(file)
			if err != nil {
				return u, err
			}
			if len(text) == 0 && file == u.File && u.Mask == "" && c.exists(file) {
				u.Mask = file
			}
			u.Install = append(u.Install, Parse(string(text)).Section("Install")...)
		}
	}
	return u, nil
}

// FileOf returns a unit's file as things are, without reading it.
func (c *Catalog) FileOf(name string) (string, error) {
	u := Unit{Name: name}
	err := c.resolve(&u, nil)
	return u.File, err
}

func draftAt(drafts []Draft, file string) *Draft {
	if i := slices.IndexFunc(drafts, func(d Draft) bool { return d.Path == file }); i >= 0 {
		return &drafts[i]
	}
	return nil
}

// resolve follows aliases to a unit's file, or to its template's.
func (c *Catalog) resolve(u *Unit, drafts []Draft) error {
	const maxAliases = 8
	for range maxAliases {
		alias, err := c.find(u, u.Name, drafts)
		if template := TemplateOf(u.Name); err == nil && alias == "" && u.File == "" && template != "" {
			alias, err = c.find(u, template, drafts)
		}
		if err != nil || alias == "" {
			return err
		}
		u.Name = instantiate(alias, split(u.Name).instance)
	}
	return errors.New("its aliases form a loop")
}

// find notes the first unit file with a name, and the masks that hide it. If the name is an alias, it returns the real one.
func (c *Catalog) find(u *Unit, name string, drafts []Draft) (alias string, err error) {
	for _, dir := range c.dirs {
		file, target := dir+"/"+name, ""
		kind, there := c.names[dir][name]
		if kind == fs.ModeSymlink {
			if target, err = c.readlink(file); err != nil {
				return "", err
			}
			if !path.IsAbs(target) {
				target = path.Join(dir, target)
			}
		}
		if target == devNull {
			u.addMask(file)
			there = false
		}
		switch base := path.Base(target); {
		case draftAt(drafts, file) != nil || there && kind.IsRegular():
			u.File = file
			return "", nil
		case !there || target == "":
		case !slices.Contains(c.dirs, path.Dir(target)):
			// A linked unit keeps its file elsewhere.
			if c.exists(target) {
				u.File, u.LinkedAt = target, file
				return "", nil
			}
			u.BrokenLink = cmp.Or(u.BrokenLink, file)
		case base != name && base != TemplateOf(name):
			return base, nil
		}
	}
	return "", nil
}

func (c *Catalog) findDropIns(u *Unit, drafts []Draft) error {
	byName := map[string]string{}
	note := func(file string) {
		if name := path.Base(file); byName[name] == "" && strings.HasSuffix(name, ".conf") {
			byName[name] = file
		}
	}
	for _, dir := range c.dirs {
		for _, name := range []string{u.Name, TemplateOf(u.Name)} {
			folder := dir + "/" + name + ".d"
			for _, draft := range drafts {
				if path.Dir(draft.Path) == folder {
					note(draft.Path)
				}
			}
			if _, there := c.names[dir][name+".d"]; !there || name == "" {
				continue
			}
			names, err := c.list(folder)
			if err != nil {
				return err
			}
			for file := range names {
				note(folder + "/" + file)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		u.DropIns = append(u.DropIns, byName[name])
	}
	return nil
}
