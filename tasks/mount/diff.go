package mount

import (
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// Diff adopts what is already mounted rightly. It replaces only a filesystem that nodectl mounted.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	now, last := stateOf(s.Observed), stateOf(s.Past.Last())
	to := *now
	// A filesystem that nodectl never had to mount comes back the way it came.
	if !now.seen.provided || now.File.Exists() || !comesByItself(s.ID.Name(), now, last) {
		to.File, to.Links = now.seen.file, now.seen.links
		if err := checkUnit(now); err != nil {
			return tasks.Change{}, err
		}
	}
	change := tasks.Change{Action: tasks.Update}
	var err error
	if s.Offline {
		change.Skipped = []tasks.Skip{{Action: tasks.Create, Reason: "mounting needs a running system"}}
	} else if change.Reason, err = d.diffFilesystem(s, now); err != nil {
		return tasks.Change{}, err
	}
	switch {
	case change.Reason != "":
		to.filesystem, change.Reveals = d.filesystem(), true
		if !now.seen.fits {
			d.allowEviction(s, now, &to, &change)
		}
	case !now.File.Exists() && to.File.Exists():
		change.Reason, change.Quiet = "is not mounted at boot", true
	case !now.File.Same(to.File):
		change.Reason, change.Quiet = "its unit differs", true
	case len(to.Links.Without(now.Links)) > 0:
		change.Reason, change.Quiet = "its unit is disabled", true
	default:
		return tasks.Change{Skipped: change.Skipped}, nil
	}
	if !now.mounted() && !now.File.Exists() && last == nil {
		change.Action = tasks.Create
	}
	change.To = &to
	return change, nil
}

func comesByItself(path string, now, last *state) bool {
	return isSystemds(path) || now.Unit == bpfService || now.mounted() || last != nil && last.mounted()
}

func checkUnit(now *state) error {
	switch {
	case now.seen.mask != "":
		return fmt.Errorf("its unit is masked by %s; run `systemctl unmask %s`", now.seen.mask, now.Unit)
	case now.File.Exists() && now.File.Type != rootfs.File:
		return fmt.Errorf("cannot write its unit: %s is %s; remove it", unitFile(now.Unit), now.File.Type.Noun())
	}
	return nil
}

// diffFilesystem says why it must be mounted or remounted, if it must.
func (d *Desired) diffFilesystem(s tasks.Situation, now *state) (reason string, err error) {
	switch {
	case now.mounted() && now.seen.fits && !now.seen.stale:
		return "", nil
	case now.seen.private != nil:
		return "", now.seen.private
	case now.mounted() && now.seen.fits:
		return "options differ", nil
	case !now.mounted() && isSystemds(s.ID.Name()):
		return "", errors.New("only systemd can mount this path, and it has not; choose another path")
	case now.seen.nearState:
		return "", errors.New("it would hide nodectl's state folder; mount it before nodectl first runs, or move that with --state-dir")
	case !now.mounted():
		return "is not mounted", nil
	case !d.replacesOwn(s, now):
		return "", fmt.Errorf("%s is mounted there, not %s, and nodectl did not mount it; unmount it first", now, d.filesystem())
	case now.seen.pinned:
		return "", errors.New("the bpffs that is mounted there holds pinned objects; remove them first")
	}
	return "is " + now.String(), nil
}

// replacesOwn reports whether the spec has moved on from a filesystem that nodectl mounted.
func (d *Desired) replacesOwn(s tasks.Situation, now *state) bool {
	found, last := stateOf(s.Past.Found()), stateOf(s.Past.Last())
	previous, _ := s.Previous.(*Desired)
	moved := previous == nil || previous.filesystem().String() != d.filesystem().String() || s.Rollback
	return found != nil && !found.mounted() && last != nil && (!last.mounted() || now.hasType(last.Type)) && moved
}

// Release puts the unit back, and unmounts only what nodectl mounted.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	now, found, last := stateOf(s.Observed), stateOf(s.Past.Found()), stateOf(s.Past.Last())
	if found == nil {
		return tasks.Change{}, nil
	}
	to := *now
	to.File, to.Links = found.File, found.Links
	if found.Unit != now.Unit {
		// systemd's version has moved on, and what was found is not at this unit's path.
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
	case last != nil && last.mounted() && !now.hasType(last.Type):
		change.Warnings = []string{"it stays mounted: it is not the filesystem that nodectl mounted"}
	case now.seen.pinned:
		change.Warnings, change.Remains = []string{"it stays mounted: it holds pinned BPF objects"}, !s.Rollback
	case isSystemds(s.ID.Name()), s.ID.Name() == bpfPath && (last == nil || !last.mounted()):
		// systemd mounted it, as on the first boot of an image that was made under --root.
	default:
		to.filesystem = filesystem{}
		if previous != nil {
			previous.allowEviction(s, now, &to, &change)
		}
	}
	change.Quiet = now.agrees(to.filesystem)
	switch {
	case change.Quiet && now.File.Same(to.File) && slices.Equal(now.Links, to.Links):
		return tasks.Change{Warnings: change.Warnings, Remains: change.Remains}, nil
	case !change.Quiet && now.seen.private != nil:
		return tasks.Change{}, now.seen.private
	case !to.mounted() && !to.File.Exists():
		change.Action, change.Reason = tasks.Delete, "is no longer in the spec"
	}
	change.Reveals = !change.Quiet
	return change, nil
}
