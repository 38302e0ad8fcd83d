package file

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// outline is what Settled compares a path with. Its fields are text, so that they are cut from a string without a copy.
type outline struct {
	path, kind, digest, target, owner, group string
	// mode is empty where any will do.
	mode string
}

const (
	// separator is in no path or name.
	separator = "\x00"
	// neverSettled is an outline's kind where the diff depends on more than the path itself and its owner.
	neverSettled = "?"
)

// Outline implements tasks.Sifter.
func (*kind) Outline(task *tasks.Task) (string, bool) {
	want := desiredOf(task.Want)
	if isTree(task.ID) {
		return "", false
	}
	if want.Embeds != nil || want.Unless != "" {
		return task.ID.Name() + separator + neverSettled, false
	}
	mode := ""
	if want.Mode != nil {
		mode = strconv.Itoa(int(*want.Mode))
	}
	return strings.Join([]string{task.ID.Name(), string(want.Type), string(want.Digest), want.Target, want.Owner, want.Group, mode}, separator), true
}

func parseOutline(text string) (o outline) {
	for _, field := range [...]*string{&o.path, &o.kind, &o.digest, &o.target, &o.owner, &o.group, &o.mode} {
		*field, text, _ = strings.Cut(text, separator)
	}
	return o
}

// detours has the tasks whose path leads through a symlink or a mount, by the place that it leads to.
type detours map[effect.Place][]int

// Settled implements tasks.Sifter.
func (k *kind) Settled(ctx context.Context, outlines []string) []bool {
	settled, middle := make([]bool, len(outlines)), len(outlines)
	// While one half is compared, the other's files are looked at. That is worth a second reading of the mount table only for many.
	const worthHalving = 1000
	var secondHalf sync.WaitGroup
	var more detours
	if len(outlines) >= worthHalving {
		middle /= 2
		secondHalf.Go(func() { more = k.compare(ctx, outlines, settled, middle, len(outlines)) })
	}
	found := k.compare(ctx, outlines, settled, 0, middle)
	secondHalf.Wait()
	for place, sharers := range more {
		found[place] = append(found[place], sharers...)
	}
	if len(found) > 0 {
		unsettleSharers(settled, outlines, found)
	}
	k.offerSettled(outlines, slices.Clone(settled))
	return settled
}

// compare fills settled in from start to end.
func (k *kind) compare(ctx context.Context, outlines []string, settled []bool, start, end int) detours {
	found, owners := detours{}, k.fs.Owners()
	ask := func(n int) rootfs.Query {
		want := parseOutline(outlines[start+n])
		return rootfs.Query{Path: want.path, Locate: true, Shallow: want.digest == "", NoOffer: true, Differs: leaveUnread}
	}
	for n, seen := range k.fs.ObserveEach(ctx, end-start, ask) {
		i := start + n
		want := parseOutline(outlines[i])
		if seen.Err != nil {
			continue
		}
		settled[i] = want.isMetBy(&seen.Entry) && want.isOwnedAsDeclared(ctx, owners, &seen.Entry)
		if shortPlace(seen.Place, want.path) != ownPath {
			found[seen.Place] = append(found[seen.Place], i)
		}
	}
	return found
}

// offerSettled lets the store take content that it has lost from the node. Observe offers that of the other files.
func (k *kind) offerSettled(outlines []string, settled []bool) {
	k.fs.OfferEach(func(yield func(content.Digest, string) bool) {
		for i, text := range outlines {
			if want := parseOutline(text); settled[i] && want.digest != "" && !yield(content.Digest(want.digest), want.path) {
				return
			}
		}
	})
}

// unsettleSharers marks the tasks that share a place. Observe refuses them, so it has to see them all.
func unsettleSharers(settled []bool, outlines []string, detours detours) {
	for i, text := range outlines {
		if direct := effect.NewPlace("", parseOutline(text).path); len(detours[direct]) > 0 {
			detours[direct] = append(detours[direct], i)
		}
	}
	for _, sharers := range detours {
		for _, i := range sharers {
			settled[i] = settled[i] && len(sharers) == 1
		}
	}
}

// leaveUnread leaves it to Observe whether a large file of unknown content is worth reading.
func leaveUnread(effect.Place, int64) bool { return true }

func (o *outline) isMetBy(now *rootfs.Entry) bool {
	if o.mode != "" {
		if mode, err := strconv.Atoi(o.mode); err != nil || mode != int(now.Mode) {
			return false
		}
	}
	return string(now.Type) == o.kind && string(now.Digest) == o.digest && now.Target == o.target
}

func (o *outline) isOwnedAsDeclared(ctx context.Context, owners *rootfs.Owners, now *rootfs.Entry) bool {
	if o.owner != "" {
		if uid, err := owners.User(ctx, o.owner); err != nil || uid != now.UID {
			return false
		}
	}
	if o.group != "" {
		if gid, err := owners.Group(ctx, o.group); err != nil || gid != now.GID {
			return false
		}
	}
	return true
}
