package report

import (
	"cmp"
	"fmt"
	"strings"

	"nodectl/tasks"
)

// Outcome prints what a command did or would do. Problems and Conclusion follow it.
func (p *Printer) Outcome(r *Report) {
	for _, earlier := range r.Earlier {
		p.Outcome(earlier)
		p.Conclusion(earlier)
	}
	p.Changes(r.Changes)
	for _, skipped := range r.Skipped {
		p.line(faint, fmt.Sprintf("  skipped: %s %s (%s)", skipped.Action, skipped.ID, skipped.Reason))
	}
}

// Conclusion prints the line that sums a report up, and what to do next.
func (p *Printer) Conclusion(r *Report) {
	if summary := r.summary(); summary != "" {
		p.line(bold, summary)
	}
	if r.PlanID != "" && r.Result == Planned {
		p.line(plain, "Plan ID: "+r.PlanID)
	}
	p.notTakenBack(r)
	if r.Note != "" {
		p.block(plain, "", r.Note)
	}
}

func (p *Printer) notTakenBack(r *Report) {
	for _, lasting := range r.NotTakenBack {
		p.line(yellow, fmt.Sprintf("Not taken back: %s (%s).", lasting.ID, lasting.Reason))
	}
}

// Say prints a sentence.
func (p *Printer) Say(text string) { p.block(plain, "", text) }

// Problems prints a report's warnings and failures.
func (p *Printer) Problems(r *Report) {
	for _, earlier := range r.Earlier {
		p.Problems(earlier)
	}
	for _, warning := range r.Warnings {
		p.block(yellow, "", "warning: "+warning)
	}
	for _, failure := range r.Failures {
		message := failure.Message
		if !strings.Contains(message, failure.Task) {
			message = failure.Task + ": " + message
		}
		p.block(red, "", "error: "+message)
		if failure.Output != "" {
			p.block(plain, "  | ", failure.Output)
		}
	}
}

// Changes prints a line for each change, and below it what differs.
func (p *Printer) Changes(changes []Change) { p.changes(changes, false) }

func (p *Printer) changes(changes []Change, timed bool) {
	for i := range changes {
		change := &changes[i]
		c, head := yellow, "~ "+change.ID
		switch tasks.Action(change.Action) {
		case tasks.Create:
			c, head = green, "+ "+change.ID
		case tasks.Delete:
			c, head = red, "- "+change.ID
		case tasks.Restarted, tasks.Reloaded, tasks.Ran, tasks.Rebooted:
			c, head = cyan, "> "+change.Action+" "+change.ID
		case tasks.Update:
		}
		p.write(c, head)
		p.line(plain, change.remarks(timed))
		if timed && change.Error != "" {
			p.block(red, "    ", change.Error)
		}
		for _, field := range change.Fields {
			p.line(plain, "    "+field.String())
		}
		for _, diff := range change.Diffs {
			p.diff(diff)
		}
	}
}

func (c *Change) remarks(timed bool) string {
	var text string
	if reason := c.Reason; c.Drift {
		text = " (drift: " + reason + ")"
	} else if reason != "" {
		text = " (" + reason + ")"
	}
	switch {
	case timed && c.Seconds > 0:
		text += fmt.Sprintf(" [%s, %.3fs]", c.Result, c.Seconds)
	case c.Result != "" && (timed || c.Result != Done):
		text += " [" + string(c.Result) + "]"
	}
	return text
}

func (f Field) String() string {
	if f.Before == "" {
		return f.Name + ": " + f.After
	}
	return f.Name + ": " + f.Before + " -> " + cmp.Or(f.After, "none")
}

func (p *Printer) diff(diff Diff) {
	if diff.Unified == "" {
		p.line(faint, fmt.Sprintf("    %s: content not shown (%s)", diff.Name, diff.Omitted))
		return
	}
	for i, line := range strings.Split(strings.TrimSuffix(diff.Unified, "\n"), "\n") {
		c := plain
		switch {
		case i < 2:
			c = faint
		case strings.HasPrefix(line, "+"):
			c = green
		case strings.HasPrefix(line, "-"):
			c = red
		case strings.HasPrefix(line, "@@"):
			c = cyan
		}
		p.line(c, "    "+line)
	}
}

func (r *Report) summary() string {
	switch {
	case r.Result == Planned:
		return "Plan: " + r.tally([6]string{"to create", "to update", "to delete", "to restart", "to reload", "to run"}) + "."
	case r.Run == nil && r.Result == Unchanged && r.Error == nil:
		return "Nothing to do."
	case r.Run == nil:
		return ""
	case r.Result == RolledBack && len(r.NotTakenBack) > 0:
		return fmt.Sprintf("Run %d failed and was undone, except for what follows.", *r.Run)
	case r.Result == RolledBack:
		return fmt.Sprintf("Run %d failed and was undone: the node is as it was.", *r.Run)
	case r.Result == Interrupted:
		return fmt.Sprintf("Run %d was interrupted.", *r.Run)
	case r.Result == Rebooting && r.Error != nil:
		return fmt.Sprintf("Run %d has a failure, and goes on after a reboot.", *r.Run)
	case r.Result == Rebooting:
		return fmt.Sprintf("Run %d goes on after a reboot.", *r.Run)
	case r.Result == Partial:
		return fmt.Sprintf("Run %d: the node's part is done, and cluster work failed.", *r.Run)
	case r.Result == Failed && (!r.Harmless || !r.changedAnything()):
		return fmt.Sprintf("Run %d failed.", *r.Run)
	}
	return fmt.Sprintf("Run %d applied: %s.", *r.Run, r.tally([6]string{"created", "updated", "deleted", "restarted", "reloaded", "run"}))
}

func (r *Report) changedAnything() bool {
	for i := range r.Changes {
		if r.Changes[i].Result == Done {
			return true
		}
	}
	return false
}

func (r *Report) tally(words [6]string) string {
	counts := map[tasks.Action]int{}
	for i := range r.Changes {
		counts[tasks.Action(r.Changes[i].Action)]++
	}
	var parts []string
	for i, action := range [6]tasks.Action{tasks.Create, tasks.Update, tasks.Delete, tasks.Restarted, tasks.Reloaded, tasks.Ran} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], words[i]))
		}
	}
	if counts[tasks.Rebooted] > 0 {
		parts = append(parts, "a reboot")
	}
	text := cmp.Or(strings.Join(parts, ", "), "only actions left over from an earlier run")
	if drift := r.DriftCount(); drift > 0 {
		text += fmt.Sprintf(" (%d from drift)", drift)
	}
	return text
}
