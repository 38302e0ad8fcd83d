package packages

import (
	"cmp"
	"slices"

	"nodectl/internal/node/pkgmanager"
	"nodectl/tasks"
)

const offline = "packages are not changed under --root"

// Diff says only whether something has to change. Join works out what.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	now := stateOf(s.Observed)
	if s.Offline {
		action := tasks.Create
		if d.Absent {
			action = tasks.Delete
		}
		return tasks.Change{Skipped: []tasks.Skip{{Action: action, Reason: offline}}}, nil
	}
	to := now.Package
	if to.Broken = false; !d.accepts(to, now) {
		to = pkgmanager.Package{Name: to.Name, Held: to.Held}
		if !d.Absent {
			to.Version = cmp.Or(d.Version, "(not yet known)")
		}
	}
	to.Held = *cmp.Or(d.Hold, &to.Held) && !d.Absent
	change := describe(now.Package, to)
	if change.Action == "" {
		return change, nil
	}
	change.To = &state{Package: to}
	change.Deferred = !s.Final && slices.ContainsFunc(s.Upstream, func(up tasks.Upstream) bool { return slices.Contains(d.Repositories, up.ID) })
	if change.Deferred {
		change.Reason += "; what comes along is known once the repositories are in place"
	}
	return change, nil
}

// describe returns a change with no action if two packages are alike.
func describe(from, to pkgmanager.Package) tasks.Change {
	change := tasks.Change{Action: tasks.Update, Reveals: true}
	switch {
	case !from.Installed() && to.Installed():
		change.Action, change.Reason = tasks.Create, "it is not installed"
	case from.Installed() && !to.Installed():
		change.Action, change.Reason = tasks.Delete, "it must not be installed"
	case from.Version != to.Version:
		change.Reason = "version differs"
	case from.Broken && !to.Broken:
		change.Reason = "its installation was not finished"
	case from.Held != to.Held:
		// Nothing that runs is affected.
		change.Reason, change.Quiet, change.Reveals = "hold differs", true, false
	default:
		return tasks.Change{}
	}
	return change
}

// Release removes a package that nodectl installed, installs one that it removed, and puts a hold back.
// A version stays, since dropping a pin must not downgrade. Join decides what a rollback changes.
func (*kind) Release(s tasks.Situation) (tasks.Change, error) {
	now, found, last := stateOf(s.Observed).Package, stateOf(s.Past.Found()).Package, stateOf(s.Past.Last()).Package
	if s.Rollback || s.Offline || s.Past.Last() == nil {
		return tasks.Change{}, nil
	}
	to := now
	switch {
	case now.Installed() != last.Installed():
	case now.Installed() != found.Installed():
		to = found
	case now.Held == last.Held:
		to.Held = found.Held
	}
	change := describe(now, to)
	if change.Action != "" {
		change.Reason, change.To = releaseReason, &state{Package: to}
	}
	// Configuration files and dependencies may stay too, so a rollback has to look again.
	change.Remains = found.Version != last.Version
	return change, nil
}

const releaseReason = "it left the spec, and is put back as it was found"
