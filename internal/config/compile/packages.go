package compile

import (
	"context"
	"errors"
	"slices"
	"strings"

	"nodectl/internal/remote/fetch"
	"nodectl/tasks"
	"nodectl/tasks/packages"
	"nodectl/tasks/service"
)

func (c *compiler) packages(ctx context.Context) {
	var units, running []string
	for _, s := range c.spec.Services {
		want := serviceOf(c.byID[unitID(s.Name)])
		if want.Mode != "" || want.Masked != nil && *want.Masked {
			units = append(units, s.Name)
		}
		if want.Mode == service.Running {
			running = append(running, s.Name)
		}
	}
	for i, declared := range c.spec.Packages {
		want := &packages.Desired{Absent: declared.State == "absent", Version: declared.Version, Hold: declared.Hold, Irreversible: declared.Irreversible}
		if i == 0 {
			want.Units = units
		}
		want.Restarts = slices.DeleteFunc(slices.Clone(declared.Restarts), func(unit string) bool { return !slices.Contains(running, unit) })
		if len(declared.Source) > 0 {
			var err error
			if want.Source, err = c.fetch.File(ctx, declared.AsSource()); err != nil && !errors.Is(err, fetch.ErrNoNetwork) {
				c.fail(declared.At.Of("source").Errorf("%s: %w", declared.Name, err))
			}
		}
		e := c.add(declared.At, tasks.NewID("package", declared.Name), want)
		e.link(declared.Entry, want.Absent)
		e.trigger(declared.Triggers)
		if len(c.spec.Services) > 0 {
			e.Notify = append(e.Notify, tasks.Notice{Target: service.Manager, Verb: tasks.Refresh})
		}
	}
}

// repositoryFolders hold what tells a package manager where packages are, and whose signatures to trust.
var repositoryFolders = []string{"/etc/apt", "/etc/dpkg", "/usr/share/keyrings", "/etc/yum.repos.d", "/etc/dnf", "/etc/pki/rpm-gpg"}

func (e *entry) configuresRepositories() bool {
	return !e.Implicit && slices.ContainsFunc(slices.Concat(e.writes, e.touches), func(name string) bool {
		return slices.ContainsFunc(repositoryFolders, func(folder string) bool { return within(name, folder) })
	})
}

// helperMounts are the types of filesystem whose mount needs a program that a package may bring.
var helperMounts = []string{"nfs", "cifs", "smb", "fuse", "ceph", "glusterfs", "efs", "lustre", "zfs"}

// linkPackages puts all packages in one place of the order: after the repositories,
// the local mounts and whatever any of them names in `after`, and before all else.
func (g *graph) linkPackages() {
	all := g.ofKind("package")
	if len(all) == 0 {
		return
	}
	var first, repositories []tasks.ID
	later := g.following(idsOf(all)...)
	for _, e := range g.entries {
		switch {
		case e.ID.Kind() == "package":
			first = append(first, slices.DeleteFunc(slices.Clone(e.After), func(id tasks.ID) bool { return id.Kind() == "package" && g.byID[id] != nil })...)
		case !later[e.ID] && e.configuresRepositories():
			repositories = append(repositories, e.ID)
		}
	}
	// What an `after` names may well be what serves the packages.
	repositories = append(repositories, first...)
	for _, m := range g.spec.Mounts {
		id := tasks.NewID("mount", m.Path)
		if !later[id] && !slices.ContainsFunc(helperMounts, func(prefix string) bool { return strings.HasPrefix(m.Type, prefix) }) {
			first = append(first, id)
		}
	}
	first = appendNew(appendNew(nil, first), repositories)
	for _, e := range all {
		e.After, e.Want.(*packages.Desired).Repositories = first, appendNew(nil, repositories)
	}
	earlier := g.preceding(idsOf(all)...)
	for _, e := range g.entries {
		// A file waits through its folder, which keeps a large spec small.
		hasFolder := fileOf(e) != nil && slices.ContainsFunc(e.After, func(id tasks.ID) bool { return id.Kind() == "file" && !earlier[id] })
		if earlier[e.ID] || hasFolder || !e.isOnNode() {
			continue
		}
		e.After = appendNew(e.After, idsOf(all))
		if want := serviceOf(e); want != nil && !want.Own {
			want.Awaits = appendNew(want.Awaits, idsOf(all))
		}
	}
}
