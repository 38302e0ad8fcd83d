package compile

import (
	"cmp"
	"path"
	"slices"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/bytename"
	"nodectl/tasks"
	"nodectl/tasks/account"
	"nodectl/tasks/file"
	"nodectl/tasks/pathset"
)

func (c *compiler) addGlob(f *spec.File) {
	e := c.add(f.At, tasks.NewID("glob", f.Path), &pathset.Glob{Type: typeOf(f.Type), Mode: (*uint32)(f.Mode), Owner: f.Owner, Group: f.Group})
	e.link(f.Entry, false)
	e.trigger(f.Triggers)
	e.owners, e.reads = []string{f.Owner, f.Group}, []string{f.Path}
}

// addPurge declares the task that empties a folder of what others put there. It must follow the trees.
func (c *compiler) addPurge(f *spec.File) {
	folder := c.byID[file.ID(f.Path)]
	if c.byID[tasks.NewID("purge", f.Path)] != nil {
		return
	}
	e := c.add(f.At, tasks.NewID("purge", f.Path), &pathset.Purge{})
	// Like a file that is declared absent, what was purged does not come back on release.
	e.link(f.Entry, true)
	e.trigger(f.Triggers)
	e.PartOf = folder.ID
	if len(f.OnChange) > 0 {
		e.Notify = append(e.Notify, tasks.Notice{Target: c.wholeTree(&tree{declared: f, root: folder}).ID, Verb: tasks.Run})
	}
}

func (g *graph) linkPathSets() {
	for _, e := range g.ofKind("glob") {
		g.linkGlob(e, e.Want.(*pathset.Glob))
	}
	for _, e := range g.ofKind("purge") {
		g.linkPurge(e, e.Want.(*pathset.Purge))
	}
}

// linkGlob puts a pattern after the tasks that write what it matches.
func (g *graph) linkGlob(glob *entry, want *pathset.Glob) {
	fits := func(name string) bool {
		matched, _ := path.Match(glob.ID.Name(), name)
		return matched
	}
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	var writers []*entry
	for _, e := range g.entries {
		if !slices.ContainsFunc(slices.Concat(e.writes, e.touches), fits) {
			continue
		}
		writers = append(writers, e)
		if other := fileOf(e); other != nil && other.Type == want.Type &&
			(other.Mode != nil && *other.Mode != *cmp.Or(want.Mode, other.Mode) || differ(other.Owner, want.Owner) || differ(other.Group, want.Group)) {
			g.fail(glob.at.Errorf("this pattern matches %s, which has another mode or owner at %s; make them agree", e.ID.Name(), e.at))
		}
	}
	g.putAfter(glob, writers)
}

// linkPurge tells a purge what is declared in its folder, and puts it after that.
func (g *graph) linkPurge(purge *entry, want *pathset.Purge) {
	folder := purge.ID.Name()
	for _, reserved := range []string{systemd.ConfigDir, "/etc/systemd/system-preset", "/etc/passwd", g.stateDir()} {
		if reserved != "" && (within(reserved, folder) || within(folder, systemd.ConfigDir) && path.Ext(folder) != ".d") {
			g.fail(purge.at.Of("purge").Errorf("purge: %s holds %s, which no entry of files declares; purge a folder further down", folder, reserved))
			break
		}
	}
	var inside []*entry
	for _, e := range g.entries {
		names := slices.Concat(e.writes, e.touches)
		if e.ID.Kind() == "mount" {
			names = append(names, e.ID.Name())
		}
		if user, isUser := e.Want.(*account.User); isUser && len(user.Keys) > 0 {
			names = append(names, path.Join(homeOf(&spec.User{Name: e.ID.Name(), Home: user.Home}), ".ssh/authorized_keys"))
		}
		for _, name := range names {
			if !within(name, folder) {
				continue
			}
			inside = append(inside, e)
			// A folder that is declared by name is left to its own entry.
			if other := fileOf(e); other != nil && other.Parent && other.Type == rootfs.Directory {
				want.Entered = append(want.Entered, bytename.Escape(name))
			} else {
				want.Declared = append(want.Declared, bytename.Escape(name))
			}
			for dir := range ancestors(name) {
				if within(dir, folder) && g.byID[file.ID(dir)] == nil {
					want.Entered = append(want.Entered, bytename.Escape(dir))
				}
			}
		}
	}
	for _, list := range []*[]string{&want.Declared, &want.Entered} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	g.putAfter(purge, inside)
}
