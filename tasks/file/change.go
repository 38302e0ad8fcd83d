package file

import (
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// describe fills in the change from now to a state of the caller's own. In a
// release, d is what the task was last declared as.
func describe(s tasks.Situation, d *Desired, now, to *state, change *tasks.Change) {
	from, last := now.recorded(), stateOf(s.Past.Last())
	if last == nil {
		last = &state{}
	}
	if to.Type == rootfs.File && to.Digest == "" {
		// Content that is left alone is not recorded, and so not put back.
		from.Digest = ""
	}
	// A spec that only marked the file as secret changed nothing, and so left no record of that.
	if previous := desiredOf(s.Previous); last.Secrecy == tasks.Secret || previous != nil && previous.Secrecy == tasks.Secret {
		from.Secrecy = tasks.Secret
	}
	// A new text that may be shown must not bring an old secret with it.
	if from.Secrecy == tasks.Secret && to.Secrecy == tasks.Public && from.Digest != to.Digest {
		to.Secrecy = ""
	}
	to.InPlace, to.Place, to.Private = d.InPlace, now.Place, now.Private || slices.ContainsFunc(s.Upstream, shutsOthersOut)

	change.From, change.To = from, to
	change.Action, change.Reason = actionOf(from, to), joinReasons(difference(from, to), change.Reason)
	change.Reveals = from.Type == rootfs.Symlink || to.Type == rootfs.Symlink || from.Exists() && from.Type != to.Type || len(to.Tree) > 0
	if len(d.OnChange) > 0 {
		change.Owes = []tasks.Notice{{Target: s.ID, Verb: tasks.Run}}
		change.UndoOwes = change.Owes
	}
}

// shutsOthersOut reports whether a change makes a folder private, or is to one under such a folder.
func shutsOthersOut(above tasks.Upstream) bool {
	to := stateOf(above.To)
	return to != nil && to.Type == rootfs.Directory && (to.Mode&0o001 == 0 || to.Private)
}

func actionOf(from, to *state) tasks.Action {
	switch {
	case !from.Exists():
		return tasks.Create
	case !to.Exists():
		return tasks.Delete
	}
	return tasks.Update
}

func difference(from, to *state) string {
	switch {
	case !from.Exists():
		return "it does not exist"
	case !to.Exists():
		return "it must not exist"
	case from.Type != to.Type:
		return fmt.Sprintf("it is %s, not %s", from.Type.Noun(), to.Type.Noun())
	}
	var differing []string
	for _, aspect := range []struct {
		name    string
		differs bool
	}{
		{"content", from.Digest != to.Digest && !to.LeavesContent()},
		{"target", from.Target != to.Target},
		{"mode", from.Mode != to.Mode},
		{"owner", from.UID != to.UID},
		{"group", from.GID != to.GID},
	} {
		if aspect.differs {
			differing = append(differing, aspect.name)
		}
	}
	switch last := len(differing) - 1; last {
	case -1:
		if len(to.Tree) > 0 {
			return "what it held was removed"
		}
		return ""
	case 0:
		return differing[0] + " differs"
	default:
		return strings.Join(differing[:last], ", ") + " and " + differing[last] + " differ"
	}
}

func joinReasons(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ", and " + second
}
