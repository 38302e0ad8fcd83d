package compile

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/bytename"
	"nodectl/tasks"
	"nodectl/tasks/file"
)

// tree is an entry that fills a folder from another folder, or from an archive.
type tree struct {
	declared *spec.File
	// own is what this entry says, and what its members inherit. It is in no set of tasks.
	own *entry
	// root is the folder's task, which other entries for the same folder share.
	root    *entry
	members []fetch.Entry
}

// treeSection adds the members of all trees, once the other files are declared.
type treeSection struct {
	*compiler
	// declared holds the entries of `files` by path, and certificatePaths what `certificates` write.
	declared         map[string]*spec.File
	certificatePaths map[string]bool
	// provider holds, for each file and symlink, the last tree that has it.
	provider map[string]*tree
}

func (c *compiler) addTrees(ctx context.Context, trees []*tree) {
	if len(trees) == 0 {
		return
	}
	s := &treeSection{compiler: c, declared: map[string]*spec.File{}, certificatePaths: map[string]bool{}, provider: map[string]*tree{}}
	for i := range c.spec.Files {
		if f := &c.spec.Files[i]; !f.Glob {
			s.declared[f.Path] = f
		}
	}
	for _, certificate := range c.spec.Certificates {
		s.certificatePaths[certificate.Cert], s.certificatePaths[certificate.Key], s.certificatePaths[certificate.CA] = true, true, true
	}
	for _, t := range trees {
		var err error
		t.members, err = c.listTree(ctx, t.declared)
		c.failSource(t.declared, err)
		s.claimMembers(t)
	}
	for _, t := range trees {
		c.resolveGuard(ctx, t)
		s.addMembers(t, c.wholeTree(t))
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

// claimMembers lets a tree replace the files of earlier trees, as unpacking them in order would.
func (s *treeSection) claimMembers(t *tree) {
	var replaced []string
	for _, member := range t.members {
		if member.Type == fetch.Directory {
			continue
		}
		name := path.Join(t.declared.Path, member.Path)
		if earlier := s.provider[name]; earlier != nil && s.declared[name] == nil && !earlier.hasSame(name, member) {
			replaced = append(replaced, name)
		}
		s.provider[name] = t
	}
	if len(replaced) > 0 {
		s.host.Diagnostics.Warn(t.declared.At.Errorf("this tree and an earlier one have different files at %s; this one's are used", firstOf(replaced)).Error())
	}
}

// hasSame reports whether the tree's member at an absolute path has the content of other.
func (t *tree) hasSame(name string, other fetch.Entry) bool {
	relative := strings.TrimPrefix(name, t.declared.Path+"/")
	i, found := slices.BinarySearchFunc(t.members, relative, func(m fetch.Entry, p string) int { return cmp.Compare(m.Path, p) })
	return found && t.members[i].Digest == other.Digest && t.members[i].Target == other.Target
}

func firstOf(paths []string) string {
	if len(paths) == 1 {
		return paths[0]
	}
	return fmt.Sprintf("%s and %d more", paths[0], len(paths)-1)
}

// resolveGuard decides an ifMissing or creates that the tree itself fulfils. Left to
// each member, it would stop the tree halfway, as soon as that path had been made.
func (c *compiler) resolveGuard(ctx context.Context, t *tree) {
	own, root := fileOf(t.own), fileOf(t.root)
	if own.Unless != "" && within(own.Unless, t.declared.Path) {
		c.host.Diagnostics.MarkVolatile()
		guard := c.fs.ObserveAll(ctx, []rootfs.Query{{Path: own.Unless, Shallow: true}})[0]
		if guard.Err == nil && !guard.Exists() {
			own.Unless = ""
		}
	}
	if root.Unless != own.Unless {
		root.Unless = ""
	}
}

// wholeTree returns the task that stands for everything in a tree's folder, and runs its onChange.
// The root's task cannot do that, since it has to finish before the members begin.
func (c *compiler) wholeTree(t *tree) *entry {
	id, root := file.TreeID(t.declared.Path), fileOf(t.root)
	if whole := c.byID[id]; whole != nil {
		return whole
	}
	whole := c.add(t.declared.At, id, &file.Desired{OnChange: root.OnChange, Secrecy: root.Secrecy})
	whole.PartOf, whole.Keep, whole.After = t.root.ID, t.root.Keep, []tasks.ID{t.root.ID}
	for _, notice := range t.root.Notify {
		whole.Precedes = append(whole.Precedes, notice.Target)
	}
	whole.Precedes = append(whole.Precedes, t.root.Precedes...)
	if len(root.OnChange) > 0 {
		t.root.Notify = append(t.root.Notify, tasks.Notice{Target: whole.ID, Verb: tasks.Run})
	}
	whole.paysWith, t.root.paysWith, root.OnChange = t.root.paysWith, nil, nil
	return whole
}

// addMembers declares a task for each member that no other entry takes the place of.
func (s *treeSection) addMembers(t *tree, whole *entry) {
	notify := t.own.Notify
	if len(fileOf(t.own).OnChange) > 0 {
		notify = append(notify, tasks.Notice{Target: whole.ID, Verb: tasks.Run})
	}
	// replaced holds the member folders that are declared as something else, and the folders in them.
	replaced := map[string]*spec.File{}
	var hidden []string
	for _, member := range t.members {
		name := path.Join(t.declared.Path, member.Path)
		id, want, declared := file.ID(name), memberOf(fileOf(t.own), member), s.declared[name]
		existing := s.byID[id]
		switch above := replaced[path.Dir(name)]; {
		case above != nil:
			if replaced[name] = above; above.Type != "absent" && member.Type != fetch.Directory {
				hidden = append(hidden, name)
			}
			continue
		case s.certificatePaths[name] && member.Type != fetch.Directory:
			continue
		case member.Type == fetch.Directory && existing != nil && fileOf(existing).Type == rootfs.Directory:
		case declared != nil && !namesOnlyAttributes(declared):
			replaced[name] = declared
		case declared != nil && member.Type == fetch.Regular:
			if s.provider[name] == t {
				existing.takeContent(want, notify)
			}
		case member.Type == fetch.Directory || s.provider[name] == t:
			e := s.add(t.declared.At, id, want)
			e.writes, e.Keep, e.Notify, e.owners = []string{name}, t.own.Keep, slices.Clip(notify), t.own.owners
		}
		// An entry with an order of its own may well come after the tree.
		if declared == nil || len(declared.After) == 0 {
			whole.After = append(whole.After, id)
		}
	}
	if len(hidden) > 0 {
		s.host.Diagnostics.Warn(t.declared.At.Errorf("this tree is written without %s: a folder above is declared as a file or a symlink", firstOf(hidden)).Error())
	}
}

// namesOnlyAttributes reports whether an entry is a file that leaves its content unsaid.
func namesOnlyAttributes(f *spec.File) bool {
	return f.Type == "" && f.Content == nil && len(f.Source) == 0 && f.Asset == "" && f.Image == ""
}

// takeContent completes an entry that gives only a mode or an owner with the member at its path.
func (e *entry) takeContent(member *file.Desired, notify []tasks.Notice) {
	want := fileOf(e)
	want.Digest, want.Mode, want.Secrecy = member.Digest, cmp.Or(want.Mode, member.Mode), cmp.Or(want.Secrecy, member.Secrecy)
	want.Owner, want.Group, want.Unless = cmp.Or(want.Owner, member.Owner), cmp.Or(want.Group, member.Group), cmp.Or(want.Unless, member.Unless)
	e.Notify = appendNew(e.Notify, notify)
}

func appendNew[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// shareFolder adds another entry for the same folder to the folder's task.
func (c *compiler) shareFolder(root, other *entry) {
	has, adds := fileOf(root), fileOf(other)
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	if has.Mode != nil && adds.Mode != nil && *has.Mode != *adds.Mode || differ(has.Owner, adds.Owner) || differ(has.Group, adds.Group) {
		c.fail(other.at.Errorf("%s has one mode, owner or group here and another at %s; make them agree", root.ID.Name(), root.at))
	}
	has.Mode, has.Owner, has.Group = cmp.Or(has.Mode, adds.Mode), cmp.Or(has.Owner, adds.Owner), cmp.Or(has.Group, adds.Group)
	if has.Secrecy != tasks.Secret {
		has.Secrecy = cmp.Or(adds.Secrecy, has.Secrecy)
	}
	has.Replace, has.Keep = has.Replace || adds.Replace, has.Keep || adds.Keep
	for _, command := range adds.OnChange {
		if !slices.ContainsFunc(has.OnChange, func(known []string) bool { return slices.Equal(known, command) }) {
			has.OnChange = append(has.OnChange, command)
		}
	}
	root.Keep, root.After, root.Precedes = has.Keep, appendNew(root.After, other.After), appendNew(root.Precedes, other.Precedes)
	root.Notify, root.paysWith = appendNew(root.Notify, other.Notify), appendNew(root.paysWith, other.paysWith)
}

func memberOf(root *file.Desired, member fetch.Entry) *file.Desired {
	want := &file.Desired{
		Type: rootfs.Type(member.Type), Digest: member.Digest, Target: bytename.Escape(member.Target), Parent: member.Type == fetch.Directory,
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
			} else if glob := c.byID[tasks.NewID("glob", id.Name())]; glob != nil && id.Kind() == "file" {
				// A pattern is declared under files, so users name it as a file.
				e.After[i] = glob.ID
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
