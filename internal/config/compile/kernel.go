package compile

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"nodectl/internal/config/spec"
	"nodectl/tasks"
	"nodectl/tasks/module"
	"nodectl/tasks/swap"
	"nodectl/tasks/sysctl"
)

// precedeUnits makes tasks finish before any unit starts.
func (c *compiler) precedeUnits(all []*entry) {
	if len(all) == 0 {
		return
	}
	units := c.startableUnits()
	for _, e := range all {
		e.Precedes = units
	}
}

// startableUnits returns the units that are declared, or that a task restarts or reloads.
func (c *compiler) startableUnits() []tasks.ID {
	var units []tasks.ID
	for _, service := range c.spec.Services {
		units = append(units, unitID(service.Name))
	}
	for _, e := range c.entries {
		for _, notice := range e.Notify {
			if notice.Target.Name() != "" && notice.Target == unitID(notice.Target.Name()) {
				units = append(units, notice.Target)
			}
		}
	}
	slices.Sort(units)
	return slices.Clip(slices.Compact(units))
}

func (c *compiler) modules() (modules []*entry) {
	if len(c.spec.KernelModules) == 0 {
		return nil
	}
	inputs, seen := c.filesUnder("/etc/modprobe.d/", "/lib/modules/", "/usr/lib/modules/"), map[string]bool{}
	for _, declared := range c.spec.KernelModules {
		name, err := module.ParseName(declared.Name)
		if err != nil {
			c.fail(declared.At.Errorf("cannot load the module %q: %w", declared.Name, err))
		}
		if err != nil || seen[name] {
			continue
		}
		seen[name] = true
		e := c.add(declared.At, tasks.NewID("module", declared.Name), &module.Loaded{})
		e.After = slices.Clone(inputs)
		c.addBootFile(e, "/etc/modules-load.d/nodectl-"+name+".conf", name)
		modules = append(modules, e)
	}
	return modules
}

func (c *compiler) sysctls(modules []tasks.ID) []*entry {
	var sweeping, others []*entry
	seen := map[sysctl.Key]spec.Sysctl{}
	for _, declared := range c.spec.Sysctls {
		key, err := sysctl.ParseKey(declared.Key)
		value := strings.Join(strings.Fields(declared.Value), " ")
		switch first, twice := seen[key]; {
		case err != nil:
			c.fail(declared.At.Errorf("cannot set the sysctl %q: %w", declared.Key, err))
			continue
		case twice:
			c.fail(declared.At.Errorf("the sysctl %s is also set at %s, as %s; remove one", declared.Key, first.At, first.Key))
			continue
		case strings.ContainsFunc(value, unicode.IsControl):
			c.fail(declared.At.Errorf("the value of the sysctl %s has a control character", declared.Key))
		}
		seen[key], value = declared, key.Spell(value)
		e := c.add(declared.At, tasks.NewID("sysctl", declared.Key), &sysctl.Desired{Value: value})
		e.After = slices.Clone(modules)
		// The last file by name wins at boot, and /etc/sysctl.conf is usually read as 99-sysctl.conf.
		prefix := "zz-nodectl-"
		if key.Sweeping() {
			prefix, sweeping = prefix+"0-", append(sweeping, e)
		} else {
			others = append(others, e)
		}
		c.addBootFile(e, "/etc/sysctl.d/"+prefix+url.PathEscape(key.String())+".conf", fmt.Sprintf("%s = %s", key, value))
	}
	for _, e := range others {
		if strings.HasPrefix(e.ID.Name(), "net") {
			e.After = append(e.After, idsOf(sweeping)...)
		}
	}
	return append(sweeping, others...)
}

func (c *compiler) swap() []*entry {
	if c.spec.Swap == nil {
		return nil
	}
	e := c.add(c.spec.Swap.At, "swap", &swap.Off{})
	// Swap from fstab, partition types and generators is all started by this target, so none of them need be edited.
	c.addFile(spec.File{Entry: spec.Entry{At: e.at}, Path: "/etc/systemd/system/swap.target", Type: "symlink", Target: "/dev/null"}).PartOf = e.ID
	return []*entry{e}
}

// addBootFile declares the one-line file that repeats a task's work at boot.
func (c *compiler) addBootFile(owner *entry, path, line string) {
	text := "# Managed by nodectl.\n" + line + "\n"
	c.addFile(spec.File{Entry: spec.Entry{At: owner.at}, Path: path, Content: &text}).PartOf = owner.ID
}

// filesUnder returns the declared files in some folders, for a task that reads them.
// One with an order of its own is left out, since waiting for it could close a cycle.
func (c *compiler) filesUnder(folders ...string) (ids []tasks.ID) {
	for i := range c.spec.Files {
		file := &c.spec.Files[i]
		if len(file.After) > 0 || !slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(file.Path+"/", folder) }) {
			continue
		}
		if id := tasks.NewID("file", file.Path); c.byID[id] != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func idsOf(entries []*entry) []tasks.ID {
	ids := make([]tasks.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	return ids
}
