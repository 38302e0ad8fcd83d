package account

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
	"nodectl/tasks/internal/parts"
)

// Diff implements tasks.Desired.
func (u *User) Diff(s tasks.Situation) (tasks.Change, error) {
	now := userOf(s.Observed)
	to := now.plan.to
	change := tasks.Change{Warnings: now.plan.warnings}
	switch {
	case u.Absent && now.Exists && now.UID == 0:
		return change, errors.New("it has the UID 0, and nodectl does not remove the superuser")
	case u.Absent && now.Exists:
		// The keys that nodectl added go too. They would otherwise open the home to whoever has it next.
		from := now.withoutSettings()
		from.Settings = onlyKeys(now.Settings)
		return tasks.Change{Action: tasks.Delete, Reason: "it must not exist; its home folder stays", From: from, To: &userState{Settings: onlyKeys(to.Settings)}, Reveals: true}, nil
	case u.Absent:
		return change, nil
	case now.plan.problem != nil:
		return change, now.plan.problem
	case now.plan.missing != nil && (s.Final || len(s.Upstream) == 0):
		return change, fmt.Errorf("%w; declare it under `groups`", now.plan.missing)
	case now.Same(to):
		return change, nil
	}
	change.Action, change.Reason, change.To, change.Reveals = tasks.Update, difference(now, to), to, true
	if !now.Exists {
		change.Action, change.Reason = tasks.Create, "it does not exist"
	}
	change.Deferred = now.plan.missing != nil
	if !rootfs.CanOwn(to.UID, to.GID) && slices.ContainsFunc(to.Settings, func(p parts.Part[setting]) bool { return p.Key.isOnDisk() }) {
		change.Skipped = []tasks.Skip{{Action: tasks.Update, Reason: "chown of its home needs root"}}
	}
	if extended, grown := historyOf(s.Past).Extended(now.Settings, nil); s.Past.Found() != nil && grown && !now.plan.returns {
		found := *userOf(s.Past.Found())
		found.Settings = extended
		change.Found = &found
	}
	return change, nil
}

func (s *userState) withoutSettings() *userState {
	return &userState{Exists: s.Exists, UID: s.UID, GID: s.GID, Record: s.Record, OwnGroup: s.OwnGroup}
}

func onlyKeys(all settings) settings {
	return slices.DeleteFunc(slices.Clone(all), func(p parts.Part[setting]) bool { return !p.Key.isOnDisk() || p.Key.Field == homeFolder })
}

func difference(from, to *userState) string {
	var reasons []string
	for _, part := range to.Settings.Differing(from.Settings) {
		switch {
		case part.Key.Field == keysFolder || part.Key.Field == keysFile:
		case part.Leaving:
			reasons = append(reasons, part.Key.String()+" is no longer declared")
		case part.Value == present:
			reasons = append(reasons, part.Key.String()+" is missing")
		default:
			reasons = append(reasons, part.Key.String()+" differs")
		}
	}
	if len(reasons) == 0 {
		return "its file of SSH keys is no longer needed"
	}
	return strings.Join(reasons, ", ")
}

// Release removes a user that nodectl created, brings back one that it removed, and otherwise gives back what it set.
func (*userKind) Release(s tasks.Situation) (tasks.Change, error) {
	now, found, last := userOf(s.Observed), userOf(s.Past.Found()), userOf(s.Past.Last())
	change := tasks.Change{Warnings: now.plan.warnings, To: now.plan.to}
	switch {
	case s.Past.Found() == nil || now.Exists != last.Exists || now.UID != last.UID:
		// Others have removed the user, or made another of the same name.
		return tasks.Change{}, nil
	case !found.Exists && now.Exists:
		change.Action, change.Reason, change.Encloses = tasks.Delete, "it left the spec, and nodectl created it", true
		change.To = &userState{Settings: now.plan.to.Settings}
	case found.Exists && !now.Exists && found.Record != "":
		change.Action, change.Reason, change.To, change.Reveals = tasks.Create, "it left the spec, and is put back as it was found", found.withoutSettings(), true
	case !now.Same(now.plan.to):
		change.Action, change.Reason, change.Encloses = tasks.Update, "it left the spec, and is put back as it was found", true
	}
	return change, nil
}
