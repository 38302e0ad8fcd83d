package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// skeleton is what a new home folder is filled from.
const skeleton = "/etc/skel"

const largestKeysFile = 16 << 20

var keyLines = textedit.Selector{Format: textedit.Line, All: true}

func (n *node) look(ctx context.Context, name string, shallow bool) rootfs.Sighting {
	return n.fs.ObserveAll(ctx, []rootfs.Query{{Path: name, Shallow: shallow}})[0]
}

// readKeys returns a file of keys. It follows no symlink, since the user could lead root to any file with one.
func (n *node) readKeys(ctx context.Context, name string) (rootfs.Entry, string, error) {
	seen := n.look(ctx, name, false)
	switch {
	case seen.Err != nil || !seen.Exists():
		return seen.Entry, "", seen.Err
	case seen.Type != rootfs.File:
		return seen.Entry, "", fmt.Errorf("cannot keep SSH keys in %s: it is %s; remove it", name, seen.Type.Noun())
	case seen.HardLinked:
		return seen.Entry, "", fmt.Errorf("cannot keep SSH keys in %s: %w", name, rootfs.ErrHardLinked)
	}
	text, err := n.host.Content.Read(ctx, seen.Digest, largestKeysFile)
	if err != nil {
		err = fmt.Errorf("cannot read %s: %w", name, err)
	}
	return seen.Entry, string(text), err
}

func (n *node) isInHome(ctx context.Context, s setting) (bool, error) {
	if s.Field != sshKey {
		seen := n.look(ctx, s.Path, true)
		return seen.Exists(), seen.Err
	}
	_, text, err := n.readKeys(ctx, s.Path)
	if err != nil {
		return false, err
	}
	lines, err := textedit.Get(text, keyLines, textedit.Hints{Own: []string{s.Item + "\n"}})
	return lines != "", err
}

// homeWriter changes what is in one user's home. That is the user's, so all its writes are shared.
type homeWriter struct {
	*node
	task  tasks.ID
	owner *userState
	// mode is for a new home folder.
	mode uint32
	// before are the settings that the change starts from.
	before settings
}

func (w *homeWriter) write(ctx context.Context, name string, found, to rootfs.Entry) error {
	if !found.Exists() && to.Exists() {
		if to.UID, to.GID = w.owner.UID, w.owner.GID; !rootfs.CanOwn(to.UID, to.GID) {
			to.UID, to.GID = rootfs.Self()
		}
	}
	return w.fs.Apply(ctx, []rootfs.Write{{
		Path: name, To: to, Task: string(w.task), Shared: true, Expect: rootfs.Expectation{Absent: !found.Exists(), Digest: found.Digest},
	}})[0]
}

// setKeys adds or removes keys in each of their files, with one write.
func (w *homeWriter) setKeys(ctx context.Context, all settings, wanted bool) error {
	done := map[string]bool{}
	for _, first := range all {
		name := first.Key.Path
		if first.Key.Field != sshKey || (first.Value != "") != wanted || done[name] {
			continue
		}
		done[name] = true
		found, original, err := w.readKeys(ctx, name)
		text := original
		for _, part := range all {
			if line := part.Key.Item + "\n"; err == nil && part.Key.Field == sshKey && part.Key.Path == name && (part.Value != "") == wanted {
				text, err = withLine(text, line, wanted)
			}
		}
		if err == nil && text+original != "" {
			to := cmp.Or(found, rootfs.Entry{Type: rootfs.File, Mode: 0o600})
			to.Digest = w.host.Content.Add([]byte(text))
			err = w.write(ctx, name, found, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func withLine(text, line string, wanted bool) (string, error) {
	own := textedit.Hints{Own: []string{line}}
	if wanted {
		return textedit.Set(text, textedit.Selector{Format: textedit.Line}, line, own)
	}
	return textedit.Set(text, keyLines, "", own)
}

// add makes the folders and keys that are to be present.
func (w *homeWriter) add(ctx context.Context, all settings) error {
	for _, part := range all {
		if part.Value == "" || part.Key.Field != homeFolder && part.Key.Field != keysFolder {
			continue
		}
		seen := w.look(ctx, part.Key.Path, true)
		err := seen.Err
		switch {
		case err != nil:
		case part.Key.Field == homeFolder:
			err = w.makeHome(ctx, part.Key.Path, seen.Entry)
		case !seen.Exists():
			err = w.write(ctx, part.Key.Path, seen.Entry, rootfs.Entry{Type: rootfs.Directory, Mode: 0o700})
		}
		if err != nil {
			return err
		}
	}
	return w.setKeys(ctx, all, true)
}

// makeHome also completes a home that an interrupted run had begun to fill.
func (w *homeWriter) makeHome(ctx context.Context, home string, found rootfs.Entry) error {
	if was, _ := w.before.Get(setting{Field: homeFolder, Path: home}); found.Exists() && (was != "" || found.Type != rootfs.Directory) {
		return nil
	}
	if !found.Exists() {
		if err := w.write(ctx, home, found, rootfs.Entry{Type: rootfs.Directory, Mode: w.mode}); err != nil {
			return err
		}
	}
	// Only a person's home is filled. A service wants its folder empty.
	if w.owner.System {
		return nil
	}
	members, err := w.tree(ctx, skeleton)
	for _, m := range members {
		name := path.Join(home, m.name)
		if m.Attrs = ""; err == nil && m.Type != rootfs.Special && !w.look(ctx, name, true).Exists() {
			err = w.write(ctx, name, rootfs.Entry{}, m.Entry)
		}
	}
	return err
}

// member is something in a folder, by its relative name.
type member struct {
	name string
	rootfs.Entry
}

// tree lists what is in a folder, parents first. It gives up on one that is far larger than any skeleton.
func (w *homeWriter) tree(ctx context.Context, root string) (members []member, err error) {
	const limit = 5000
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		names, err := w.fs.List(path.Join(root, folders[0]))
		if err != nil {
			return nil, err
		}
		if len(members)+len(names) > limit {
			return nil, fmt.Errorf("cannot copy %s: it holds more than %d entries", root, limit)
		}
		for _, name := range names {
			name = path.Join(folders[0], name)
			// Only what the skeleton has too is worth reading.
			seen := w.look(ctx, path.Join(root, name), !w.look(ctx, path.Join(skeleton, name), true).Exists())
			if seen.Err != nil {
				return nil, seen.Err
			}
			if members = append(members, member{name: name, Entry: seen.Entry}); seen.Type == rootfs.Directory {
				folders = append(folders, name)
			}
		}
	}
	return members, nil
}

// remove takes away the keys that are to be absent, and then the files and folders that hold nothing more.
func (w *homeWriter) remove(ctx context.Context, all settings) error {
	if err := w.setKeys(ctx, all, false); err != nil {
		return err
	}
	for _, f := range [...]field{keysFile, keysFolder, homeFolder} {
		for _, part := range all {
			if part.Key.Field != f || part.Value != "" {
				continue
			}
			if err := w.removeIfUnused(ctx, part.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *homeWriter) removeIfUnused(ctx context.Context, s setting) error {
	seen := w.look(ctx, s.Path, false)
	switch {
	case seen.Err != nil || !seen.Exists():
		return seen.Err
	case s.Field == keysFile && seen.Digest == tasks.Sum(nil), s.Field == keysFolder && seen.Type == rootfs.Directory:
		if err := w.write(ctx, s.Path, seen.Entry, rootfs.Entry{}); !errors.Is(err, rootfs.ErrNotEmpty) {
			return err
		}
	case s.Field == homeFolder:
		return w.removeHome(ctx, s.Path, seen.Entry)
	}
	return nil
}

// removeHome removes a home folder only if all in it is a copy of the skeleton.
func (w *homeWriter) removeHome(ctx context.Context, home string, found rootfs.Entry) error {
	members, err := w.tree(ctx, home)
	isData := func(m member) bool {
		original := w.look(ctx, path.Join(skeleton, m.name), false)
		return m.Type != original.Type || m.Digest != original.Digest || m.Target != original.Target
	}
	if err != nil || found.Type != rootfs.Directory || w.fs.IsMountPoint(home) || slices.ContainsFunc(members, isData) {
		stays := "its home folder " + home + " holds data, and stays"
		effect.NoteLasting(ctx, string(w.task), stays)
		w.host.Diagnostics.Warn(w.task.String() + ": " + stays)
		return nil
	}
	for _, m := range slices.Backward(append([]member{{Entry: found}}, members...)) {
		if err := w.write(ctx, path.Join(home, m.name), m.Entry, rootfs.Entry{}); err != nil {
			return err
		}
	}
	return nil
}
