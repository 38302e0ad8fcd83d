package compile

import (
	"context"
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/tasks"
	"nodectl/tasks/file"
)

// tree is a folder that is filled from another, or from an archive.
type tree struct {
	declared *spec.File
	root     *entry
}

// addTree declares a task for each member, and one that stands for them all.
// That cannot be the root's, which has to be done before its members begin.
func (c *compiler) addTree(ctx context.Context, t *tree) {
	f, root := t.declared, fileOf(t.root)
	if c.byID[t.root.ID] != t.root {
		return
	}
	members, err := c.listTree(ctx, f)
	c.failSource(f, err)
	c.settleGuard(ctx, f, root)

	whole := c.add(f.At, file.TreeID(f.Path), &file.Desired{OnChange: root.OnChange, Secrecy: root.Secrecy})
	whole.PartOf, whole.Keep, whole.After = t.root.ID, t.root.Keep, []tasks.ID{t.root.ID}
	for _, notice := range t.root.Notify {
		whole.Precedes = append(whole.Precedes, notice.Target)
	}
	whole.Precedes = append(whole.Precedes, t.root.Precedes...)
	if len(root.OnChange) > 0 {
		t.root.Notify = append(t.root.Notify, tasks.Notice{Target: whole.ID, Verb: tasks.Run})
	}
	whole.paysWith, t.root.paysWith, root.OnChange = t.root.paysWith, nil, nil

	for _, member := range members {
		name := path.Join(f.Path, member.Path)
		e := c.byID[file.ID(name)]
		if e == nil || member.Type != fetch.Directory || fileOf(e).Type != rootfs.Directory {
			e = c.add(f.At, file.ID(name), memberOf(root, member))
			e.writes, e.Keep, e.Notify = []string{name}, t.root.Keep, slices.Clip(t.root.Notify)
		}
		whole.After = append(whole.After, e.ID)
	}
}

func (c *compiler) listTree(ctx context.Context, f *spec.File) (members []fetch.Entry, err error) {
	if f.Extract {
		return c.fetch.Extract(ctx, c.sourceOf(f), f.StripComponents)
	}
	for _, folder := range f.Source {
		if members, err = c.fetch.Folder(ctx, folder); err == nil {
			break
		}
	}
	return members, err
}

// settleGuard decides an ifMissing or creates that the tree itself fulfils. Left to
// each member, it would stop the tree halfway, as soon as that path had been made.
func (c *compiler) settleGuard(ctx context.Context, f *spec.File, root *file.Desired) {
	if root.Unless == "" || !within(root.Unless, f.Path) {
		return
	}
	c.host.Diagnostics.MarkVolatile()
	guard := c.fs.ObserveAll(ctx, []rootfs.Query{{Path: root.Unless, Shallow: true}})[0]
	if guard.Err == nil && !guard.Exists() {
		root.Unless = ""
	}
}

func memberOf(root *file.Desired, member fetch.Entry) *file.Desired {
	want := &file.Desired{
		Type: rootfs.Type(member.Type), Digest: member.Digest, Target: member.Target, Parent: member.Type == fetch.Directory,
		Owner: root.Owner, Group: root.Group, Secrecy: root.Secrecy, Unless: root.Unless, Replace: root.Replace, Keep: root.Keep,
	}
	if member.Type != fetch.Symlink {
		want.Mode = new(member.Mode)
	}
	if member.Type == fetch.Regular && root.Secrecy == tasks.Secret {
		// A checkout leaves its files readable by all.
		*want.Mode &^= 0o077
	}
	return want
}

// awaitTrees makes what comes after a tree wait for all of it.
func (c *compiler) awaitTrees() {
	for _, e := range c.entries {
		if e.ID == file.TreeID(e.PartOf.Name()) {
			continue
		}
		for i, id := range e.After {
			if whole := c.treeOf(id); whole != nil {
				e.After[i] = whole.ID
			}
		}
	}
}

// treeOf returns the tree whose root is id. Where archives go unread, any path in one may be a member.
func (c *compiler) treeOf(id tasks.ID) *entry {
	if id != file.ID(id.Name()) || !path.IsAbs(id.Name()) {
		return nil
	}
	whole := c.byID[file.TreeID(id.Name())]
	if !c.host.NoNetwork || c.byID[id] != nil {
		return whole
	}
	for dir := range ancestors(id.Name()) {
		if whole = c.byID[file.TreeID(dir)]; whole != nil && len(whole.After) == 1 {
			return whole
		}
	}
	return nil
}

// within reports whether name is dir or lies under it.
func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }
