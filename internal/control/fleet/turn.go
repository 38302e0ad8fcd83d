package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

// Ticket is a node's claim to a turn. The node stores it before it asks for the
// turn, so that after any crash it can find the Lease and give it back.
type Ticket struct {
	Rollout
	Node string `json:"node"`
	// ID tells this claim from that of another machine with the same name.
	ID string `json:"id"`
}

// NewTicket does no I/O.
func NewTicket(node string, r Rollout) Ticket { return Ticket{Rollout: r, Node: node, ID: rand.Text()} }

// Look returns a *RefusalError if a node could not start now. It makes one request and takes nothing.
func (f *Fleet) Look(ctx context.Context, r Rollout) error {
	b, err := f.board(ctx)
	if err != nil {
		return err
	}
	if refusal := b.refusal(r, b.turns, looksStalled); refusal != nil {
		return refusal
	}
	return nil
}

// Take takes a turn and renews it until stop is called, or returns a *RefusalError.
// Whatever it returns, the caller must then Settle the ticket.
func (f *Fleet) Take(ctx context.Context, ticket Ticket) (stop func(), err error) {
	lease, err := f.claim(ctx, ticket)
	if err != nil {
		return nil, err
	}
	crash.Point("turn taken")
	stop = f.keep(ctx, ticket, lease)
	if err := f.confirm(ctx, ticket); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// claim creates the Lease of a free slot. The API server lets only one node do that.
func (f *Fleet) claim(ctx context.Context, ticket Ticket) (*kube.Lease, error) {
	const tries = 5
	for range tries {
		b, err := f.board(ctx)
		if err != nil {
			return nil, err
		}
		if refusal := b.refusal(ticket.Rollout, b.turns, looksStalled); refusal != nil {
			return nil, refusal
		}
		// What looks stalled and did not refuse us is from another spec, which this one may be the fix for.
		stalled := slices.DeleteFunc(slices.Clone(b.turns), func(turn *kube.Lease) bool { return !looksStalled(turn) })
		if len(stalled) > 0 {
			// Unless that spec is the newer one.
			if err := f.stillWanted(ctx, ticket.Rollout); err != nil {
				return nil, err
			}
		}
		dead, b, err := f.watch(ctx, b, stalled)
		if err == nil {
			err = f.free(ctx, dead...)
		}
		if err != nil {
			return nil, err
		}
		if len(dead) > 0 {
			continue
		}
		for slot := range b.slots(ticket.Rollout) {
			name := f.turnName(slot)
			if slices.ContainsFunc(b.turns, func(turn *kube.Lease) bool { return turn.Name == name }) {
				continue
			}
			now := new(metav1.NowMicro())
			lease := f.newLease(name, map[string]string{revisionAnnotation: ticket.Revision, ticketAnnotation: ticket.ID})
			lease.Spec = kube.LeaseSpec{Holder: ticket.Node, Seconds: int32(stallAfter.Seconds()), Acquired: now, Renewed: now}
			if err := f.client.PutLease(ctx, lease); !errors.Is(err, kube.ErrLeaseRace) {
				return lease, err
			}
		}
	}
	return nil, waiting("other nodes were quicker")
}

// confirm looks again, now that no one else can have the slot.
func (f *Fleet) confirm(ctx context.Context, ticket Ticket) error {
	b, err := f.board(ctx)
	if err != nil {
		return err
	}
	silent, b, err := f.watch(ctx, b, b.turnsBut(ticket.ID))
	if err != nil {
		return err
	}
	// Every holder has now been seen alive, whatever its clock says, or is among the silent.
	if refusal := b.refusal(ticket.Rollout, b.turnsBut(ticket.ID), func(*kube.Lease) bool { return false }); refusal != nil {
		return refusal
	}
	switch {
	case len(silent) > 0:
		return stalledOn(silent[0])
	case b.turnOf(ticket.ID) == nil:
		return waiting("its Lease was taken away")
	}
	return f.stillWanted(ctx, ticket.Rollout)
}

// stillWanted reads the Secret again: downloads may have taken long, and the verdict on an older spec is not kept.
func (f *Fleet) stillWanted(ctx context.Context, r Rollout) error {
	today, err := f.Read(ctx)
	if err == nil && today.Revision != r.Revision {
		return waiting("the Secret has changed again")
	}
	return err
}

// free deletes Leases. A conflict means that one is gone already, and another has its name.
func (f *Fleet) free(ctx context.Context, leases ...*kube.Lease) error {
	for _, lease := range leases {
		if err := f.client.Delete(ctx, kube.Leases, lease.Namespace, lease.Name, lease.UID); err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// Rejoin renews the turn of a run that was interrupted. It waits for nothing: recovery needs no network.
func (f *Fleet) Rejoin(ctx context.Context, ticket Ticket) (stop func()) {
	return f.keep(ctx, ticket, nil)
}

// keep renews a turn in the background. A failure stops no run: a node that has begun
// must finish or undo, and meanwhile the others take it for stalled and wait.
func (f *Fleet) keep(ctx context.Context, ticket Ticket, lease *kube.Lease) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for kube.Pause(ctx, renewEvery) == nil {
			lease = f.renew(ctx, ticket, lease)
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// renew returns nil where the Lease has to be looked up again.
func (f *Fleet) renew(ctx context.Context, ticket Ticket, lease *kube.Lease) *kube.Lease {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if lease == nil {
		b, err := f.board(ctx)
		if err != nil {
			return nil
		}
		if lease = b.turnOf(ticket.ID); lease == nil {
			return nil
		}
	}
	lease.Spec.Renewed = new(metav1.NowMicro())
	if f.client.PutLease(ctx, lease) != nil {
		return nil
	}
	return lease
}
