package addon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/remote/channel"
	"nodectl/tasks"
)

const needsCluster = "it needs a cluster"

// Diff turns what Observe found into a change.
func (a *Addon) Diff(s tasks.Situation) (tasks.Change, error) {
	seen := stateOf(s.Observed)
	ahead := seen.outlook
	switch {
	case s.Offline && len(a.Entries) > 0:
		return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Create, Reason: needsCluster}}}, nil
	case ahead == nil:
		return tasks.Change{}, nil
	}
	change := tasks.Change{Warnings: ahead.warnings}
	if ahead.Entry == nil {
		return change, nil
	}
	reasons := seen.reasons(stateOf(s.Past.Last()))
	if len(reasons) == 0 {
		return change, nil
	}
	if ahead.rejected != "" && !s.Requested {
		return change, fmt.Errorf("this manifest failed, and the earlier one was put back; change it, or run `nodectl apply` to try it again: %s", ahead.rejected)
	}
	to := seen.goal()
	if refusal := errors.Join(ahead.refusals...); refusal != nil {
		if !seen.lacksPKI() {
			return change, refusal
		}
		to.Work.Refusal = refusal.Error()
		change.Warnings = append(slices.Clone(change.Warnings), to.Work.Refusal)
	}
	change.Action, change.Reason, change.To = tasks.Update, strings.Join(reasons, "; "), to
	if seen.Record == nil && (!seen.Exists || stateOf(s.Past.Last()).Record == nil) {
		change.Action = tasks.Create
	}
	if stateOf(s.Past.Found()).Unseen {
		change.Found = seen
	}
	return change, nil
}

func (s *state) lacksPKI() bool { return s.outlook.Entry.NeedsPKI && !s.PKI }

// reasons lists why a declared addon needs work.
func (s *state) reasons(last *state) []string {
	ahead := s.outlook
	var reasons []string
	switch entry := ahead.Entry; {
	case s.Record == nil && !s.Exists:
		return []string{"not installed"}
	case s.Record == nil:
		reasons = append(reasons, "no version is recorded")
	case entry.Replaces(s.Record) && entry.NeedsRollingUpdate != "":
		reasons = append(reasons, fmt.Sprintf("another version is installed, so nodes (%s) get marked for a rolling update", entry.NeedsRollingUpdate))
	case entry.Replaces(s.Record):
		reasons = append(reasons, "another version is installed")
	}
	reasons = slices.Concat(reasons, mention(ahead.missing, "missing"), mention(ahead.differing, "different"),
		mention(ahead.received, "to be taken over from another addon"), mention(ahead.toDelete, "to be pruned"))
	if ahead.unready && len(reasons) == 0 {
		reasons = append(reasons, "its workloads have not been seen ready since they changed")
	}
	if s.lacksPKI() {
		reasons = append(reasons, "its CA or Issuer is missing")
	}
	if last.Tracked && !s.Tracked {
		reasons = append(reasons, "its inventory is missing")
	}
	return reasons
}

func mention(refs []channel.Ref, condition string) []string {
	switch len(refs) {
	case 0:
		return nil
	case 1:
		return []string{fmt.Sprintf("%s is %s", refs[0], condition)}
	}
	return []string{fmt.Sprintf("%s and %d more are %s", refs[0], len(refs)-1, condition)}
}

// goal is the state that the work ahead leads to.
func (s *state) goal() *state {
	ahead := s.outlook
	to := &state{Namespace: s.Namespace, Inherited: s.Inherited, Texts: ahead.texts, Work: new(ahead.work)}
	if ahead.Entry == nil {
		to.Exists, to.Tracked = ahead.kept > 0, ahead.kept > 0
		return to
	}
	entry := *ahead.Entry
	// The prune spec is long and no longer needed, so it stays out of the journal.
	entry.Prune = channel.Prune{}
	to.Work.Entry, to.Record, to.Manifest, to.Ceded = &entry, entry.Record(), entry.Manifest, ahead.ceded
	to.Exists, to.Tracked, to.PKI = true, true, s.PKI || entry.NeedsPKI
	return to
}

// Release uninstalls an addon that has left the spec if the spec allows that.
// Otherwise the addon stays owned, with a warning, so that a later spec can allow it.
func (*Kind) Release(s tasks.Situation) (tasks.Change, error) {
	seen := stateOf(s.Observed)
	ahead := seen.outlook
	if s.Offline && s.ID != SettingsID && !stateOf(s.Past.Last()).Unseen {
		return tasks.Change{Retain: true, Skipped: []tasks.Skip{{Action: tasks.Delete, Reason: needsCluster}}}, nil
	}
	if ahead == nil || ahead.failure == nil && !seen.Exists {
		return tasks.Change{}, nil
	}
	found := stateOf(s.Past.Found())
	former, _ := s.Previous.(*Addon)
	allowed := ahead.settings.RemoveOrphans || former != nil && former.Retire != nil
	stay := func(format string, args ...any) (tasks.Change, error) {
		return tasks.Change{Retain: true, Warnings: []string{fmt.Sprintf(format, args...)}}, nil
	}
	switch {
	case s.Rollback && (found.Exists || found.Unseen):
		// It was there before nodectl, and no earlier manifest is known.
		return tasks.Change{}, nil
	case s.Rollback && !allowed && !s.MayUninstall:
		return stay("the earlier spec does not have it, and it stays installed: to uninstall it, roll back with --cluster, --allow-release and --to")
	case !s.Rollback && !allowed:
		return stay("it has left the spec and stays installed: set addons.removeOrphans to uninstall it, or run `nodectl forget %s`", s.ID)
	case ahead.failure != nil:
		return tasks.Change{}, ahead.failure
	case ahead.neededBy != "":
		return stay("it has left the spec and stays installed for as long as %s", ahead.neededBy)
	}
	change := tasks.Change{Retain: ahead.kept > 0, Warnings: ahead.warnings}
	if ahead.kept == 0 || len(ahead.toDelete) > 0 || seen.Record != nil {
		change.Action, change.Reason, change.To = tasks.Delete, "it has left the spec", seen.goal()
	}
	return change, nil
}
