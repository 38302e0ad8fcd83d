package mount

import (
	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// Release puts the units back, and unmounts only what nodectl mounted.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	now, found, last := stateOf(s.Observed), stateOf(s.Past.Found()), stateOf(s.Past.Last())
	if found == nil {
		return tasks.Change{}, nil
	}
	to := *now
	to.File, to.Automount, to.Links, to.OnDemand = found.File, found.Automount, found.Links, filesystem{}
	to.Preset = found.Preset
	if found.Unit != now.Unit {
		// systemd has been upgraded, and what was found is not at this unit's path.
		to.File, to.Links = rootfs.Entry{}, nil
	}
	change := tasks.Change{Action: tasks.Update, Reason: "goes back to how it was found", To: &to}
	previous, _ := s.Previous.(*Desired)
	switch {
	case !now.mounted():
	case found.mounted():
		if now.Type == found.Type && now.Source == found.Source && (previous == nil || len(previous.Options) > 0 || s.Rollback) {
			to.Options = found.Options
		}
	case last != nil && last.mounted() && !now.mayBe(last.filesystem), now.OnDemand.mounted() && !now.mayBe(now.OnDemand):
		change.Warnings = []string{"it stays mounted: it is not the filesystem that nodectl mounted"}
	case now.seen.pinned:
		change.Warnings, change.Remains = []string{"it stays mounted: it holds pinned BPF objects"}, !s.Rollback
	case mountedBySystemd(s.ID.Name()), s.ID.Name() == bpfPath && (last == nil || !last.mounted()):
		// systemd mounted it, as on the first boot of an image that was made under --root.
	default:
		to.filesystem = filesystem{}
		if previous != nil {
			previous.allowEviction(s, now, &to, &change)
		}
	}
	if !to.mounted() {
		to.Armed = now.Armed && (found.Armed || now.seen.othersAutomount)
	}
	change.Quiet = now.agrees(to.filesystem) && now.Armed == to.Armed
	switch {
	case change.Quiet && now.sameUnits(&to):
		return tasks.Change{Warnings: change.Warnings, Remains: change.Remains}, nil
	case !change.Quiet && now.seen.private != nil:
		return tasks.Change{}, now.seen.private
	case !to.mounted() && !to.File.Exists():
		change.Action, change.Reason = tasks.Delete, "is no longer in the spec"
	}
	change.Reveals = !change.Quiet
	return change, nil
}
