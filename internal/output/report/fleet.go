package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// FleetStatus is the state of every node, as the cluster knows it.
type FleetStatus struct {
	Fleets []Fleet     `json:"fleets"`
	Nodes  []FleetNode `json:"nodes"`
	Counts FleetCounts `json:"counts"`
}

// Fleet is the rollout of one spec.
type Fleet struct {
	Name     string `json:"name"`
	Revision string `json:"revision"`
	// Proven means that a node has changed to the spec and passed its health checks.
	Proven  bool          `json:"proven"`
	Failure *FleetFailure `json:"failure,omitempty"`
	// Stalled are the nodes that stopped answering while they changed to it.
	Stalled []string `json:"stalled,omitempty"`
	Paused  bool     `json:"paused"`
	// Blockers are all that hold the rollout up, the failure and the stalled nodes too.
	Blockers []FleetBlocker `json:"blockers"`
	Error    string         `json:"error,omitempty"`
}

// FleetBlocker is something that holds a rollout up, and what ends that.
type FleetBlocker struct {
	Reason string `json:"reason"`
	Cure   string `json:"cure"`
}

// FleetFailure says where a spec had to be undone.
type FleetFailure struct {
	Node string `json:"node"`
	Run  int    `json:"run"`
	Task string `json:"task,omitempty"`
}

func (f FleetFailure) String() string {
	text := fmt.Sprintf("failed on %s in run %d", f.Node, f.Run)
	if f.Task != "" {
		text += ", at " + f.Task
	}
	return text
}

// NodeState sums a node up.
type NodeState string

// The states.
const (
	NodeCurrent  NodeState = "current"
	NodeChanging NodeState = "changing"
	NodeWaiting  NodeState = "waiting"
	NodeHeld     NodeState = "held"
	NodeFailed   NodeState = "failed"
	NodeSilent   NodeState = "silent"
)

// FleetNode is a node's last report, and what follows from it.
type FleetNode struct {
	Name  string    `json:"name"`
	State NodeState `json:"state"`
	Note  string    `json:"note,omitempty"`

	Fleet             string    `json:"fleet,omitempty"`
	Revision          string    `json:"revision,omitempty"`
	Seen              string    `json:"seen,omitempty"`
	Spec              string    `json:"spec,omitempty"`
	Result            Result    `json:"result,omitempty"`
	Hold              string    `json:"hold,omitempty"`
	CertificateExpiry time.Time `json:"certificateExpiry,omitzero"`
	Head              string    `json:"head,omitempty"`
	Version           string    `json:"version,omitempty"`
	Reported          time.Time `json:"reported,omitzero"`
}

// FleetCounts counts the nodes by state.
type FleetCounts struct {
	Current  int `json:"current"`
	Changing int `json:"changing"`
	Waiting  int `json:"waiting"`
	Held     int `json:"held"`
	Failed   int `json:"failed"`
	Silent   int `json:"silent"`
}

type stateCount struct {
	state  NodeState
	count  *int
	colour colour
}

func (c *FleetCounts) byState() []stateCount {
	return []stateCount{
		{NodeCurrent, &c.Current, plain}, {NodeChanging, &c.Changing, cyan}, {NodeWaiting, &c.Waiting, plain},
		{NodeHeld, &c.Held, yellow}, {NodeFailed, &c.Failed, red}, {NodeSilent, &c.Silent, yellow},
	}
}

// Add counts a node.
func (c *FleetCounts) Add(state NodeState) {
	for _, entry := range c.byState() {
		if entry.state == state {
			*entry.count++
		}
	}
}

func (c *FleetCounts) String() string {
	var parts []string
	for _, entry := range c.byState() {
		if *entry.count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", *entry.count, entry.state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no nodes")
}

// FleetStatus prints a line for each node, and then the state of each rollout.
func (p *Printer) FleetStatus(s *FleetStatus, now time.Time) {
	width, colours := len("NODE"), map[NodeState]colour{}
	for i := range s.Nodes {
		width = max(width, len(s.Nodes[i].Name))
	}
	for _, entry := range s.Counts.byState() {
		colours[entry.state] = entry.colour
	}
	const row = "%-*s  %-8s  %-12s  %-11s  %-14s  %-11s  %s"
	p.line(bold, fmt.Sprintf(row, width, "NODE", "STATE", "REVISION", "RESULT", "REPORTED", "CERTIFICATE", "NOTE"))
	for i := range s.Nodes {
		n, reported, expiry := &s.Nodes[i], "-", "-"
		if !n.Reported.IsZero() {
			reported = roughly(now.Sub(n.Reported)) + " ago"
		}
		if !n.CertificateExpiry.IsZero() {
			expiry = n.CertificateExpiry.Local().Format(time.DateOnly)
		}
		result := n.Result
		if n.State == NodeCurrent && result != Applied && result != Unchanged {
			// It is about another revision, as the note says.
			result = ""
		}
		text := fmt.Sprintf(row, width, n.Name, n.State, cmp.Or(Short(n.Revision), "-"), cmp.Or(result, "-"), reported, expiry, n.Note)
		p.line(colours[n.State], strings.TrimRight(text, " "))
	}
	p.line(plain, "")
	for i := range s.Fleets {
		p.fleet(&s.Fleets[i])
	}
	p.line(bold, "Nodes: "+s.Counts.String()+".")
}

func (p *Printer) fleet(f *Fleet) {
	if f.Error != "" {
		p.line(red, f.Error)
		return
	}
	p.line(plain, fmt.Sprintf("%s is at revision %s.", f.Name, Short(f.Revision)))
	for _, blocker := range f.Blockers {
		p.line(yellow, fmt.Sprintf("  Held up: %s. %s.", blocker.Reason, blocker.Cure))
	}
}

// FleetRetry is what `fleet retry` did.
type FleetRetry struct {
	Fleet   string        `json:"fleet"`
	Cleared *FleetFailure `json:"cleared"`
	// Freed are the nodes whose turns were taken away.
	Freed []string `json:"freed"`
	// Excused are the nodes that no longer halt the rollout.
	Excused []string `json:"excused,omitempty"`
	Paused  bool     `json:"paused"`
}

// FleetRetry prints what was cleared.
func (p *Printer) FleetRetry(r FleetRetry) {
	if r.Paused {
		defer p.line(yellow, "The fleet is paused until `nodectl fleet unpause`.")
	}
	if r.Cleared == nil && len(r.Freed)+len(r.Excused) == 0 {
		p.line(plain, "Nothing holds "+r.Fleet+" up that a retry can clear.")
		return
	}
	if len(r.Excused) > 0 {
		p.line(plain, fmt.Sprintf("The rollout no longer waits for %s to be well.", strings.Join(r.Excused, ", ")))
	}
	if r.Cleared != nil {
		p.line(plain, fmt.Sprintf("Forgot that the spec %s.", r.Cleared))
	}
	if len(r.Freed) > 0 {
		p.line(plain, fmt.Sprintf("Freed the turn of %s, which did not answer.", strings.Join(r.Freed, ", ")))
	}
	p.line(bold, r.Fleet+" goes to one node first again.")
}
