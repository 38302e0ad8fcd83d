package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

const (
	fleetLabel         = "nodectl/fleet"
	revisionAnnotation = "nodectl/revision"
	ticketAnnotation   = "nodectl/ticket"
	verdictAnnotation  = "nodectl/verdict"

	renewEvery = 2 * time.Second
	// patience is how long a holder is given to show that it is alive.
	patience = 4 * renewEvery
	// stallAfter is the age at which a Lease is not worth watching.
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

func (f *Fleet) verdictName() string      { return f.key() + "-verdict" }
func (f *Fleet) turnName(slot int) string { return f.key() + "-turn-" + strconv.Itoa(slot) }

func (f *Fleet) newLease(name string, annotations map[string]string) *kube.Lease {
	lease := kube.NewLease(f.namespace(), name)
	lease.Labels, lease.Annotations = map[string]string{fleetLabel: f.key()}, annotations
	return lease
}

func (f *Fleet) board(ctx context.Context) (*board, error) {
	leases, err := f.client.Leases(ctx, kube.Query{Namespace: f.namespace(), Labels: fleetLabel + "=" + f.key()})
	if err != nil {
		return nil, err
	}
	b := &board{}
	for _, lease := range leases {
		if lease.Name != f.verdictName() {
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

// Rollout is a node's wish to change to a spec.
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
	// Result is held or waiting.
	Result report.Result
	Why    string
}

func (r *RefusalError) Error() string { return r.Why }

func waiting(why string) *RefusalError {
	return &RefusalError{Result: report.Waiting, Why: "The new spec waits for its turn: " + why + "."}
}

func stalledOn(turn *kube.Lease) *RefusalError {
	return waiting(turn.Spec.Holder + " stopped answering while it changed. The rollout goes on when it is back, or after `nodectl fleet retry`")
}

// refusal decides whether a node may start beside the holders of other turns.
func (b *board) refusal(r Rollout, others []*kube.Lease, stalled func(*kube.Lease) bool) *RefusalError {
	if failure := b.verdict.failureOf(r.Revision); failure != nil {
		return &RefusalError{Result: report.Held, Why: fmt.Sprintf(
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

// looksStalled compares two clocks, so it is only ever a reason to wait or to look closer.
func looksStalled(turn *kube.Lease) bool {
	return turn.Spec.Renewed == nil || time.Since(turn.Spec.Renewed.Time).Abs() > stallAfter
}

func (b *board) turnOf(ticket string) *kube.Lease {
	if i := slices.IndexFunc(b.turns, func(turn *kube.Lease) bool { return turn.Annotations[ticketAnnotation] == ticket }); i >= 0 {
		return b.turns[i]
	}
	return nil
}

func (b *board) turnsBut(ticket string) []*kube.Lease {
	return slices.DeleteFunc(slices.Clone(b.turns), func(turn *kube.Lease) bool { return turn.Annotations[ticketAnnotation] == ticket })
}

// standingStill returns those of the watched turns that have been neither renewed nor given back.
func (b *board) standingStill(watched []*kube.Lease) []*kube.Lease {
	versions := map[string]string{}
	for _, turn := range b.turns {
		versions[turn.Name] = turn.ResourceVersion
	}
	return slices.DeleteFunc(slices.Clone(watched), func(turn *kube.Lease) bool { return versions[turn.Name] != turn.ResourceVersion })
}

// watch waits for the holders of some turns to show that they are alive. It returns
// the turns of those that did not, and the board as it was last seen.
func (f *Fleet) watch(ctx context.Context, b *board, turns []*kube.Lease) ([]*kube.Lease, *board, error) {
	for began := time.Now(); len(turns) > 0 && time.Since(began) < patience; turns = b.standingStill(turns) {
		err := kube.Pause(ctx, renewEvery/2)
		if err == nil {
			b, err = f.board(ctx)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return turns, b, nil
}
