package report

import (
	"cmp"
	"fmt"
	"time"

	"nodectl/state"
)

// Status is the node at a glance.
type Status struct {
	// Run brought the spec in force. It is null if that needed no change.
	Run  *int  `json:"run"`
	Spec *Spec `json:"spec"`
	// DriftUnknown says that some tasks were not compared: a run is open, or they could not be planned.
	DriftUnknown bool `json:"driftUnknown,omitempty"`
	// Open is a run that is going on or was interrupted, and Latest the newest that has ended.
	Open      *Report `json:"open,omitempty"`
	Latest    *Report `json:"latest,omitempty"`
	LastCheck *Check  `json:"lastCheck"`

	// Drift is what a repair would do now, cluster work aside.
	Drift   []Change       `json:"drift"`
	Owed    []Change       `json:"owed"`
	Failing []state.Streak `json:"failing,omitempty"`
	// HalfChangedBy is the number of a failed run that has left the node between two specs.
	HalfChangedBy int          `json:"stray,omitempty"`
	Held          []state.Hold `json:"held"`
	Pause         *state.Pause `json:"pause"`
	Trial         *Trial       `json:"trial"`

	Certificates []Expiry `json:"certificates"`
	Timer        Timer    `json:"timer"`
	Head         string   `json:"head"`
	Warnings     []string `json:"warnings,omitempty"`
}

// Check is the last time a run looked at the node, even if it found nothing to do.
type Check struct {
	Time        time.Time `json:"time"`
	Command     string    `json:"command"`
	Result      Result    `json:"result"`
	Drift       int       `json:"drift"`
	Note        string    `json:"note,omitempty"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
}

// Trial is a run that waits to be confirmed.
type Trial struct {
	Run      int       `json:"run"`
	Deadline time.Time `json:"deadline"`
}

// Expiry is when a certificate ends.
type Expiry struct {
	ID       string    `json:"id"`
	NotAfter time.Time `json:"notAfter"`
}

// Timer is the state of nodectl's own timer.
type Timer struct {
	Installed bool      `json:"installed"`
	Active    bool      `json:"active"`
	Next      time.Time `json:"next,omitzero"`
}

// Status prints a line for each thing worth knowing.
func (p *Printer) Status(s *Status, now time.Time) {
	switch {
	case s.Spec == nil:
		p.fact(plain, "In force", "nothing")
	case s.Run == nil:
		p.fact(plain, "In force", "spec "+s.Spec.String())
	default:
		p.fact(plain, "In force", fmt.Sprintf("run %d, spec %s", *s.Run, s.Spec))
	}
	if r := s.Latest; r != nil {
		p.fact(plain, "Last run", fmt.Sprintf("%d, %s by %s at %s: %s", *r.Run, r.Command, r.User, Stamp(r.Started), r.Result))
	}
	if c := s.LastCheck; c != nil {
		p.fact(plain, "Last check", fmt.Sprintf("%s (%s ago): %s", Stamp(c.Time), roughly(now.Sub(c.Time)), c.Result))
		p.fact(yellow, "", c.Note)
	}
	p.conditions(s)
	for _, cert := range s.Certificates {
		if left := cert.NotAfter.Sub(now); left > 0 {
			p.fact(plain, "Certificate", fmt.Sprintf("%s expires %s (in %s)", cert.ID, Stamp(cert.NotAfter), roughly(left)))
		} else {
			p.fact(red, "Certificate", fmt.Sprintf("%s expired %s", cert.ID, Stamp(cert.NotAfter)))
		}
	}
	p.fact(plain, "Timer", s.Timer.String())
	p.fact(faint, "Journal head", s.Head)
	for _, warning := range s.Warnings {
		p.fact(yellow, "Warning", warning)
	}
}

func (p *Printer) conditions(s *Status) {
	switch r := s.Open; {
	case r != nil && r.Result == Running:
		p.fact(cyan, "Running", fmt.Sprintf("run %d, %s by %s since %s", *r.Run, r.Command, r.User, Stamp(r.Started)))
	case r != nil && r.Result == Rebooting:
		p.fact(cyan, "Rebooting", fmt.Sprintf("run %d goes on after the boot", *r.Run))
	case r != nil:
		p.fact(red, "Interrupted", fmt.Sprintf("run %d; `nodectl resume` finishes it", *r.Run))
	case s.Spec != nil && len(s.Drift) == 0:
		p.fact(green, "Drift", "none")
	}
	const shown = 10
	for _, change := range s.Drift[:min(shown, len(s.Drift))] {
		p.fact(yellow, "Drift", fmt.Sprintf("%s (%s)", change.ID, change.Reason))
	}
	if more := len(s.Drift) - shown; more > 0 {
		p.fact(yellow, "Drift", fmt.Sprintf("and %d more; `nodectl plan` lists them", more))
	}
	for _, owed := range s.Owed {
		p.fact(yellow, "Owed", fmt.Sprintf("%s %s (%s)", owed.Action, owed.ID, owed.Reason))
	}
	for _, streak := range s.Failing {
		p.fact(red, "Failing", fmt.Sprintf("%s, %s: %s", streak.Of, count(streak.Count, "time"), streak.Message))
	}
	if s.HalfChangedBy != 0 {
		p.fact(red, "Half-changed", fmt.Sprintf("by run %d; `nodectl rollback` or `nodectl apply` ends that", s.HalfChangedBy))
	}
	for _, hold := range s.Held {
		subject := "spec " + Short(hold.Identity)
		if s.Spec != nil && s.Spec.Identity == hold.Identity {
			subject = "another version of the spec in force"
		}
		p.fact(yellow, "Held", fmt.Sprintf("%s: %s; `nodectl apply` lifts the hold", subject, hold.Reason))
	}
	if s.Pause != nil {
		p.fact(yellow, "Paused", PauseText(s.Pause))
	}
	if s.Trial != nil {
		p.fact(yellow, "Trial", fmt.Sprintf("run %d is reverted at %s unless you run `nodectl confirm`", s.Trial.Run, Stamp(s.Trial.Deadline)))
	}
}

// PauseText says who paused the timer, for how long and why.
func PauseText(pause *state.Pause) string {
	until := "`nodectl unpause`"
	if !pause.Until.IsZero() {
		until = Stamp(pause.Until)
	}
	return fmt.Sprintf("by %s until %s: %s", pause.User, until, cmp.Or(pause.Message, "no reason given"))
}

func (t Timer) String() string {
	switch {
	case t.Active && !t.Next.IsZero():
		return "active, next at " + Stamp(t.Next)
	case t.Active:
		return "active"
	case t.Installed:
		return "installed, not active"
	}
	return "not installed; `nodectl install` sets it up"
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day {
		return count(int(d/day), "day")
	}
	return d.Round(time.Second).String()
}
