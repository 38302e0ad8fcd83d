package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nodectl/internal/remote/kube"
)

const (
	fleetLabel         = "nodectl/fleet"
	revisionAnnotation = "nodectl/revision"
	ticketAnnotation   = "nodectl/ticket"
	verdictAnnotation  = "nodectl/verdict"

	renewEvery = 2 * time.Second
	// answerWithin is how long a holder is given to show that it is alive.
	answerWithin = 4 * renewEvery
	// stallAfter is the age at which a Lease that was not renewed counts as stalled.
	stallAfter = time.Minute
)

// board is all of a fleet's Leases at one moment.
type board struct {
	// turns exist only while they are held.
	turns []*kube.Lease
	// verdictLease is nil until a node has tried a spec.
	verdictLease *kube.Lease
	verdict      verdict
}

func (c *coordinator) verdictName() string      { return c.name.key() + "-verdict" }
func (c *coordinator) turnName(slot int) string { return c.name.key() + "-turn-" + strconv.Itoa(slot) }

func (c *coordinator) newLease(name string, annotations map[string]string) *kube.Lease {
	lease := kube.NewLease(c.name.namespace(), name)
	lease.Labels, lease.Annotations = map[string]string{fleetLabel: c.name.key()}, annotations
	return lease
}

func (c *coordinator) board(ctx context.Context) (*board, error) {
	leases, err := c.client.Leases(ctx, kube.Query{Namespace: c.name.namespace(), Labels: fleetLabel + "=" + c.name.key()})
	if err != nil {
		return nil, err
	}
	b := &board{}
	for _, lease := range leases {
		if lease.Name != c.verdictName() {
			b.turns = append(b.turns, lease)
			continue
		}
		b.verdictLease = lease
		if err := json.Unmarshal([]byte(lease.Annotations[verdictAnnotation]), &b.verdict); err != nil {
			return nil, fmt.Errorf("cannot read the Lease %s/%s; delete it to start the rollout afresh: %w", lease.Namespace, lease.Name, err)
		}
	}
	return b, nil
}

// Rollout is the revision that a node wants to change to, and how many nodes may do so at once.
type Rollout struct {
	Revision string `json:"revision"`
	// MaxUnavailable is a number or a percentage, and empty for 1.
	MaxUnavailable string `json:"maxUnavailable,omitempty"`
}

func (r Rollout) isPercentage() bool { return strings.HasSuffix(r.MaxUnavailable, "%") }

// slots is how many nodes may change at once. A percentage rounds down, but never to none.
func (b *board) slots(r Rollout) int {
	if !b.verdict.proves(r.Revision) {
		return 1
	}
	count, _ := strconv.Atoi(strings.TrimSuffix(r.MaxUnavailable, "%"))
	if r.isPercentage() {
		count = count * b.verdict.Nodes / 100
	}
	return max(count, 1)
}

// RefusalError says why a node must not start a spec now.
type RefusalError struct {
	// SpecFailed means that the spec failed on some node. Otherwise this node only has to wait.
	SpecFailed bool
	Why        string
}

func (r *RefusalError) Error() string { return r.Why }

func waiting(why string) *RefusalError {
	return &RefusalError{Why: "The new spec waits for its turn: " + why + "."}
}

func stalledOn(turn *kube.Lease) *RefusalError {
	return waiting(turn.Spec.Holder + " stopped answering while it changed. The rollout goes on when it is back, or after `nodectl fleet retry`")
}

// refusal decides whether a node may start beside the holders of other turns.
func (b *board) refusal(r Rollout, others []*kube.Lease, stalled func(*kube.Lease) bool) *RefusalError {
	if failure := b.verdict.failureOf(r.Revision); failure != nil {
		return &RefusalError{SpecFailed: true, Why: fmt.Sprintf(
			"The spec is held for the whole fleet, because it %s. Change it, or run `nodectl fleet retry`.", failure)}
	}
	var busy []string
	for _, turn := range others {
		switch {
		case !stalled(turn):
			busy = append(busy, turn.Spec.Holder)
		case turn.Annotations[revisionAnnotation] == r.Revision:
			return stalledOn(turn)
		}
	}
	switch slots := b.slots(r); {
	case len(busy) < slots:
		return nil
	case !b.verdict.proves(r.Revision):
		return waiting("a new spec goes to one node first, and " + busy[0] + " is changing")
	default:
		return waiting(fmt.Sprintf("maxUnavailable lets %d change at once, and no turn is free", slots))
	}
}

// looksStalled compares this node's clock with another's. It may therefore make a node wait or watch, but never start.
func looksStalled(turn *kube.Lease) bool {
	return turn.Spec.Renewed == nil || time.Since(turn.Spec.Renewed.Time).Abs() > stallAfter
}

func (b *board) turnOf(ticket string) *kube.Lease {
	if i := slices.IndexFunc(b.turns, func(turn *kube.Lease) bool { return turn.Annotations[ticketAnnotation] == ticket }); i >= 0 {
		return b.turns[i]
	}
	return nil
}

func (b *board) turnsExcept(ticket string) []*kube.Lease {
	return slices.DeleteFunc(slices.Clone(b.turns), func(turn *kube.Lease) bool { return turn.Annotations[ticketAnnotation] == ticket })
}

// notRenewed returns those of the watched turns that have been neither renewed nor given back.
func (b *board) notRenewed(watched []*kube.Lease) []*kube.Lease {
	versions := map[string]string{}
	for _, turn := range b.turns {
		versions[turn.Name] = turn.ResourceVersion
	}
	return slices.DeleteFunc(slices.Clone(watched), func(turn *kube.Lease) bool { return versions[turn.Name] != turn.ResourceVersion })
}

// watch waits for the holders of some turns to show that they are alive. It returns
// the turns of those that did not, and the board as it was last seen.
func (c *coordinator) watch(ctx context.Context, b *board, turns []*kube.Lease) ([]*kube.Lease, *board, error) {
	began := time.Now()
	for len(turns) > 0 && time.Since(began) < answerWithin {
		err := kube.Pause(ctx, renewEvery/2)
		if err == nil {
			b, err = c.board(ctx)
		}
		if err != nil {
			return nil, nil, err
		}
		turns = b.notRenewed(turns)
	}
	return turns, b, nil
}
