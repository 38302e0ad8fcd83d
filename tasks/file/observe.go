package file

import (
	"context"
	"fmt"
	"io"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/sniff"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
)

func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	observations, states := make([]tasks.Observation, len(subjects)), make([]state, len(subjects))
	queries, asked := make([]rootfs.Query, 0, len(subjects)), make([]int, 0, len(subjects))
	excuses := map[string]bool{}
	for i, subject := range subjects {
		observations[i].State = &states[i]
		if isTree(subject.ID) {
			continue
		}
		query, want := rootfs.Query{Path: subject.ID.Name()}, desiredOf(subject.Want)
		if want != nil && want.leavesContent() {
			if states[i].around.excused, observations[i].Err = k.exists(ctx, want.Unless, excuses); observations[i].Err != nil {
				continue
			}
			// Such a file may be a log or a database: large, and never still.
			query.Shallow = (states[i].around.excused || want.Type == rootfs.File && want.Digest == "") && subject.Past.Earlier() == nil
		}
		queries, asked = append(queries, query), append(asked, i)
	}
	owners, sightings := k.fs.Owners(), k.fs.ObserveAll(ctx, queries)
	claims := make(map[string]tasks.ID, len(sightings))
	for n, seen := range sightings {
		i := asked[n]
		want, now, err := desiredOf(subjects[i].Want), &states[i], seen.Err
		now.Entry = seen.Entry
		if err == nil {
			err = k.surround(ctx, subjects[i], now)
		}
		if err == nil && (want == nil || subjects[i].Past.Earlier() != nil) {
			err = k.lookBack(ctx, subjects[i], now)
		}
		if err == nil && want != nil {
			now.around.owner = owner.LookUp(ctx, owners, want.Owner, want.Group)
			err = claim(claims, seen.Place, subjects[i].ID, want)
		}
		observations[i].Err = err
	}
	return observations
}

// exists counts a dangling symlink too. It asks once for all the members of a tree.
func (k *kind) exists(ctx context.Context, path string, known map[string]bool) (bool, error) {
	exists, asked := known[path]
	if asked || path == "" {
		return exists, nil
	}
	seen := k.fs.ObserveAll(ctx, []rootfs.Query{{Path: path, Shallow: true}})[0]
	if seen.Err == nil {
		known[path] = seen.Exists()
	}
	return seen.Exists(), seen.Err
}

// lookBack adds what only a release or a rollback needs to know.
func (k *kind) lookBack(ctx context.Context, subject tasks.Subject, now *state) (err error) {
	if subject.Want == nil && !now.Exists() {
		above := k.fs.ObserveAbove(ctx, subject.ID.Name())
		now.around.underFile = slices.ContainsFunc(above, func(dir rootfs.Sighting) bool { return dir.Type == rootfs.File })
	}
	if now.Type == rootfs.Directory {
		now.around.present, err = k.observeRemoved(ctx, subject.ID.Name(), subject.Past)
	}
	return err
}

// claim refuses two tasks that a symlink, such as /lib, makes one: each run would undo the last.
func claim(claims map[string]tasks.ID, place string, id tasks.ID, want *Desired) error {
	if want.Parent {
		return nil
	}
	if first, taken := claims[place]; taken && first != id {
		return fmt.Errorf("a symlink on the node makes it the same path as %s; remove one", first)
	}
	claims[place] = id
	return nil
}

// surround looks further only where a change is in sight, so that a path that is right costs one lstat.
func (k *kind) surround(ctx context.Context, subject tasks.Subject, now *state) (err error) {
	path, want := subject.ID.Name(), desiredOf(subject.Want)
	if want == nil {
		want = &Desired{}
	}
	if want.Secrecy == tasks.Secret {
		now.Secrecy = tasks.Secret
	}
	if now.around.excused && subject.Past.Earlier() == nil {
		return nil
	}
	rewrite := want.Digest != "" && want.Digest != now.Digest
	if rewrite && want.Secrecy == "" && want.Mode == nil {
		now.around.wantsKey = k.holdsKey(ctx, want.Digest)
	}
	if !now.Exists() || now.Type == want.Type && !rewrite {
		return nil
	}
	now.around.mountPoint = !want.Parent && k.fs.IsMountPoint(path)
	switch {
	case now.Type == rootfs.File && k.holdsKey(ctx, now.Digest):
		now.Secrecy = tasks.Secret
	case now.Type == rootfs.Symlink && want.Parent:
		var behind rootfs.Type
		behind, err = k.fs.TypeBehind(path)
		now.around.leadsToFolder = behind == rootfs.Directory
	case now.Type == rootfs.Directory && !now.around.mountPoint && (want.Replace || removedOne(subject)):
		now.Tree, err = k.recordTree(ctx, path)
	case now.Type == rootfs.Directory:
		now.around.children, err = k.fs.List(path)
	}
	return err
}

// removedOne reports whether the run that a rollback returns to had been allowed to remove a full folder here.
func removedOne(subject tasks.Subject) bool {
	earlier := stateOf(subject.Past.Earlier())
	return subject.Want != nil && earlier != nil && len(earlier.Removed) > 0
}

// holdsKey is false of content that is not at hand, such as a download yet to be made.
func (k *kind) holdsKey(ctx context.Context, digest content.Digest) bool {
	if digest == "" {
		return false
	}
	r, err := k.host.Content.Open(ctx, digest)
	if err != nil {
		return false
	}
	defer r.Close()
	head, _ := io.ReadAll(io.LimitReader(r, sniff.Head))
	return sniff.PrivateKey(head)
}
