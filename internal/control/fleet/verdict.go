package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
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
	// Nodes is the size of the fleet, for a percentage. One node counts them, to spare the others that request.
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

// Outcome is what a node's run showed of a spec. The zero value says nothing.
type Outcome struct {
	// Proven means that the node changed, and passed its health checks.
	Proven  bool
	Failure *Failure
}

func (c *coordinator) GiveBack(ctx context.Context, ticket Ticket, outcome Outcome) error {
	for {
		b, err := c.board(ctx)
		if err != nil {
			return err
		}
		turn := b.turnOf(ticket.ID)
		// A node that changed out of turn, or whose turn was taken away, proves nothing.
		outcome.Proven = outcome.Proven && turn != nil
		switch err := c.record(ctx, b, ticket.Rollout, outcome); {
		case errors.Is(err, kube.ErrLeaseRace):
			continue
		case err != nil || turn == nil:
			return err
		}
		crash.Point("verdict recorded")
		return c.free(ctx, turn)
	}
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

func (c *coordinator) record(ctx context.Context, b *board, r Rollout, outcome Outcome) error {
	if !b.verdict.isChangedBy(r, outcome) {
		return nil
	}
	// A late outcome of an old spec must not replace the verdict on a newer one. So the Secret is read after
	// the board, and the write below fails if the verdict has changed since. The outcome does replace the
	// verdict on its own spec, because the Secret may return to that spec.
	if b.verdict.Revision != r.Revision {
		if today, err := c.source.Read(ctx); err != nil || today.Revision != r.Revision {
			return err
		}
	}
	next := verdict{Revision: r.Revision, Failure: outcome.Failure}
	if outcome.Failure == nil && r.isPercentage() {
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
	lease := b.verdictLease
	if lease == nil {
		lease = c.newLease(c.verdictName(), map[string]string{})
	}
	lease.Annotations[verdictAnnotation] = string(text)
	return c.client.PutLease(ctx, lease)
}

func (c *coordinator) count(ctx context.Context) (nodes int, err error) {
	name := c.name.String()
	err = eachNode(ctx, c.client, "", func(_ string, report Report) {
		if report.Fleet == name {
			nodes++
		}
	})
	return nodes, err
}

// Retried is what Retry did.
type Retried struct {
	// Cleared is the failure that was forgotten, if there was one.
	Cleared *Failure
	// Freed are the nodes whose turns were taken away.
	Freed []string
}

// Retry clears a failure, and frees the turns of nodes that do not answer. The spec then goes to one node first again.
func Retry(ctx context.Context, client *kube.Client, name Name) (Retried, error) {
	c, retry := newCoordinator(client, name), Retried{Freed: []string{}}
	// A misspelt fleet has no Leases, which would read as all being well.
	if _, err := c.source.Read(ctx); err != nil {
		return retry, err
	}
	b, err := c.board(ctx)
	if err != nil {
		return retry, err
	}
	// A failure that comes in during the watch is not the one that the operator has seen.
	seen := b.verdict
	silent, b, err := c.watch(ctx, b, b.turns)
	if err != nil {
		return retry, err
	}
	if failure := b.verdict.Failure; failure != nil && (seen.Failure == nil || *seen.Failure != *failure) {
		return retry, fmt.Errorf("cannot retry %s: just now the spec %s; see `nodectl fleet status` first", name, failure)
	}
	if lease := b.verdictLease; lease != nil && (b.verdict.Failure != nil || len(silent) > 0) {
		if err := c.client.DeleteLease(ctx, lease); err != nil {
			return retry, err
		}
		retry.Cleared = b.verdict.Failure
	}
	for _, turn := range silent {
		retry.Freed = append(retry.Freed, turn.Spec.Holder)
	}
	return retry, c.free(ctx, silent...)
}
