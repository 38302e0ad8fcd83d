package compile

import (
	"path"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
	"nodectl/tasks/service"
)

// linkGeneratedUnits has each declared unit that a generator makes wait for
// the files that it is made from, and for the daemon-reload that makes it.
func (c *compiler) linkGeneratedUnits(unitFiles unitFiles) {
	quadlets := c.quadletFiles()
	var unexplained []*entry
	for _, s := range c.spec.Services {
		if slices.ContainsFunc(unitFiles.of(s.Name), func(f unitFile) bool { return !f.dropIn }) {
			continue
		}
		unit := c.byID[unitID(s.Name)]
		sources := slices.Concat(quadlets[s.Name], quadlets[systemd.TemplateOf(s.Name)])
		table := c.byID[tasks.NewID("file", systemd.TableOf(s.Name))]
		switch {
		case len(sources) > 0:
			serviceOf(unit).Generated = true
			for _, source := range sources {
				unit.awaitSource(source)
				if !source.notifies(unit.ID) && !source.notifies(tasks.Machine) {
					source.Notify = append(source.Notify, tasks.Notice{Target: unit.ID, Verb: tasks.Restart})
				}
			}
		case table != nil && !slices.Contains(table.After, unit.ID):
			// A table describes many units, so a change to it restarts only those that it names in `restarts`.
			unit.awaitSource(table)
		case len(serviceOf(unit).Awaits) == 0:
			unexplained = append(unexplained, unit)
		}
	}
	c.linkToOtherGenerators(unexplained)
}

// quadletFiles returns the spec's Quadlets and their drop-ins, by the unit that podman makes from them.
func (c *compiler) quadletFiles() map[string][]*entry {
	entries, settings := map[string][]*entry{}, map[string]systemd.Settings{}
	var names []string
	for i := range c.spec.Files {
		f := &c.spec.Files[i]
		if !systemd.IsQuadletPath(f.Path) {
			continue
		}
		e := c.byID[tasks.NewID("file", f.Path)]
		if e == nil || typeWritten(e) == rootfs.Absent {
			continue
		}
		name := systemd.QuadletOf(f.Path)
		if entries[name] == nil {
			names = append(names, name)
		}
		entries[name] = append(entries[name], e)
		if f.Content != nil {
			settings[name] = append(settings[name], systemd.Parse(*f.Content)...)
		}
	}
	byUnit := map[string][]*entry{}
	for _, name := range names {
		if unit := systemd.QuadletUnit(name, settings[name]); unit != "" {
			byUnit[unit] = append(byUnit[unit], entries[name]...)
		}
	}
	return byUnit
}

// linkToOtherGenerators allows for generators that nodectl does not know. If the node has one, a unit with
// no file of its own may come from the files that restart or reload it. If it has none, a missing
// unit is still refused before the run.
func (c *compiler) linkToOtherGenerators(units []*entry) {
	if len(units) == 0 {
		return
	}
	sources := map[tasks.ID][]*entry{}
	var generators []*entry
	for _, e := range c.entries {
		if fileOf(e) == nil {
			continue
		}
		for _, notice := range e.Notify {
			sources[notice.Target] = append(sources[notice.Target], e)
		}
		if slices.Contains(systemd.GeneratorPath(), path.Dir(e.ID.Name())) {
			generators = append(generators, e)
		}
	}
	units = slices.DeleteFunc(units, func(unit *entry) bool { return len(sources[unit.ID])+len(generators) == 0 })
	if len(units) == 0 {
		return
	}
	// Errors are left to the units' own tasks, which read the same folders.
	catalog, err := systemd.New(c.host, c.fs).Catalog()
	if err != nil {
		return
	}
	if installed, _ := catalog.HasOtherGenerators(); !installed && len(generators) == 0 {
		return
	}
	for _, unit := range units {
		if file, err := catalog.FileOf(unit.ID.Name()); err == nil && (file == "" || systemd.IsGenerated(file)) {
			for _, source := range slices.Concat(sources[unit.ID], generators) {
				unit.awaitSource(source)
			}
		}
	}
}

// awaitSource has a unit looked at again once a file is written and the generators have run.
func (e *entry) awaitSource(source *entry) {
	if want := serviceOf(e); !slices.Contains(want.Awaits, source.ID) {
		e.After, want.Awaits = append(e.After, source.ID), append(want.Awaits, source.ID)
	}
	if !source.notifies(service.Manager) {
		source.Notify = append(source.Notify, tasks.Notice{Target: service.Manager, Verb: tasks.Refresh})
	}
}

func (e *entry) notifies(target tasks.ID) bool {
	return slices.ContainsFunc(e.Notify, func(n tasks.Notice) bool { return n.Target == target })
}

func serviceOf(e *entry) *service.Desired {
	want, _ := e.Want.(*service.Desired)
	return want
}
