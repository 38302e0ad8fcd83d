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
	// suspectAnnotation on the verdict names the Node that is most likely to halt the rollout.
	suspectAnnotation = "nodectl/suspect"
	// wasDownAnnotation marks the turn of a node that was not Ready when it took it.
	wasDownAnnotation = "nodectl/was-not-ready"
	awayAnnotation    = "nodectl/away"
	detailAnnotation  = "nodectl/detail"

	renewEvery = 2 * time.Second
	// answerWithin is how long a holder is given to show that it is alive.
	answerWithin = 4 * renewEvery
	// stallAfter is the age at which a Lease that was not renewed counts as stalled.
	stallAfter = time.Minute
	// A holder that is away has longer: a boot may be slow, and a soak is renewed only by the timer.
	rebootWithin, runWithin = 15 * time.Minute, time.Hour
)

// away says why a holder does not renew its turn. It is empty while the holder changes.
type away string

const (
	rebooting away = "rebooting"
	onSoak    away = "soaking"
	unwell    away = "unwell"
)

func awayOf(turn *kube.Lease) away { return away(turn.Annotations[awayAnnotation]) }

// isKept is true of a turn whose change is over.
func isKept(turn *kube.Lease) bool { return awayOf(turn) == onSoak || awayOf(turn) == unwell }

func keptBy(turn *kube.Lease) Blocker {
	if awayOf(turn) == onSoak {
		return soaking(turn)
	}
	return haltedBy(turn.Spec.Holder, turn.Annotations[detailAnnotation])
}

// renewing returns the turns whose holders must keep showing that they are alive.
func renewing(turns []*kube.Lease) []*kube.Lease {
	return slices.DeleteFunc(slices.Clone(turns), func(turn *kube.Lease) bool { return awayOf(turn) != "" })
}

// board is all of a fleet's Leases at one moment.
type board struct {
	// turns exist only while they are held.
	turns []*kube.Lease
	// verdictLease is nil until a node has tried a spec.
	verdictLease *kube.Lease
	verdict      verdict
	ledgerLease  *kube.Lease
	ledger       ledger
}

func (c *coordinator) verdictName() string      { return c.name.key() + "-verdict" }
func (c *coordinator) turnName(slot int) string { return c.name.key() + "-turn-" + strconv.Itoa(slot) }

func (c *coordinator) newLease(name string, annotations map[string]string) *kube.Lease {
	lease := kube.NewLease(c.name.namespace(), name)
	lease.Labels, lease.Annotations = map[string]string{fleetLabel: c.name.key()}, annotations
	return lease
}

func (c *coordinator) board(ctx context.Context) (*board, error) {
	selector := fmt.Sprintf("%s in (%s, %[2]s%s)", fleetLabel, c.name.key(), ledgerSuffix)
	leases, err := c.api.Leases(ctx, kube.Query{Namespace: c.name.namespace(), Labels: selector})
	if err != nil {
		return nil, err
	}
	b := &board{}
	for _, lease := range leases {
		switch lease.Name {
		case c.verdictName():
			b.verdictLease, err = lease, json.Unmarshal([]byte(lease.Annotations[verdictAnnotation]), &b.verdict)
		case c.ledgerName():
			b.ledgerLease, err = lease, json.Unmarshal([]byte(lease.Annotations[ledgerAnnotation]), &b.ledger)
		default:
			b.turns = append(b.turns, lease)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the Lease %s/%s; delete it to start the rollout afresh: %w", lease.Namespace, lease.Name, err)
		}
	}
	return b, nil
}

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

// refusal decides whether a node may start beside the holders of other turns.
func (b *board) refusal(r Rollout, others []*kube.Lease, stalled func(*kube.Lease) bool) *RefusalError {
	if failure := b.verdict.failureOf(r.Revision); failure != nil {
		return &RefusalError{SpecFailed: true, Why: fmt.Sprintf("The spec is held for the whole fleet, because %s.", failed(failure))}
	}
	if b.ledger.Pause != nil {
		return paused(b.ledger.Pause).refusal()
	}
	var busy []string
	for _, turn := range others {
		switch same := turn.Annotations[revisionAnnotation] == r.Revision; {
		case same && awayOf(turn) == unwell:
			return keptBy(turn).stuck()
		case same && stalled(turn):
			return stalledOn(turn).stuck()
		case same && awayOf(turn) == onSoak:
			return keptBy(turn).refusal()
		case !isKept(turn) && !stalled(turn):
			busy = append(busy, turn.Spec.Holder)
		}
	}
	switch slots := b.slots(r); {
	case len(busy) < slots:
		return r.outsideWindows(time.Now())
	case !b.verdict.proves(r.Revision):
		return waiting("a new spec goes to one node first, and " + busy[0] + " is changing")
	default:
		return waiting(fmt.Sprintf("maxUnavailable lets %d change at once, and no turn is free: see %s", slots, someOf(busy)))
	}
}

// someOf names a few nodes, and counts the rest.
func someOf(nodes []string) string {
	const shown = 5
	if len(nodes) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(nodes[:shown], ", "), len(nodes)-shown)
	}
	return strings.Join(nodes, ", ")
}

// looksStalled compares this node's clock with another's. It may therefore make a node wait or watch, but never start.
func looksStalled(turn *kube.Lease) bool {
	limit := stallAfter
	if awayOf(turn) == rebooting {
		limit = rebootWithin
	} else if isKept(turn) {
		limit = runWithin
	}
	return turn.Spec.Renewed == nil || time.Since(turn.Spec.Renewed.Time).Abs() > limit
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
