package file

import (
	"context"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// Settled implements tasks.Sifter.
func (k *kind) Settled(ctx context.Context, declared []*tasks.Task) []bool {
	settled, owners := make([]bool, len(declared)), k.fs.Owners()
	// detours has the tasks whose path leads through a symlink or a mount, by the place that it leads to.
	detours := map[effect.Place][]int{}
	ask := func(i int) rootfs.Query {
		want := desiredOf(declared[i].Want)
		return rootfs.Query{Path: declared[i].ID.Name(), Locate: true, Shallow: want.Digest == "" || !want.isPlain(), Differs: leaveUnread}
	}
	for i, seen := range k.fs.ObserveEach(ctx, len(declared), ask) {
		id, want := declared[i].ID, desiredOf(declared[i].Want)
		if isTree(id) || seen.Err != nil {
			continue
		}
		settled[i] = want.isPlain() && want.isMetBy(&seen.Entry) && want.isOwnedAsDeclared(ctx, owners, &seen.Entry)
		if shortPlace(seen.Place, id.Name()) != ownPath {
			detours[seen.Place] = append(detours[seen.Place], i)
		}
	}
	// Observe refuses two tasks that share a place, so it has to see both.
	for i, task := range declared {
		if direct := effect.NewPlace("", task.ID.Name()); len(detours[direct]) > 0 {
			detours[direct] = append(detours[direct], i)
		}
	}
	for _, sharers := range detours {
		for _, i := range sharers {
			settled[i] = settled[i] && len(sharers) == 1
		}
	}
	return settled
}

// leaveUnread leaves it to Observe whether a large file of unknown content is worth reading.
func leaveUnread(effect.Place, int64) bool { return true }

// isPlain reports whether the diff depends on nothing but the path itself and its owner.
func (d *Desired) isPlain() bool { return d.Embeds == nil && d.Unless == "" }

func (d *Desired) isMetBy(now *rootfs.Entry) bool {
	return now.Type == d.Type && now.Digest == d.Digest && now.Target == d.Target && (d.Mode == nil || now.Mode == *d.Mode)
}

func (d *Desired) isOwnedAsDeclared(ctx context.Context, owners *rootfs.Owners, now *rootfs.Entry) bool {
	if d.Owner != "" {
		if uid, err := owners.User(ctx, d.Owner); err != nil || uid != now.UID {
			return false
		}
	}
	if d.Group != "" {
		if gid, err := owners.Group(ctx, d.Group); err != nil || gid != now.GID {
			return false
		}
	}
	return true
}
