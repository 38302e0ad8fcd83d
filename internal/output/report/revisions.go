package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Pushed is the result of a push or a rollback that has changed a fleet's revision.
const Pushed Result = "pushed"

// FleetPush is what `fleet push` or `fleet rollback` did.
type FleetPush struct {
	Fleet    string `json:"fleet"`
	Result   Result `json:"result"`
	Revision string `json:"revision"`
	// Number is that of the entry in the history, and ReturnsTo that of the one which a rollback went back to.
	Number    int `json:"number"`
	ReturnsTo int `json:"returnsTo,omitempty"`
	// Changes are those for one host. Documents are the keys of the Secret that differ, for whichever host.
	Changes   []Change `json:"changes"`
	Documents []string `json:"documents,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// FleetPush prints the difference, and then the result.
func (p *Printer) FleetPush(r *FleetPush) {
	p.changes(r.Changes, false)
	if len(r.Documents) > 0 {
		p.line(faint, "That is for a host like this one, with the variables given. What differs for any: "+strings.Join(r.Documents, ", ")+".")
	}
	subject := fmt.Sprintf("revision %s (number %d)", Short(r.Revision), r.Number)
	switch r.Result {
	case Unchanged:
		p.line(bold, fmt.Sprintf("Nothing to do: %s is at %s already.", r.Fleet, subject))
	case Planned:
		p.line(bold, fmt.Sprintf("%s would go to %s.", r.Fleet, subject))
	default:
		p.line(bold, fmt.Sprintf("%s is now at %s. `nodectl fleet status --wait` follows the rollout.", r.Fleet, subject))
	}
}

// FleetRevision is one time that a revision was put in a fleet's Secret.
type FleetRevision struct {
	Number   int       `json:"number"`
	Revision string    `json:"revision"`
	Time     time.Time `json:"time"`
	// User is empty where the Secret was replaced by other means. Account is the user's name in the cluster.
	User      string `json:"user"`
	Account   string `json:"account,omitempty"`
	Message   string `json:"message"`
	ReturnsTo int    `json:"returnsTo,omitempty"`
	Current   bool   `json:"current"`
	Proven    bool   `json:"proven"`
	Failed    bool   `json:"failed"`
}

// FleetHistory prints a line for each revision.
func (p *Printer) FleetHistory(revisions []FleetRevision) {
	width := len("BY")
	for i := range revisions {
		width = max(width, len(revisions[i].author()))
	}
	const row = "%-6v  %-12s  %-*s  %-15s  %-*s  %s"
	stampWidth := len(Stamp(time.Now()))
	p.line(bold, fmt.Sprintf(row, "NUMBER", "REVISION", stampWidth, "TIME", "STATE", width, "BY", "MESSAGE"))
	for i := range revisions {
		r := &revisions[i]
		message := r.Message
		if r.ReturnsTo != 0 {
			message = strings.TrimSuffix(fmt.Sprintf("rollback to %d: %s", r.ReturnsTo, message), ": ")
		}
		p.line(plain, strings.TrimRight(fmt.Sprintf(row, r.Number, Short(r.Revision), stampWidth, Stamp(r.Time), r.state(), width, r.author(), message), " "))
	}
}

func (r *FleetRevision) author() string {
	if r.Account != "" && r.Account != r.User {
		return r.User + " as " + r.Account
	}
	return cmp.Or(r.User, "(not by fleet push)")
}

func (r *FleetRevision) state() string {
	var words []string
	if r.Current {
		words = append(words, "current")
	}
	if r.Failed {
		words = append(words, "failed")
	} else if r.Proven {
		words = append(words, "proven")
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}
