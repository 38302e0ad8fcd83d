package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

// Ticket identifies a node's request for a turn. The node stores it before it asks for the
// turn, so that after any crash it can find the Lease and give it back.
type Ticket struct {
	Rollout
	Node string `json:"node"`
	// ID distinguishes this request from that of another machine with the same name.
	ID string `json:"id"`
	// NewMachine means that the node has no spec in force.
	NewMachine bool `json:"newMachine,omitempty"`
}

// NewTicket does no I/O.
func NewTicket(node string, r Rollout) Ticket { return Ticket{Rollout: r, Node: node, ID: rand.Text()} }

// NewCoordinator returns the coordinator that keeps a fleet's turns in Leases. It does no I/O.
func NewCoordinator(client *kube.Client, name Name) Coordinator { return newCoordinator(client, name) }

// Foresee is MayStart for a plan, which must write nothing.
func Foresee(ctx context.Context, client *kube.Client, name Name, node string, r Rollout) error {
	c := newCoordinator(client, name)
	c.readOnly = true
	return c.MayStart(ctx, node, r)
}

type coordinator struct {
	api      api
	name     Name
	readOnly bool
}

func newCoordinator(client *kube.Client, name Name) *coordinator {
	return &coordinator{api: kubeAPI{client, NewSource(client, name)}, name: name}
}

func (c *coordinator) MayStart(ctx context.Context, node string, r Rollout) error {
	b, err := c.board(ctx)
	if err != nil {
		return err
	}
	if refusal := b.refusal(r, b.turns, looksStalled); refusal != nil {
		return refusal
	}
	return c.askNodes(ctx, b, node, r)
}

func (c *coordinator) Take(ctx context.Context, ticket Ticket) (stop func(), err error) {
	lease, err := c.createLease(ctx, ticket)
	if err != nil {
		return nil, err
	}
	crash.Point("turn taken")
	stop = c.keepRenewing(ctx, ticket, lease)
	if err := c.confirm(ctx, ticket); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// createLease creates the Lease of a free slot. The API server lets only one node do that.
func (c *coordinator) createLease(ctx context.Context, ticket Ticket) (*kube.Lease, error) {
	self, err := c.api.member(ctx, ticket.Node)
	if err != nil {
		return nil, err
	}
	const tries = 5
	for range tries {
		b, err := c.board(ctx)
		if err != nil {
			return nil, err
		}
		if refusal := b.refusal(ticket.Rollout, b.turns, looksStalled); refusal != nil {
			return nil, refusal
		}
		freed, err := c.freeOutdated(ctx, b, ticket.Rollout)
		if err != nil {
			return nil, err
		}
		if freed {
			continue
		}
		for slot := range b.slots(ticket.Rollout) {
			name := c.turnName(slot)
			if slices.ContainsFunc(b.turns, func(turn *kube.Lease) bool { return turn.Name == name }) {
				continue
			}
			now := new(metav1.NowMicro())
			lease := c.newLease(name, map[string]string{revisionAnnotation: ticket.Revision, ticketAnnotation: ticket.ID})
			if self == nil || self.NotReady {
				lease.Annotations[wasDownAnnotation] = "true"
			}
			lease.Spec = kube.LeaseSpec{Holder: ticket.Node, Seconds: int32(stallAfter.Seconds()), Acquired: now, Renewed: now}
			if err := c.api.PutLease(ctx, lease); !errors.Is(err, kube.ErrLeaseRace) {
				return lease, err
			}
		}
	}
	return nil, waiting("other nodes were quicker")
}

// freeOutdated frees the turns that are stalled or kept. Those that caused no refusal are for another spec, and ours may be its fix.
func (c *coordinator) freeOutdated(ctx context.Context, b *board, r Rollout) (freed bool, err error) {
	stalled := slices.DeleteFunc(slices.Clone(b.turns), func(turn *kube.Lease) bool { return isKept(turn) || !looksStalled(turn) })
	kept := slices.DeleteFunc(slices.Clone(b.turns), func(turn *kube.Lease) bool { return !isKept(turn) })
	if len(stalled)+len(kept) == 0 {
		return false, nil
	}
	// They must not be freed if ours is the outdated spec.
	if err := c.stillWanted(ctx, r); err != nil {
		return false, err
	}
	dead, _, err := c.watch(ctx, b, stalled)
	if err != nil {
		return false, err
	}
	return len(dead)+len(kept) > 0, c.free(ctx, append(dead, kept...)...)
}

// confirm checks the other turns again, now that no one else can have the slot.
func (c *coordinator) confirm(ctx context.Context, ticket Ticket) error {
	b, err := c.board(ctx)
	if err != nil {
		return err
	}
	silent, b, err := c.watch(ctx, b, renewing(b.turnsExcept(ticket.ID)))
	if err != nil {
		return err
	}
	// Every holder has now been seen alive, whatever its clock says, or is among the silent.
	if refusal := b.refusal(ticket.Rollout, b.turnsExcept(ticket.ID), func(*kube.Lease) bool { return false }); refusal != nil {
		return refusal
	}
	switch {
	case len(silent) > 0:
		return stalledOn(silent[0]).stuck()
	case b.turnOf(ticket.ID) == nil:
		return waiting("its Lease was taken away")
	}
	if err := c.askNodes(ctx, b, ticket.Node, ticket.Rollout); err != nil {
		return err
	}
	return c.stillWanted(ctx, ticket.Rollout)
}

// stillWanted reads the Secret again: downloads may have taken long, and the verdict on an older spec is not kept.
func (c *coordinator) stillWanted(ctx context.Context, r Rollout) error {
	today, err := c.api.Read(ctx)
	if err == nil && today.Revision != r.Revision {
		return waiting("the Secret has changed again")
	}
	return err
}

func (c *coordinator) free(ctx context.Context, leases ...*kube.Lease) error {
	for _, lease := range leases {
		if err := c.api.freeLease(ctx, lease); err != nil {
			return err
		}
	}
	return nil
}

func (c *coordinator) Rejoin(ctx context.Context, ticket Ticket) (stop func()) {
	return c.keepRenewing(ctx, ticket, nil)
}

// keepRenewing renews a turn in the background. A failure stops no run: a node that has begun
// must finish or undo, and meanwhile the others see it as stalled and wait.
func (c *coordinator) keepRenewing(ctx context.Context, ticket Ticket, lease *kube.Lease) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for kube.Pause(ctx, renewEvery) == nil {
			lease = c.renew(ctx, ticket, lease)
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// renew returns nil where the Lease has to be looked up again.
func (c *coordinator) renew(ctx context.Context, ticket Ticket, lease *kube.Lease) *kube.Lease {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	if lease == nil {
		b, err := c.board(ctx)
		if err != nil {
			return nil
		}
		if lease = b.turnOf(ticket.ID); lease == nil {
			return nil
		}
	}
	if awayOf(lease) == rebooting {
		delete(lease.Annotations, awayAnnotation)
	}
	lease.Spec.Renewed = new(metav1.NowMicro())
	if c.api.PutLease(ctx, lease) != nil {
		return nil
	}
	return lease
}
