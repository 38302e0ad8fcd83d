package compile

import (
	"context"
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/fstab"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
	"nodectl/tasks/mount"
)

func (c *compiler) mounts(context.Context) {
	for _, m := range c.spec.Mounts {
		settings, err := fstab.Parse(m.Options)
		if err != nil {
			c.fail(m.At.Of("options").Errorf("options: %w", err))
		}
		units := []string{systemd.MountUnit(m.Path)}
		if settings.Automount {
			units = append(units, fstab.AutomountUnit(m.Path))
		}
		switch {
		case len(units[len(units)-1]) > systemd.MaxName:
			c.fail(m.At.Errorf("the path is too long for the name of a mount unit, which has %d characters at most", systemd.MaxName))
			continue
		case m.Path == "/sys/fs/bpf" && m.Type != "bpf":
			c.fail(m.At.Errorf("only the type bpf can be mounted at /sys/fs/bpf"))
		case m.Path == "/sys/fs/bpf" && settings.OnDemand():
			c.fail(m.At.Of("options").Errorf("systemd mounts /sys/fs/bpf at every boot; remove the options that say otherwise"))
		}
		e := c.addMount(m, settings)
		for _, unit := range units {
			e.writes = append(e.writes, path.Join(systemd.ConfigDir, unit))
		}
		c.addDeviceTimeout(e, m, settings.DeviceTimeout)
		for _, sentence := range settings.Ignored {
			c.host.Diagnostics.Warn(m.At.String() + ": " + sentence)
		}
	}
}

func (c *compiler) addMount(m spec.Mount, settings *fstab.Settings) *entry {
	// A unit that picks the filesystem up in a run must also wait for it at boot.
	before := slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Before, m.Restarts, m.Reloads))))
	want := &mount.Desired{Type: m.Type, Source: m.Source, Options: m.Options, Before: slices.DeleteFunc(before, systemd.IsTemplate)}
	e := c.add(m.At, tasks.NewID("mount", m.Path), want)
	e.link(m.Entry, false)
	e.trigger(m.Triggers)
	c.orderMountAmongUnits(e, settings)

	// A path at or below the mount point, as in an overlay on its own lower folder, is one that the mount covers.
	covered := func(name string) bool { return within(name, m.Path) }
	if path.IsAbs(m.Source) && !strings.HasPrefix(m.Source, "//") {
		e.reads = append(e.reads, path.Clean(m.Source))
	}
	for _, option := range m.Options {
		for _, name := range slices.DeleteFunc(fstab.Paths(option), covered) {
			e.reads = append(e.reads, name)
			if slices.ContainsFunc(c.spec.Mounts, func(other spec.Mount) bool { return within(name, other.Path) }) {
				want.Uses = append(want.Uses, name)
			}
			// An overlay does not notice all changes to a lower folder.
			if strings.HasPrefix(option, "lowerdir") {
				e.After = append(e.After, c.filesBelow(name, m.Path)...)
			}
		}
	}
	e.reads = slices.DeleteFunc(slices.Concat(e.reads, settings.RequiresMountsFor, settings.WantsMountsFor), covered)
	e.reads = append(e.reads, "/sbin/mount."+m.Type)
	return e
}

// filesBelow returns the declared files in a folder that a mount can wait for: those that are not below the mount itself.
func (c *compiler) filesBelow(folder, mountPoint string) []tasks.ID {
	return slices.DeleteFunc(c.filesUnder(folder+"/"), func(id tasks.ID) bool { return within(id.Name(), mountPoint) })
}

// orderMountAmongUnits gives a run the order that the options ask of a boot.
func (c *compiler) orderMountAmongUnits(e *entry, settings *fstab.Settings) {
	first := slices.Concat(settings.Requires, settings.Wants, settings.After)
	for _, service := range c.spec.Services {
		if slices.Contains(first, service.Name) {
			e.After = append(e.After, unitID(service.Name))
		}
	}
	for _, other := range c.spec.Mounts {
		id, unit := tasks.NewID("mount", other.Path), systemd.MountUnit(other.Path)
		// Options that cannot be read are reported with the other mount.
		others, _ := fstab.Parse(other.Options)
		if id != e.ID && (slices.Contains(first, unit) || slices.Contains(others.Before, systemd.MountUnit(e.ID.Name()))) {
			e.After = append(e.After, id)
		}
	}
	for _, unit := range slices.Concat(settings.Before, settings.StartedBy()) {
		if !slices.Contains(first, unit) {
			e.Precedes = append(e.Precedes, unitID(unit))
		}
	}
}

// addDeviceTimeout declares a drop-in for the device's unit, which is what waits for the device.
func (c *compiler) addDeviceTimeout(e *entry, m spec.Mount, timeout string) {
	if timeout == "" {
		return
	}
	device := fstab.DeviceUnit(m.Source)
	if device == "" {
		c.host.Diagnostics.Warn(m.At.String() + ": the option x-systemd.device-timeout has no effect: the source is not a device")
		return
	}
	text := "# Managed by nodectl.\n[Unit]\nJobRunningTimeoutSec=" + timeout + "\n"
	name := path.Join(systemd.ConfigDir, device+".d", "nodectl-"+systemd.MountUnit(m.Path)+".conf")
	dropIn := c.addFile(spec.File{Entry: spec.Entry{At: m.At}, Path: name, Content: &text})
	dropIn.PartOf, dropIn.Keep = e.ID, e.Keep
	e.After = append(e.After, dropIn.ID)
}

// markNeededMounts finds the on-demand mounts that a run must mount, because it puts
// something on them or reads something from them. It needs the links that follow from paths.
func (c *compiler) markNeededMounts() {
	onDemand := map[tasks.ID]*mount.Desired{}
	for _, e := range c.entries {
		if want, isMount := e.Want.(*mount.Desired); isMount {
			if settings, _ := fstab.Parse(want.Options); settings.OnDemand() {
				onDemand[e.ID] = want
			}
		}
	}
	for id, want := range onDemand {
		onIt := func(name string) bool { return within(name, id.Name()) }
		want.Needed = slices.ContainsFunc(c.entries, func(e *entry) bool {
			waits := slices.Contains(e.After, id) || slices.Contains(e.PayAfter, id)
			// When an on-demand mount starts, systemd starts those that it needs.
			return waits && onDemand[e.ID] == nil && slices.ContainsFunc(slices.Concat(e.writes, e.reads, e.paysWith), onIt)
		})
	}
}
