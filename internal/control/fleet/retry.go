package fleet

import (
	"context"
	"fmt"
	"slices"

	"nodectl/internal/remote/kube"
)

// Retried is what Retry did.
type Retried struct {
	// Cleared is the failure that was forgotten, if there was one.
	Cleared *Failure
	// Freed are the nodes whose turns were taken away.
	Freed []string
	// Excused are the nodes that halted the rollout, and no longer do.
	Excused []string
	Pause   *Pause
}

// Retry clears a failure and a halt, and frees the turns of nodes that do not answer. The spec then goes to one node first again.
func Retry(ctx context.Context, client *kube.Client, name Name) (Retried, error) {
	return newCoordinator(client, name).retry(ctx)
}

func (c *coordinator) retry(ctx context.Context) (Retried, error) {
	retry := Retried{Freed: []string{}}
	// A misspelt fleet has no Leases, which would read as all being well.
	today, err := c.api.Read(ctx)
	if err != nil {
		return retry, err
	}
	b, err := c.board(ctx)
	if err != nil {
		return retry, err
	}
	// A failure that comes in during the watch is not the one that the operator has seen.
	seen := b.verdict
	silent, b, err := c.watch(ctx, b, renewing(b.turns))
	if err != nil {
		return retry, err
	}
	if failure := b.verdict.Failure; failure != nil && (seen.Failure == nil || *seen.Failure != *failure) {
		return retry, fmt.Errorf("cannot retry %s: just now the spec %s; see `nodectl fleet status` first", c.name, failure)
	}
	nodes, r := map[string]*member{}, Rollout{Revision: today.Revision, Edition: today.Edition}
	err = c.api.members(ctx, "", func(m *member) {
		if nodes[m.Name] = m; b.verdict.proves(r.Revision) && b.troubleOf(m, c.name.String(), r) != "" {
			retry.Excused = append(retry.Excused, m.Name)
		}
	})
	if err != nil {
		return retry, err
	}
	lost := slices.DeleteFunc(slices.Clone(b.turns), func(turn *kube.Lease) bool {
		return !slices.ContainsFunc(silent, func(other *kube.Lease) bool { return other.UID == turn.UID }) && !isLost(turn, nodes[turn.Spec.Holder])
	})
	if lease := b.verdictLease; lease != nil && (b.verdict.Failure != nil || len(lost)+len(retry.Excused) > 0) {
		if err := c.api.DeleteLease(ctx, lease); err != nil {
			return retry, err
		}
		retry.Cleared = b.verdict.Failure
	}
	for _, turn := range lost {
		if awayOf(turn) == unwell {
			retry.Excused = append(retry.Excused, turn.Spec.Holder)
		} else {
			retry.Freed = append(retry.Freed, turn.Spec.Holder)
		}
	}
	retry.Pause = b.ledger.Pause
	return retry, c.free(ctx, lost...)
}

// isLost reports whether a turn that is not meant to be renewed will not end by itself. Its holder's Node is nil if that is gone.
func isLost(turn *kube.Lease, node *member) bool {
	switch awayOf(turn) {
	case unwell:
		return true
	case onSoak:
		return node == nil || node.NotReady || looksStalled(turn)
	case rebooting:
		return node == nil || looksStalled(turn)
	}
	return false
}
