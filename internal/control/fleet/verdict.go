package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

// verdict is how the last spec that was tried has fared. Without a failure it is proven.
type verdict struct {
	Revision string               `json:"revision"`
	Failure  *report.FleetFailure `json:"failure,omitempty"`
	// Nodes is the size of the fleet, for a percentage. One node counts for all.
	Nodes   int       `json:"nodes,omitempty"`
	Counted time.Time `json:"counted,omitzero"`
}

const recountAfter = time.Minute

func (v verdict) proves(revision string) bool { return v.Revision == revision && v.Failure == nil }

func (v verdict) failureOf(revision string) *report.FleetFailure {
	if v.Revision != revision {
		return nil
	}
	return v.Failure
}

// Outcome is what a node's run showed of a spec. The zero value says nothing.
type Outcome struct {
	// Proven means that the node changed, and passed its health checks.
	Proven  bool
	Failure *report.FleetFailure
}

// Settle records an outcome, and only then gives the ticket's turn back. It can be repeated.
func (f *Fleet) Settle(ctx context.Context, ticket Ticket, outcome Outcome) error {
	for {
		b, err := f.board(ctx)
		if err != nil {
			return err
		}
		turn := b.turnOf(ticket.ID)
		// A node that changed out of turn, or whose turn was taken away, opens the way for no one.
		outcome.Proven = outcome.Proven && turn != nil
		switch err := f.record(ctx, b, ticket.Rollout, outcome); {
		case errors.Is(err, kube.ErrLeaseRace):
			continue
		case err != nil || turn == nil:
			return err
		}
		crash.Point("verdict recorded")
		return f.free(ctx, turn)
	}
}

// isNews reports whether an outcome changes the verdict. No success overrules a failure.
func (v verdict) isNews(r Rollout, outcome Outcome) bool {
	switch {
	case v.failureOf(r.Revision) != nil:
		return false
	case outcome.Failure != nil:
		return true
	}
	return outcome.Proven && (v.Revision != r.Revision || r.isPercentage() && time.Since(v.Counted).Abs() > recountAfter)
}

func (f *Fleet) record(ctx context.Context, b *board, r Rollout, outcome Outcome) error {
	if !b.verdict.isNews(r, outcome) {
		return nil
	}
	// Read after the board and written back unless that has changed, so that late news of an old spec cannot
	// replace the verdict on a newer one. Its own verdict it does replace: the Secret may come back to it.
	if b.verdict.Revision != r.Revision {
		if today, err := f.Read(ctx); err != nil || today.Revision != r.Revision {
			return err
		}
	}
	next := verdict{Revision: r.Revision, Failure: outcome.Failure}
	if outcome.Failure == nil && r.isPercentage() {
		nodes, err := f.count(ctx)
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
		lease = f.newLease(f.verdictName(), map[string]string{})
	}
	lease.Annotations[verdictAnnotation] = string(text)
	return f.client.PutLease(ctx, lease)
}

func (f *Fleet) count(ctx context.Context) (nodes int, err error) {
	name := f.String()
	err = eachNode(ctx, f.client, "", func(node report.FleetNode) {
		if node.Fleet == name {
			nodes++
		}
	})
	return nodes, err
}

// Retry clears a failure, and frees the turns of nodes that do not answer. The spec then goes to one node first again.
func (f *Fleet) Retry(ctx context.Context) (report.FleetRetry, error) {
	retry := report.FleetRetry{Fleet: f.String(), Freed: []string{}}
	// A misspelt fleet has no Leases, which would read as all being well.
	if _, err := f.Read(ctx); err != nil {
		return retry, err
	}
	b, err := f.board(ctx)
	if err != nil {
		return retry, err
	}
	// A failure that comes in during the watch is not the one that the operator has seen.
	seen := b.verdict
	silent, b, err := f.watch(ctx, b, b.turns)
	if err != nil {
		return retry, err
	}
	if failure := b.verdict.Failure; failure != nil && (seen.Failure == nil || *seen.Failure != *failure) {
		return retry, fmt.Errorf("cannot retry %s: just now the spec %s; see `nodectl fleet status` first", f, failure)
	}
	if lease := b.verdictLease; lease != nil && (b.verdict.Failure != nil || len(silent) > 0) {
		if err := f.client.DeleteLease(ctx, lease); err != nil {
			return retry, err
		}
		retry.Cleared = b.verdict.Failure
	}
	for _, turn := range silent {
		retry.Freed = append(retry.Freed, turn.Spec.Holder)
	}
	return retry, f.free(ctx, silent...)
}
