package packages

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"nodectl/internal/node/pkgmanager"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// blame gives an error of the package manager to the task whose package it names, if there is one.
func (t *transaction) blame(err error) error {
	words := strings.FieldsFunc(err.Error(), func(c rune) bool { return strings.ContainsRune(" '\";:,", c) })
	for i := range t.Parts {
		part := &t.Parts[i]
		name := t.nameOf(part)
		if part.Change.Action != "" && (slices.Contains(words, name) || slices.Contains(words, name+"-"+desiredOf(part.Want).Version)) {
			part.Err = errors.New(strings.TrimSuffix(err.Error(), ".") + "; check its name and version, and the node's repositories")
			return nil
		}
	}
	return err
}

func (t *transaction) withFile(p pkgmanager.Package) pkgmanager.Package {
	p.File = t.files[p.String()]
	return p
}

// rewrite gives each task its share of the target. The first that changes also carries the packages of no task.
func (t *transaction) rewrite(ctx context.Context) error {
	along := maps.Clone(t.target)
	var changing []*tasks.Part
	for i := range t.Parts {
		part := &t.Parts[i]
		if t.rewritePart(part); part.Change.Action != "" {
			changing = append(changing, part)
			delete(along, t.nameOf(part))
		}
	}
	if len(changing) == 0 && len(along) > 0 {
		// Only what once came along with a task is left to change.
		part := &t.Parts[max(slices.IndexFunc(t.Parts, func(part tasks.Part) bool { return part.Want == nil }), 0)]
		part.Change.Action, part.Change.Reason, part.Change.Quiet, part.Change.Reveals = tasks.Update, "what came with it is taken back", true, true
		changing = append(changing, part)
	}
	if len(changing) == 0 {
		t.Parts[0].Change.Warnings = t.warnings
		return nil
	}
	first := &changing[0].Change
	from, to := stateOf(first.From), stateOf(first.To)
	for _, name := range slices.Sorted(maps.Keys(along)) {
		from.Along, to.Along = append(from.Along, t.withFile(t.installed.Get(name))), append(to.Along, t.withFile(along[name]))
	}
	first.Reason, first.Warnings = first.Reason+summary(from.Along, to.Along), t.warnings
	for _, part := range changing {
		rememberFound(part, from.Along)
	}
	return t.chooseQuietUnits(ctx, changing, from, to)
}

func (t *transaction) rewritePart(part *tasks.Part) {
	name := t.nameOf(part)
	from, to := &state{Package: t.withFile(t.installed.Get(name))}, &state{Package: t.withFile(t.after(name))}
	for _, known := range t.knownSources(part) {
		for _, side := range []*state{from, to} {
			if known.Source != "" && known.Package.Version == side.Package.Version {
				side.Source = known.Source
			}
		}
	}
	change := describe(from.Package, to.Package)
	switch {
	case change.Action == "":
	case part.Want == nil && (t.Rollback || part.Change.Action != ""):
		change.Reason = releaseReason
	case t.Rollback:
		change.Reason = "it is put back as it was"
	case part.Change.Action == "" || part.Change.Quiet && !change.Quiet:
		change.Reason = "other packages need this change"
	}
	change.From, change.To, change.Remains = from, to, part.Change.Remains
	part.Change = change
}

// rememberFound adds what comes along to what a task found, so that its release can take that away again.
func rememberFound(part *tasks.Part, along []pkgmanager.Package) {
	found := *stateOf(part.Change.From)
	if found.Along, found.Quiet = nil, nil; part.Past.Found() != nil {
		found = *stateOf(part.Past.Found())
	}
	if from := stateOf(part.Change.From).Package; found.Package.File == "" && found.Package.Version == from.Version {
		found.Package.File = from.File
	}
	for _, p := range along {
		if !slices.ContainsFunc(found.Along, func(known pkgmanager.Package) bool { return known.Name == p.Name }) {
			found.Along = append(slices.Clip(found.Along), p)
		}
	}
	if part.Want != nil {
		part.Change.Found = &found
	}
}

// summary says what else a transaction does.
func summary(from, to []pkgmanager.Package) string {
	var installed, changed, removed, forgotten []string
	for i, p := range to {
		switch {
		case p.Installed() && from[i].Installed():
			changed = append(changed, p.Name)
		case p.Installed():
			installed = append(installed, p.Name)
		case from[i].Installed():
			removed = append(removed, p.Name)
		default:
			forgotten = append(forgotten, p.Name)
		}
	}
	clause := func(lead string, names []string) string {
		if len(names) == 0 {
			return ""
		}
		return "; " + lead + " " + strings.Join(names, ", ")
	}
	return clause("also installed:", installed) + clause("also changed:", changed) + clause("also removed:", removed) +
		clause("configuration files removed:", forgotten)
}

// chooseQuietUnits keeps maintainer scripts from starting a declared unit that is down, and
// from restarting one that nodectl restarts itself. Other units are left to their packages.
func (t *transaction) chooseQuietUnits(ctx context.Context, changing []*tasks.Part, from, to *state) error {
	var units []string
	for _, part := range t.Parts {
		units = append(units, desiredOf(part.Want).Units...)
	}
	slices.Sort(units)
	if units = slices.DeleteFunc(slices.Compact(units), systemd.IsTemplate); len(units) == 0 || t.Preview {
		return nil
	}
	statuses, err := t.systemd.Statuses(ctx, units)
	for i, status := range statuses {
		if !status.Up() {
			from.Quiet = append(from.Quiet, units[i])
		}
	}
	to.Quiet = slices.Clone(from.Quiet)
	for _, part := range changing {
		if !part.Change.Quiet {
			to.Quiet = append(to.Quiet, desiredOf(part.Want).Restarts...)
		}
	}
	return err
}
