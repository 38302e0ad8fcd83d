package systemd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
)

// Enablement is the links of a unit, and of the units that its Also names.
type Enablement struct {
	// Wanted are the links that [Install] asks for, and Present those that are there.
	Wanted, Present         Links
	AlsoWanted, AlsoPresent Links
	// Instances are the links of a template's instances. Disabling the template removes them too.
	Instances Links
	// Problem says why systemctl would refuse to enable the unit.
	Problem error
}

// Enabled reports whether any link under ConfigDir enables the unit.
func (e Enablement) Enabled() bool { return len(e.Present) > len(e.Present.Masks()) }

// linkIndex holds the links in ConfigDir and in its dependency folders.
type linkIndex struct {
	byPath map[string]Link
	// byName and byTarget go by the last element of a link's path and of its target.
	byName, byTarget map[string][]Link
}

func (c *Catalog) indexLinks() error {
	c.links = linkIndex{byPath: map[string]Link{}, byName: map[string][]Link{}, byTarget: map[string][]Link{}}
	files, err := c.dependencyLinks(ConfigDir)
	if err != nil {
		return err
	}
	for name, kind := range c.names[ConfigDir] {
		if kind == fs.ModeSymlink && ValidName(name) {
			files = append(files, ConfigDir+"/"+name)
		}
	}
	for _, file := range files {
		target, err := c.readlink(file)
		if err != nil {
			return err
		}
		link, name, targetName := Link{Path: file, Target: target}, path.Base(file), path.Base(target)
		c.links.byPath[file] = link
		c.links.byName[name] = append(c.links.byName[name], link)
		c.links.byTarget[targetName] = append(c.links.byTarget[targetName], link)
	}
	return nil
}

// dependencyLinks returns the paths of the links in the dependency folders of one unit folder.
func (c *Catalog) dependencyLinks(dir string) ([]string, error) {
	var files []string
	for folder := range c.names[dir] {
		if !isDependencyFolder(folder) {
			continue
		}
		units, err := c.list(dir + "/" + folder)
		if err != nil {
			return nil, err
		}
		for unit, kind := range units {
			if kind == fs.ModeSymlink {
				files = append(files, dir+"/"+folder+"/"+unit)
			}
		}
	}
	return files, nil
}

// WantedElsewhere returns a link outside ConfigDir that pulls a unit in, or nothing.
// Such a link comes from a package, a generator or `systemctl enable --runtime`, and disabling leaves it.
func (c *Catalog) WantedElsewhere(u Unit) (string, error) {
	if c.elsewhere == nil {
		c.elsewhere = map[string]string{}
		for _, dir := range slices.DeleteFunc(slices.Clone(c.dirs), func(dir string) bool { return dir == ConfigDir }) {
			files, err := c.dependencyLinks(dir)
			if err != nil {
				return "", err
			}
			slices.Sort(files)
			for _, file := range files {
				c.elsewhere[path.Base(file)] = file
			}
		}
	}
	return c.elsewhere[u.Name], nil
}

// present returns the links under ConfigDir that belong to a unit, whoever made them.
func (c *Catalog) present(u Unit, wanted Links) Links {
	var links Links
	names := []string{u.Name, u.enabledAs()}
	for _, link := range slices.Concat(c.links.byTarget[u.Name], c.links.byTarget[TemplateOf(u.Name)]) {
		name := path.Base(link.Path)
		leadsHere := instantiate(path.Base(link.Target), split(name).instance) == u.Name
		if leadsHere && name != u.Name {
			links, names = links.With(link), append(names, name)
		}
	}
	for _, name := range names {
		for _, link := range c.links.byName[name] {
			if link.isDependency() {
				links = links.With(link)
			}
		}
	}
	for _, want := range wanted {
		if link, there := c.links.byPath[want.Path]; there && (link.isDependency() || path.Base(link.Target) == path.Base(want.Target)) {
			links = links.With(link)
		}
	}
	return links
}

// instances returns the links of a template's instances.
func (c *Catalog) instances(template string, except []string) Links {
	var links Links
	for _, file := range slices.Sorted(maps.Keys(c.links.byPath)) {
		link, name := c.links.byPath[file], path.Base(file)
		// At the top of ConfigDir, a link with an instance's own name masks or links it, and does not enable it.
		ofInstance := TemplateOf(name) == template && link.isDependency()
		aliasOfInstance := TemplateOf(name) != "" && TemplateOf(name) != template && path.Base(link.Target) == template
		if (ofInstance || aliasOfInstance) && !slices.Contains(except, instantiate(template, split(name).instance)) {
			links = append(links, link)
		}
	}
	return links
}

// wanted is Unit.Wanted, and the link that systemctl also makes for a unit whose file is elsewhere:
// an instance gets one of its own, and a unit that is linked under /run one that outlasts the next boot.
func (c *Catalog) wanted(u Unit) (Links, error) {
	links, problem := u.Wanted()
	if u.LinkedAt != "" && (TemplateOf(u.Name) != "" || c.names[RuntimeDir][u.Name] == fs.ModeSymlink) {
		links = links.With(Link{Path: path.Join(ConfigDir, u.Name), Target: u.File})
	}
	return links, problem
}

// Enablement works out what enabling and disabling a unit come to. It leaves
// the units in except alone, even if Also names them or they are its instances.
func (c *Catalog) Enablement(u Unit, drafts []Draft, except ...string) (e Enablement, err error) {
	e.Wanted, e.Problem = c.wanted(u)
	e.Present = c.present(u, e.Wanted)
	if IsTemplate(u.Name) {
		e.Instances = c.instances(u.Name, except)
	}
	seen := map[string]bool{u.Name: true}
	for queue := u.installNames("Also"); len(queue) > 0; queue = queue[1:] {
		if !ValidName(queue[0]) {
			continue
		}
		also, err := c.Unit(queue[0], drafts)
		if err != nil {
			return e, err
		}
		if seen[also.Name] || also.File == "" || also.Mask != "" || also.Generated() || slices.Contains(except, also.Name) {
			continue
		}
		wanted, problem := c.wanted(also)
		if problem != nil {
			e.Problem = errors.Join(e.Problem, fmt.Errorf("it also enables %s, and %w", also.Name, problem))
		}
		e.AlsoWanted, e.AlsoPresent = e.AlsoWanted.With(wanted...), e.AlsoPresent.With(c.present(also, wanted)...)
		seen[also.Name], queue = true, append(queue, also.installNames("Also")...)
	}
	if len(e.Wanted) == 0 {
		// A unit with nothing but Also is enabled if those units are.
		e.Wanted, e.Present = e.AlsoWanted, e.Present.With(e.AlsoPresent...)
		e.AlsoWanted, e.AlsoPresent = nil, nil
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
	case e.Problem != nil:
		return fmt.Errorf("cannot enable %s: %w", unit, e.Problem)
	}
	if err := m.Relink(ctx, nil, e.Wanted.With(e.AlsoWanted...)); err != nil || !m.host.Offline {
		return err
	}
	return m.SetPresets(ctx, Presets{u.Name: PresetEnable})
}

// Disable removes the links that enable a unit, even if its file is gone. It neither reloads nor stops.
func (m *Manager) Disable(ctx context.Context, unit string) error {
	u, e, err := m.Describe(unit)
	if err != nil {
		return err
	}
	if err := m.Relink(ctx, e.Present.With(e.AlsoPresent...), nil); err != nil {
		return err
	}
	return m.SetPresets(ctx, Presets{u.Name: NoPreset})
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
