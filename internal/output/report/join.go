package report

import (
	"fmt"
	"time"
)

// JoinResult says whether a node has its certificate.
type JoinResult string

// The results.
const (
	Joined      JoinResult = "joined"
	JoinPending JoinResult = "pending"
)

// Join is where `fleet join` left the node.
type Join struct {
	Result     JoinResult `json:"result"`
	Node       string     `json:"node"`
	User       string     `json:"user"`
	Kubeconfig string     `json:"kubeconfig"`
	NotAfter   time.Time  `json:"notAfter,omitzero"`
	// Renewal is when the timer asks for the next certificate.
	Renewal time.Time `json:"renewal,omitzero"`
	Note    string    `json:"note,omitempty"`
}

// Join prints what the node has, or what it waits for.
func (p *Printer) Join(j *Join) {
	if j.Result == JoinPending {
		p.line(yellow, "Not joined yet: "+j.Note+".")
		p.line(plain, "Then the next join, apply or reconcile writes "+j.Kubeconfig+".")
		return
	}
	p.line(bold, fmt.Sprintf("%s signs in as %s until %s.", j.Kubeconfig, j.User, Stamp(j.NotAfter)))
	p.line(plain, fmt.Sprintf("The timer asks for a new certificate from %s.", Stamp(j.Renewal)))
	if j.Note != "" {
		p.line(yellow, "Note that "+j.Note+".")
	}
}

// Approvals is what `fleet approve` did with the pending requests.
type Approvals struct {
	DryRun   bool       `json:"dryRun,omitempty"`
	Requests []Approval `json:"requests"`
	// Errors make the command fail. A request that the rule leaves alone is no error.
	Errors []string `json:"errors,omitempty"`
}

// Approval is one CertificateSigningRequest.
type Approval struct {
	Request   string `json:"request"`
	Node      string `json:"node,omitempty"`
	Requester string `json:"requester"`
	Approved  bool   `json:"approved"`
	// Reason is why it was left alone.
	Reason string `json:"reason,omitempty"`
}

// Approvals prints a line for each request.
func (p *Printer) Approvals(a *Approvals) {
	verb := "Approved"
	if a.DryRun {
		verb = "Would approve"
	}
	for _, r := range a.Requests {
		if r.Approved {
			p.line(green, fmt.Sprintf("%s %s for the node %s, from %s.", verb, r.Request, r.Node, r.Requester))
		} else {
			p.line(yellow, fmt.Sprintf("Left %s alone: %s.", r.Request, r.Reason))
		}
	}
	if len(a.Requests) == 0 {
		p.line(plain, "No request is waiting.")
	}
}
