package file

import (
	"cmp"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// A path leads to another place when a symlink above it is repointed, or a filesystem is mounted there.
// What was found at one place must never be put back at another, so a task remembers each of its places.

// ownPath stands for the place that has the task's path as its real path, on the root filesystem. Most do.
const ownPath effect.Place = "="

func shortPlace(place effect.Place, path string) effect.Place {
	if place == effect.NewPlace("", path) {
		return ownPath
	}
	return place
}

func fullPlace(short effect.Place, path string) effect.Place {
	if short == ownPath {
		return effect.NewPlace("", path)
	}
	return short
}

// visit is what a task found at one place, and how it left it. Its JSON is a stored format.
type visit struct {
	Place effect.Place `json:"place"`
	Found *state       `json:"found"`
	Left  rootfs.Entry `json:"left"`
}

type visits []visit

// visitsOf returns nothing for a task that is not nodectl's yet. Now is what the path leads to.
func visitsOf(past tasks.Past, now *state) visits {
	found, last := stateOf(past.Found()), stateOf(past.Last())
	if found == nil || last == nil {
		return nil
	}
	// Format 1 recorded no places.
	lastPlace, all := cmp.Or(last.Place, now.Place), slices.Clone(last.Visits)
	if all.at(lastPlace) == nil {
		all = append(all, visit{Place: lastPlace, Found: found})
	}
	latest := all.at(lastPlace)
	latest.Left = last.Entry
	latest.Left.Digest = cmp.Or(last.Digest, last.Wrote)

	// On a filesystem that has been copied to a new disk, the file is still the one that nodectl wrote.
	onAnotherDisk := lastPlace.Filesystem() != now.Place.Filesystem() && all.at(now.Place) == nil
	if onAnotherDisk && last.Digest != "" && now.Entry.Same(last.Entry) && now.Digest != "" {
		all = append(all, visit{Place: now.Place, Found: latest.Found, Left: latest.Left})
	}
	return all
}

// at returns nil for a place where the task has never been.
func (all visits) at(place effect.Place) *visit {
	if i := slices.IndexFunc(all, func(v visit) bool { return v.Place == place }); i >= 0 {
		return &all[i]
	}
	return nil
}

// remember hands on to next what a release will need, given that from is what the path holds now.
// It returns what is to replace the task's Found, or nil.
func remember(past tasks.Past, from, next *state) (found *state) {
	all := visitsOf(past, from)
	if all == nil {
		return nil
	}
	here := all.at(from.Place)
	if here == nil {
		// A filesystem in memory is a new one after each boot, and the old ones would pile up.
		all = slices.DeleteFunc(all, func(v visit) bool { return v.Place.Volatile() && v.Place.Filesystem() != from.Place.Filesystem() })
		next.Visits = slices.Concat(all, visits{{Place: from.Place, Found: from.recorded()}})
		return nil
	}
	if next.LeavesContent() {
		next.Wrote = here.Left.Digest
	}
	if found = here.completed(from, next); found != nil {
		here.Found = found
	}
	if len(all) > 1 || len(stateOf(past.Last()).Visits) > 0 {
		next.Visits = all
		return nil
	}
	return found
}

// completed returns what was found with what a change adds to that, or nil if it adds nothing. A task
// records a file's content, or all that a folder holds, only once it comes to replace them.
func (v *visit) completed(from, next *state) *state {
	found := v.Found.recorded()
	switch {
	case len(next.Tree) > 0:
		// The change puts them back, and a release must not do so again.
		found.Tree = nil
	case found.Type != from.Type:
		return nil
	case found.LeavesContent() && !from.LeavesContent():
		found.Digest, found.Secrecy = from.Digest, from.Secrecy
	case len(found.Tree) == 0 && len(from.Tree) > 0:
		found.Tree = from.Tree
	default:
		return nil
	}
	return found
}

// isOwn reports whether the path has the type that nodectl gave it.
func isOwn(past tasks.Past, now *state) bool {
	here := visitsOf(past, now).at(now.Place)
	return here != nil && here.Left.Type == now.Type && here.Found.Type != now.Type
}
