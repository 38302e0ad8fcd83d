package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// Failure says where a spec had to be undone. It is stored in the cluster, so its JSON is a released format.
type Failure struct {
	Node string `json:"node"`
	Run  int    `json:"run"`
	Task string `json:"task,omitempty"`
}

func (f Failure) String() string {
	text := fmt.Sprintf("failed on %s in run %d", f.Node, f.Run)
	if f.Task != "" {
		text += ", at " + f.Task
	}
	return text
}

// verdict is how the last spec that was tried has fared. Without a failure it is proven.
type verdict struct {
	Revision string   `json:"revision"`
	Failure  *Failure `json:"failure,omitempty"`
	// Nodes is the size of the fleet. One node counts them, to spare the others that request.
	Nodes   int       `json:"nodes,omitempty"`
	Counted time.Time `json:"counted,omitzero"`
}

const recountAfter = time.Minute

func (v verdict) proves(revision string) bool { return v.Revision == revision && v.Failure == nil }

func (v verdict) failureOf(revision string) *Failure {
	if v.Revision != revision {
		return nil
	}
	return v.Failure
}

// isChangedBy reports whether an outcome changes the verdict. No success overrules a failure.
func (v verdict) isChangedBy(r Rollout, outcome Outcome) bool {
	switch {
	case v.failureOf(r.Revision) != nil:
		return false
	case outcome.Failure != nil:
		return true
	}
	return outcome.Proven && (v.Revision != r.Revision || r.isPercentage() && time.Since(v.Counted).Abs() > recountAfter)
}

// record writes an outcome to the verdict and to the ledger, and brings the board's verdict up to date.
func (c *coordinator) record(ctx context.Context, b *board, ticket Ticket, outcome Outcome) error {
	if err := c.writeVerdict(ctx, b, ticket, outcome); err != nil {
		return err
	}
	if proven := outcome.Proven && b.verdict.proves(ticket.Revision); proven || outcome.Failure != nil {
		return c.enter(ctx, b, ticket.Revision, proven)
	}
	return nil
}

func (c *coordinator) writeVerdict(ctx context.Context, b *board, ticket Ticket, outcome Outcome) error {
	if !b.verdict.isChangedBy(ticket.Rollout, outcome) {
		return nil
	}
	lease := b.verdictLease
	if lease == nil {
		lease = c.newLease(c.verdictName(), map[string]string{})
	}
	// A late outcome of an old spec must not replace the verdict on a newer one. So the Secret is read after
	// the board, and the write below fails if the verdict has changed since. The outcome does replace the
	// verdict on its own spec, because the Secret may return to that spec.
	if b.verdict.Revision != ticket.Revision {
		if today, err := c.api.Read(ctx); err != nil || today.Revision != ticket.Revision {
			return err
		}
		lease.Annotations[suspectAnnotation] = ticket.Node
	}
	next := verdict{Revision: ticket.Revision, Failure: outcome.Failure}
	if outcome.Failure == nil {
		nodes, err := c.count(ctx)
		if err != nil {
			return err
		}
		next.Nodes, next.Counted = nodes, time.Now().UTC().Truncate(time.Second)
	}
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	lease.Annotations[verdictAnnotation] = string(text)
	b.verdictLease, b.verdict = lease, next
	return c.api.PutLease(ctx, lease)
}

func (c *coordinator) count(ctx context.Context) (nodes int, err error) {
	name := c.name.String()
	err = c.api.members(ctx, "", func(m *member) {
		if m.Fleet == name {
			nodes++
		}
	})
	return nodes, err
}
