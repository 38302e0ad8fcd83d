package file

import (
	"cmp"
	"errors"
	"fmt"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
)

// Diff implements tasks.Desired.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	var change tasks.Change
	now := observedIn(s)
	if isTree(s.ID) {
		return change, nil
	}
	if d.Embeds != nil {
		return d.diffEmbedding(s, now)
	}
	to := d.releaseToParent(s, now)
	if to == nil {
		if now.around.excused || d.Parent && now.around.leadsToFolder && !d.succeedsOwn(s, now) {
			return d.asItIs(s, now, change), nil
		}
		to = d.goal(s, now)
		if to.Exists() {
			if err := setOwner(s, *now.around.owner, to, &change); err != nil {
				return tasks.Change{}, err
			}
		}
	}
	if now.Same(to) && len(to.Tree) == 0 && !change.Deferred {
		return d.asItIs(s, now, change), nil
	}
	if err := cmp.Or(now.mayChangeTo(to), d.mayTakePlace(s, now, to, &change)); err != nil {
		return tasks.Change{}, err
	}
	if s.Offline && d.vets(now, to) {
		change.Skipped = append(change.Skipped, tasks.Skip{Action: tasks.Ran, Reason: "validate is not run under --root"})
	}
	describe(s, d, now, to, &change)
	if to.Secrecy == tasks.Secret && d.Mode == nil && now.Type == rootfs.File && to.Digest != "" && to.Mode&0o004 != 0 && !to.Private {
		change.Warnings = append(change.Warnings, "it is secret, and keeps a mode that lets all users read it; give `mode: \"0600\"`, or the mode that is meant")
	}
	if found := remember(s.Past, stateOf(change.From), to); found != nil {
		change.Found = found
	}
	if here := visitsOf(s.Past, now).at(now.Place); d.IfExists && here != nil && !here.Found.Exists() {
		// The path has appeared since, and is not nodectl's to remove.
		change.Found = change.From
	}
	change.From = stateOf(change.From).shared()
	return change, nil
}

// asItIs completes a change with no action. A new declaration may make the journal record the observed state.
func (d *Desired) asItIs(s tasks.Situation, now *state, change tasks.Change) tasks.Change {
	if desiredOf(s.Previous) != d && s.Past.Last() != nil {
		seen := now.recorded()
		remember(s.Past, now.recorded(), seen)
		change.From = seen
	}
	return change
}

// setOwner gives to the declared owner and group, or notes in change why not, or not yet.
func setOwner(s tasks.Situation, declared owner.Lookup, to *state, change *tasks.Change) error {
	decision, err := declared.Decide(s, owner.IDs{UID: to.UID, GID: to.GID})
	if err != nil {
		return err
	}
	to.UID, to.GID, to.pendingOwner = decision.UID, decision.GID, decision.Pending
	change.Skipped = append(change.Skipped, decision.Skipped...)
	if decision.Wait != "" {
		change.Deferred, change.Reason = true, decision.Wait
	}
	return nil
}

// goal is the declared state, but for the owner, with what the spec leaves out filled in.
func (d *Desired) goal(s tasks.Situation, now *state) *state {
	to := &state{Entry: d.defaults(s, now), Secrecy: d.Secrecy}
	to.Digest, to.Target = d.Digest, d.Target
	if d.Mode != nil && d.Type != rootfs.Symlink && d.Type != rootfs.Absent {
		to.Mode = *d.Mode
	}
	if now.around.wantsKey {
		to.Secrecy = tasks.Secret
	}
	return to
}

func (d *Desired) defaults(s tasks.Situation, now *state) rootfs.Entry {
	if now.Type == d.Type {
		return now.Entry
	}
	// What was deleted by hand comes back as private as it was.
	if last := stateOf(s.Past.Last()); last != nil && last.Type == d.Type {
		return last.Entry
	}
	fresh := rootfs.Entry{Type: d.Type}
	if d.Type == rootfs.Absent {
		return fresh
	}
	// Until it is known that the declared ones can be had, a new path is the running user's.
	fresh.UID, fresh.GID = now.around.owner.Self.UID, now.around.owner.Self.GID
	switch {
	case d.Type == rootfs.Directory:
		fresh.Mode = 0o755
	case d.Type == rootfs.File && (d.Secrecy == tasks.Secret || now.around.wantsKey):
		fresh.Mode = 0o600
	case d.Type == rootfs.File:
		fresh.Mode = 0o644
	}
	return fresh
}

// succeedsOwn reports whether a parent takes over from a path of nodectl's making that is to be released.
func (d *Desired) succeedsOwn(s tasks.Situation, now *state) bool {
	previous := desiredOf(s.Previous)
	return previous != nil && !previous.Parent && !previous.Keep && !s.Rollback && isOwn(s.Past, now)
}

// mayTakePlace refuses to destroy what the spec has not given up, or what could not be brought back.
func (d *Desired) mayTakePlace(s tasks.Situation, now, to *state, change *tasks.Change) error {
	switch {
	case !now.Exists():
		return nil
	case now.Type == rootfs.Special:
		return errors.New("it is a device, pipe or socket, which a rollback could not bring back; remove it by hand")
	case now.Type == to.Type && now.around.mountPoint && !d.InPlace:
		return errors.New("it is a mount point, which a rename cannot replace; set `inPlace: true` to write into it")
	case now.Type == to.Type:
		return nil
	case to.Exists() && !d.Replace && !s.Rollback && !isOwn(s.Past, now):
		if d.Parent {
			return fmt.Errorf("it is %s, and a folder is needed there; declare it with `type: directory` and `replace: true`, or use another path", nounOf(now))
		}
		return fmt.Errorf("it is %s, not %s; set `replace: true` to replace it", now.Type.Noun(), to.Type.Noun())
	case !now.around.mountPoint && len(now.around.children) == 0:
		return nil
	}
	// What is in it or on it may be leaving the spec in this very run.
	if last := stateOf(s.Past.Last()); !s.Final && last != nil && last.Type == rootfs.Directory {
		change.Deferred = true
		return nil
	}
	if now.around.mountPoint {
		return errors.New("it is a mount point; unmount it first")
	}
	if s.Rollback {
		return fmt.Errorf("the folder holds %s, which the rollback may not remove; move that away first", some(now.around.children))
	}
	return fmt.Errorf("the folder holds %s; set `replace: true` to remove it with all in it, which a rollback brings back", some(now.around.children))
}

func nounOf(notFolder *state) string {
	if notFolder.Type == rootfs.Symlink {
		return "a symlink that leads to no folder"
	}
	return notFolder.Type.Noun()
}

func some(names []string) string {
	if len(names) == 1 {
		return fmt.Sprintf("%q", names[0])
	}
	return fmt.Sprintf("%q and %d more", names[0], len(names)-1)
}
