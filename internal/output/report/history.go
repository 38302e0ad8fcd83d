package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Runs prints a table of runs.
func (p *Printer) Runs(runs []*Report) {
	if len(runs) == 0 {
		p.line(plain, "No runs.")
		return
	}
	const row = "%-5v %-24s %-10s %-12s %-10s %7v  %s"
	p.line(bold, fmt.Sprintf(row, "RUN", "STARTED", "COMMAND", "RESULT", "USER", "CHANGES", "MESSAGE"))
	for _, r := range runs {
		c, message := plain, r.Message
		if r.Error != nil {
			failure, _, more := strings.Cut(r.Error.Message, "\n")
			if more {
				failure += " ..."
			}
			c, message = red, cmp.Or(message, strings.TrimPrefix(r.Error.Task+": "+failure, ": "))
		}
		if r.Spec != nil && r.Spec.Commit != "" {
			hash, state, _ := strings.Cut(r.Spec.Commit, "-")
			message = "[" + strings.TrimSpace(Short(hash)+" "+state) + "] " + message
		}
		if r.Repeats > 0 {
			message += fmt.Sprintf(" (and %s more)", count(r.Repeats, "time"))
		}
		p.line(c, strings.TrimRight(fmt.Sprintf(row, *r.Run, Stamp(r.Started), r.Command, r.Result, r.User, r.Changed, message), " "))
	}
}

// Run prints a recorded run in full.
func (p *Printer) Run(r *Report) {
	p.line(bold, fmt.Sprintf("Run %d: %s, %s", *r.Run, r.Command, r.Result))
	p.fact(plain, "Started", Stamp(r.Started))
	if !r.Finished.IsZero() {
		p.fact(plain, "Took", r.Finished.Sub(r.Started).String())
	}
	p.fact(plain, "User", r.User)
	p.fact(plain, "Message", r.Message)
	p.fact(plain, "Spec", r.Spec.String())
	p.fact(plain, "Version", r.Version)
	if r.Resumes > 0 {
		p.fact(yellow, "Resumed", count(r.Resumes, "time"))
	}
	if r.Repeats > 0 {
		p.fact(yellow, "Repeated", count(r.Repeats, "time")+", last at "+Stamp(r.LastRepeat))
	}
	if !r.TrialDeadline.IsZero() {
		p.fact(plain, "Trial", "until "+Stamp(r.TrialDeadline))
	}
	p.changes(r.Changes, true)
	for _, skipped := range r.Skipped {
		p.line(faint, fmt.Sprintf("  skipped: %s %s (%s)", skipped.Action, skipped.ID, skipped.Reason))
	}
	p.notTakenBack(r)
	p.Problems(r)
}

// Story prints several runs in full.
func (p *Printer) Story(runs []*Report) {
	if len(runs) == 0 {
		p.line(plain, "No runs.")
	}
	for i, r := range runs {
		if i > 0 {
			p.line(plain, "")
		}
		p.Run(r)
	}
}

func (s *Spec) String() string {
	if s == nil {
		return "empty"
	}
	text := Short(s.Identity) + " from " + strings.Join(s.Sources, ", ")
	if s.Commit != "" {
		text += " at commit " + s.Commit
	}
	if len(s.VarsFiles) > 0 {
		text += " with --vars " + strings.Join(s.VarsFiles, ", ")
	}
	if len(s.Variables) > 0 {
		text += " with --set " + strings.Join(s.Variables, ", ")
	}
	return text
}

// Note is a recorded command that has no run number, since it changed nothing on the node.
type Note struct {
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	User    string    `json:"user"`
	Message string    `json:"message"`
	What    string    `json:"what"`
}

// Notes prints a line for each note.
func (p *Printer) Notes(notes []Note) {
	if len(notes) == 0 {
		p.line(plain, "No notes.")
	}
	for _, note := range notes {
		p.line(plain, strings.TrimSpace(fmt.Sprintf("%-24s %-10s %-10s %s  %s", Stamp(note.Time), note.Command, note.User, note.What, note.Message)))
	}
}

// Comparison is what differs between the node after one run and after another.
type Comparison struct {
	From    int      `json:"from"`
	To      int      `json:"to"`
	Changes []Change `json:"changes"`
}

// Comparison prints the differences.
func (p *Printer) Comparison(c *Comparison) {
	p.Changes(c.Changes)
	p.line(bold, fmt.Sprintf("%s between run %d and run %d.", count(len(c.Changes), "difference"), c.From, c.To))
}

// SpecComparison is what differs between two specs.
type SpecComparison struct {
	From    string   `json:"from"`
	To      string   `json:"to"`
	Changes []Change `json:"changes"`
}

// SpecComparison prints the differences.
func (p *Printer) SpecComparison(c *SpecComparison) {
	p.Changes(c.Changes)
	p.line(bold, fmt.Sprintf("%s between %s and %s.", count(len(c.Changes), "difference"), c.From, c.To))
}
