package systemd

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

const devNull = "/dev/null"

// Link is a symlink that enables, aliases or masks a unit.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// Links are sorted by path.
type Links []Link

// Has reports whether there is a link at a path.
func (links Links) Has(path string) bool {
	return slices.ContainsFunc(links, func(l Link) bool { return l.Path == path })
}

// With adds the links at whose paths there are none yet.
func (links Links) With(more ...Link) Links {
	links = slices.Clone(links)
	for _, link := range more {
		if !links.Has(link.Path) {
			links = append(links, link)
		}
	}
	slices.SortFunc(links, func(a, b Link) int { return strings.Compare(a.Path, b.Path) })
	return links
}

// Without drops the links at the paths of others.
func (links Links) Without(others Links) Links {
	return slices.DeleteFunc(slices.Clone(links), func(l Link) bool { return others.Has(l.Path) })
}

// MaskLink returns the link at path that masks a unit.
func MaskLink(path string) Link { return Link{Path: path, Target: devNull} }

// enabledAs returns the name under which a unit is enabled: a template stands for its default instance.
func (u Unit) enabledAs() string {
	return instantiate(u.Name, expand(u.Install.Value("Install", "DefaultInstance"), u.Name))
}

// Wanted returns the links that a unit's [Install] section asks for, but for Also.
func (u Unit) Wanted() Links {
	var links Links
	name := u.enabledAs()
	for key, folder := range map[string]string{"WantedBy": ".wants", "RequiredBy": ".requires", "UpheldBy": ".upholds"} {
		for _, by := range u.Install.Units(name, "Install", key) {
			// Only a template or an instance can hand a template its instance.
			if ValidName(by) && (!IsTemplate(name) || split(by).templated) {
				links = links.With(Link{Path: path.Join(ConfigDir, by+folder, name), Target: u.File})
			}
		}
	}
	for _, alias := range u.Install.Units(name, "Install", "Alias") {
		if alias = instantiate(alias, split(u.Name).instance); ValidName(alias) && alias != u.Name && path.Ext(alias) == path.Ext(name) {
			links = links.With(Link{Path: path.Join(ConfigDir, alias), Target: u.File})
		}
	}
	return links
}

func (c *Catalog) findLinks() error {
	for name, kind := range c.names[ConfigDir] {
		file := ConfigDir + "/" + name
		if suffix := path.Ext(name); suffix == ".wants" || suffix == ".requires" || suffix == ".upholds" {
			units, err := c.list(file)
			if err != nil {
				return err
			}
			for unit, kind := range units {
				if kind == fs.ModeSymlink {
					c.wants[unit] = append(c.wants[unit], file+"/"+unit)
				}
			}
		} else if kind == fs.ModeSymlink {
			target, err := c.readlink(file)
			if err != nil {
				return err
			}
			c.aliases = append(c.aliases, Link{Path: file, Target: target})
		}
	}
	return nil
}

// present returns the links under ConfigDir that enable a unit, whoever made them.
func (c *Catalog) present(u Unit) (Links, error) {
	var links Links
	names := []string{u.Name, u.enabledAs()}
	for _, link := range c.aliases {
		name := path.Base(link.Path)
		if target := instantiate(path.Base(link.Target), split(name).instance); target == u.Name && name != u.Name {
			links, names = links.With(link), append(names, name)
		}
	}
	for _, name := range names {
		for _, file := range c.wants[name] {
			target, err := c.readlink(file)
			if err != nil {
				return nil, err
			}
			links = links.With(Link{Path: file, Target: target})
		}
	}
	return links, nil
}

// Enablement is the links of a unit, and of those that its Also names.
type Enablement struct {
	// Wanted are those that [Install] asks for, and Present those that are there.
	Wanted, Present         Links
	AlsoWanted, AlsoPresent Links
}

// Enabled reports whether anything enables the unit.
func (e Enablement) Enabled() bool { return len(e.Present) > 0 }

// Enablement works out what enabling and disabling a unit come to.
func (c *Catalog) Enablement(u Unit, drafts []Draft) (e Enablement, err error) {
	if e.Present, err = c.present(u); err != nil {
		return e, err
	}
	e.Wanted = u.Wanted()
	seen, queue := map[string]bool{u.Name: true}, u.Install.Units(u.enabledAs(), "Install", "Also")
	for ; len(queue) > 0; queue = queue[1:] {
		also, err := c.Unit(queue[0], drafts)
		if err != nil {
			return e, err
		}
		if seen[also.Name] || also.File == "" || also.Mask != "" {
			continue
		}
		present, err := c.present(also)
		if err != nil {
			return e, err
		}
		e.AlsoWanted, e.AlsoPresent = e.AlsoWanted.With(also.Wanted()...), e.AlsoPresent.With(present...)
		seen[also.Name], queue = true, append(queue, also.Install.Units(also.enabledAs(), "Install", "Also")...)
	}
	if len(e.Wanted) == 0 {
		// A unit with nothing but Also is as enabled as those are.
		return Enablement{Wanted: e.AlsoWanted, Present: e.Present.With(e.AlsoPresent...)}, nil
	}
	return e, nil
}

// Enable makes the links that a unit's [Install] section asks for. It neither reloads nor starts.
func (m *Manager) Enable(ctx context.Context, unit string) error {
	u, e, err := m.Describe(unit)
	switch {
	case err != nil:
		return err
	case u.Mask != "":
		return fmt.Errorf("cannot enable %s: it is masked by %s", unit, u.Mask)
	case u.File == "":
		return fmt.Errorf("cannot enable %s: there is no such unit", unit)
	}
	return m.Relink(ctx, nil, e.Wanted.With(e.AlsoWanted...))
}

// Disable removes the links that enable a unit, even if its file is gone. It neither reloads nor stops.
func (m *Manager) Disable(ctx context.Context, unit string) error {
	_, e, err := m.Describe(unit)
	if err != nil {
		return err
	}
	return m.Relink(ctx, e.Present.With(e.AlsoPresent...), nil)
}

// Describe returns what the files say of one unit. Status says whether it is running.
func (m *Manager) Describe(unit string) (Unit, Enablement, error) {
	c, err := m.Catalog()
	if err != nil {
		return Unit{}, Enablement{}, err
	}
	u, err := c.Unit(unit, nil)
	if err != nil {
		return u, Enablement{}, err
	}
	e, err := c.Enablement(u, nil)
	return u, e, err
}
