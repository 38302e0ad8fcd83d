package loader

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/state"
	"nodectl/tasks"
)

// OmittedSources describes what a spec releases because -f names only some of the sources in force.
// It returns "" if no source is left out, if all were replaced, or if nothing would be released.
func (l *Loader) OmittedSources(ctx context.Context, loaded *Loaded, inForce state.Spec) string {
	omitted := omittedSources(inForce.Sources, loaded.Spec.Sources)
	if len(omitted) == 0 || loaded.Goal == nil {
		return ""
	}
	// If the spec in force cannot be read, the run fails on that and says so.
	before, _ := l.env.Executor.Stored(ctx, l.env.Reader, inForce)
	released := releasedTasks(before, loaded.Goal)
	if len(released) == 0 {
		return ""
	}
	const shown = 5
	list := strings.Join(released[:min(shown, len(released))], ", ")
	if more := len(released) - shown; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("-f names the whole spec, and leaves out %s, which the spec in force was read from: that releases %s",
		strings.Join(omitted, ", "), list)
}

// omittedSources returns nothing if the two lists have nothing in common, since that is a deliberate swap.
func omittedSources(before, now []string) []string {
	var omitted []string
	related := false
	for _, old := range before {
		kept := slices.ContainsFunc(now, func(source string) bool { return covers(source, old) })
		partlyKept := slices.ContainsFunc(now, func(source string) bool { return covers(old, source) })
		related = related || kept || partlyKept
		switch {
		case kept:
		case partlyKept:
			omitted = append(omitted, "the rest of "+old)
		default:
			omitted = append(omitted, old)
		}
	}
	if !related {
		return nil
	}
	return omitted
}

// covers reports whether reading one source also reads another: it is the same, or a file in that folder.
func covers(source, other string) bool {
	return source == other || filepath.IsAbs(other) && source == filepath.Dir(other)
}

func releasedTasks(before, now tasks.Set) []string {
	declared := make(map[tasks.ID]bool, len(now))
	for i := range now {
		declared[now[i].ID] = true
	}
	var released []string
	for i := range before {
		if task := &before[i]; !declared[task.ID] && !task.Implicit && task.PartOf == "" {
			released = append(released, string(task.ID))
		}
	}
	return released
}

// omittedVariables warns of variables that fall back to the spec's own values because -f was repeated without them.
func omittedVariables(inForce, now state.Spec) (warnings []string) {
	omitted := slices.DeleteFunc(slices.Clone(inForce.Variables), func(name string) bool { return slices.Contains(now.Variables, name) })
	if !slices.Equal(inForce.Sources, now.Sources) {
		return nil
	}
	if len(omitted) > 0 {
		warnings = append(warnings, fmt.Sprintf("the spec in force was given a value for %s, and this one is not: with -f, nodectl forgets earlier --set and --secret flags",
			strings.Join(omitted, ", ")))
	}
	if len(now.VarsFiles) < len(inForce.VarsFiles) {
		warnings = append(warnings, fmt.Sprintf("the spec in force was given --vars %s, and this one has fewer: with -f, nodectl forgets earlier --vars flags",
			strings.Join(inForce.VarsFiles, ", ")))
	}
	return warnings
}
