package file

import (
	"context"
	"errors"
	"fmt"
	"io"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/sniff"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
)

func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	observations, states := make([]tasks.Observation, len(subjects)), make([]*state, len(subjects))
	queries, asked := make([]rootfs.Query, 0, len(subjects)), make([]int, 0, len(subjects))
	excuses := map[string]bool{}
	for i := range subjects {
		subject := &subjects[i]
		states[i] = newObservedState()
		observations[i].State = states[i]
		if isTree(subject.ID) {
			continue
		}
		query, want := rootfs.Query{Path: subject.ID.Name(), Locate: true}, desiredOf(subject.Want)
		query.Differs = func(place effect.Place, size int64) bool { return k.differsBySize(subject, place, size) }
		if want != nil && want.leavesContent() {
			if states[i].around.excused, observations[i].Err = k.exists(ctx, want.Unless, excuses); observations[i].Err != nil {
				continue
			}
			// Such a file may be a log or a database: large, and never still.
			query.Shallow = states[i].around.excused || want.Type == rootfs.File && want.Digest == ""
		}
		queries, asked = append(queries, query), append(asked, i)
	}
	owners, claims := k.ownerLookups(ctx), make(map[effect.Place]tasks.ID, len(queries))
	for n, seen := range k.fs.ObserveEach(ctx, len(queries), func(n int) rootfs.Query { return queries[n] }) {
		i := asked[n]
		want, now, err := desiredOf(subjects[i].Want), states[i], seen.Err
		now.take(seen, queries[n].Path)
		now.around.excused = now.around.excused || want != nil && want.IfExists && !now.Exists()
		if err == nil && want != nil && want.Embeds != nil {
			now.around.embedded, err = k.embed(ctx, want.Embeds)
		}
		if err == nil {
			err = k.surround(ctx, subjects[i], now)
		}
		if err == nil && want == nil {
			err = k.observeElsewhere(ctx, subjects[i], now)
		}
		if err == nil && want != nil {
			now.around.owner = owners(want)
			err = claim(claims, seen.Place, subjects[i].ID, want)
		}
		observations[i].Err = err
	}
	return observations
}

// ownerLookups returns a function that looks each pair of a user and a group up once.
func (k *kind) ownerLookups(ctx context.Context) func(*Desired) *owner.Lookup {
	owners, known := k.fs.Owners(), map[[2]string]*owner.Lookup{}
	return func(want *Desired) *owner.Lookup {
		names := [2]string{want.Owner, want.Group}
		if known[names] == nil {
			known[names] = new(owner.LookUp(ctx, owners, want.Owner, want.Group))
		}
		return known[names]
	}
}

// take fills a state in from what was seen through a path.
func (s *state) take(seen *rootfs.Sighting, path string) {
	s.Entry, s.Place, s.Private = seen.Entry, shortPlace(seen.Place, path), seen.Private
	s.around.realPath, s.around.gap, s.around.mountPoint = seen.RealPath, seen.Gap, seen.MountPoint
	s.around.hardLinked, s.around.tooLarge = seen.HardLinked, seen.TooLarge
}

// differsBySize reports whether a large file need not be read. That is so if it can be neither what
// nodectl left nor what it wants, and is not what a release would put back. The undo log still stores it.
func (k *kind) differsBySize(subject *tasks.Subject, place effect.Place, size int64) bool {
	last, want := stateOf(subject.Past.Last()), desiredOf(subject.Want)
	differsFrom := func(digest content.Digest) bool {
		known, ok := k.host.Content.Size(digest)
		return digest == "" || ok && known != size
	}
	switch {
	case last == nil || last.Place != "" && fullPlace(last.Place, subject.ID.Name()) != place:
		return false
	case want == nil:
		return differsFrom(last.Digest) && last.Wrote == ""
	}
	return last.Digest != "" && differsFrom(last.Digest) && differsFrom(want.Digest)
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

// observeElsewhere looks, for a release, at the places that the path used to lead to.
func (k *kind) observeElsewhere(ctx context.Context, subject tasks.Subject, now *state) error {
	path := subject.ID.Name()
	for _, v := range visitsOf(subject.Past, now) {
		if v.Place == now.Place {
			continue
		}
		query := rootfs.Query{Path: path, At: fullPlace(v.Place, path), Shallow: v.Found.LeavesContent()}
		seen, there := k.fs.ObserveAll(ctx, []rootfs.Query{query})[0], newObservedState()
		if errors.Is(seen.Err, rootfs.ErrOutOfReach) {
			continue
		}
		if there.take(&seen, path); seen.Err != nil {
			return seen.Err
		}
		if err := k.surround(ctx, subject, there); err != nil {
			return err
		}
		if now.around.elsewhere == nil {
			now.around.elsewhere = map[effect.Place]*state{}
		}
		now.around.elsewhere[v.Place] = there
	}
	return nil
}

// claim refuses two tasks that a symlink, such as /lib, makes one: each run would undo the last.
func claim(claims map[effect.Place]tasks.ID, place effect.Place, id tasks.ID, want *Desired) error {
	if want.Parent {
		return nil
	}
	if first, taken := claims[place]; taken && first != id {
		return fmt.Errorf("a symlink or a mount on the node makes it the same path as %s; remove one", first)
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
	if now.around.excused {
		return nil
	}
	rewrite := want.Digest != "" && want.Digest != now.Digest
	if rewrite && want.Secrecy == "" && want.Mode == nil {
		now.around.wantsKey = k.holdsKey(ctx, want.Digest)
	}
	if !now.Exists() || now.Type == want.Type && !rewrite {
		return nil
	}
	switch {
	case now.Type == rootfs.File && k.holdsKey(ctx, now.Digest):
		now.Secrecy = tasks.Secret
	case now.Type == rootfs.Symlink && want.Parent:
		var behind rootfs.Type
		behind, err = k.fs.TypeBehind(path)
		now.around.leadsToFolder = behind == rootfs.Directory
	case now.Type == rootfs.Directory && !now.around.mountPoint && want.Replace:
		now.Tree, err = k.recordTree(ctx, path, now)
	case now.Type == rootfs.Directory:
		now.around.children, err = k.fs.Children(now.around.realPath)
	}
	return err
}

// holdsKey is false of content that is not at hand, such as a download yet to be made.
func (k *kind) holdsKey(ctx context.Context, digest content.Digest) bool {
	if digest == "" || digest == effect.Unread {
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
