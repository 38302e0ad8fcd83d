package file

import (
	"cmp"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// earlierAndLast returns nothing outside a rollback, and then decodes nothing.
func earlierAndLast(s tasks.Situation) (earlier, last *state) {
	if earlier = stateOf(s.Past.Earlier()); earlier == nil {
		return nil, nil
	}
	return earlier, stateOf(s.Past.Last())
}

// goesBackTo returns a recorded state where d, which asks for little, would accept
// what another declaration of the path has made of it.
func (d *Desired) goesBackTo(s tasks.Situation, now *state) *state {
	previous, onlyParent := desiredOf(s.Previous), d.Parent && d.Mode == nil
	if !onlyParent && d.Unless == "" {
		return nil
	}
	if earlier, last := earlierAndLast(s); earlier != nil {
		othersSince := now.Type == rootfs.File && earlier.Type == rootfs.File && (previous == nil || previous.Unless != "")
		if othersSince || last != nil && last.Same(earlier) || earlier.Type == rootfs.Special {
			return nil
		}
		return withOthersContent(s, earlier)
	}
	// The path has left the spec and is still needed as a parent, so this is its release.
	if !onlyParent || previous == nil || previous.Parent || previous.Keep && !s.Rollback {
		return nil
	}
	found, last := stateOf(s.Past.Found()), stateOf(s.Past.Last())
	if found == nil || last == nil || last.Same(found) || found.Type != rootfs.Directory && found.Type != rootfs.Symlink {
		return nil
	}
	to := asFound(s, found, last)
	if now.Type == rootfs.Directory {
		// Others' tasks are at work in it. What it once held waits for the release proper.
		to.Tree = nil
	}
	return to
}

// withOthersContent returns an earlier state with what the file held when a later spec took it over.
func withOthersContent(s tasks.Situation, earlier *state) *state {
	to := earlier.recorded()
	to.Tree = nil
	if to.Type == rootfs.File {
		last, found := cmp.Or(stateOf(s.Past.Last()), &state{}), cmp.Or(stateOf(s.Past.Found()), &state{})
		to.Digest = cmp.Or(last.Displaced, earlier.Digest, earlier.Displaced, found.Digest, content.Sum(nil))
	}
	return to
}
