package compile

import (
	"context"
	"path"
	"slices"
	"strings"

	"nodectl/internal/node/systemd"
	"nodectl/tasks"
	"nodectl/tasks/mount"
)

func (c *compiler) mounts(context.Context) {
	for _, m := range c.spec.Mounts {
		unit := systemd.MountUnit(m.Path)
		if len(unit) > systemd.MaxName {
			c.fail(m.At.Errorf("the path is too long for the name of a mount unit, which has %d characters at most", systemd.MaxName))
			continue
		}
		if m.Path == "/sys/fs/bpf" && m.Type != "bpf" {
			c.fail(m.At.Errorf("only the type bpf can be mounted at /sys/fs/bpf"))
		}
		// Whatever picks the filesystem up in a run must also wait for it at boot.
		before := slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Before, m.Restarts, m.Reloads))))
		before = slices.DeleteFunc(before, systemd.IsTemplate)
		e := c.add(m.At, tasks.NewID("mount", m.Path), &mount.Desired{Type: m.Type, Source: m.Source, Options: m.Options, Before: before})
		e.link(m.Entry, false)
		e.trigger(m.Triggers)
		e.writes = []string{path.Join(systemd.ConfigDir, unit)}
		if path.IsAbs(m.Source) && !strings.HasPrefix(m.Source, "//") && !strings.HasPrefix(path.Clean(m.Source)+"/", m.Path+"/") {
			e.reads = []string{path.Clean(m.Source)}
		}
	}
}
