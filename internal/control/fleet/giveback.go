package fleet

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

// secondLook takes the place of a soak that the spec does not name. It catches a unit that dies just after its health check.
const secondLook = 5 * time.Second

// Outcome is what a node's run showed of a spec. The zero value says nothing.
type Outcome struct {
	// Proven means that the node changed, and passed its health checks. Health then says how it has been since.
	Proven  bool
	Health  Health
	Failure *Failure
}

// Health is what a node finds when it looks at itself.
type Health struct {
	// Unwell is a task that has failed since the spec came into force, or empty.
	Unwell string
	// WellFor is for how long nothing has failed or been started again.
	WellFor time.Duration
	// StartedUnits is true if the spec's run started anything that might yet die.
	StartedUnits bool
}

// KeptError means that a node keeps its turn for now, and must give it back again later.
type KeptError struct {
	Blocker
	// Briefly means that seconds may be enough.
	Briefly bool
}

func (k *KeptError) Error() string { return k.String() }

func (c *coordinator) GiveBack(ctx context.Context, ticket Ticket, outcome Outcome) error {
	for {
		if err := c.tryGiveBack(ctx, ticket, outcome); !errors.Is(err, kube.ErrLeaseRace) {
			return err
		}
	}
}

func (c *coordinator) tryGiveBack(ctx context.Context, ticket Ticket, outcome Outcome) error {
	b, err := c.board(ctx)
	if err != nil {
		return err
	}
	turn := b.turnOf(ticket.ID)
	// A node that changed out of turn, or whose turn was taken away, proves nothing.
	if outcome.Proven = outcome.Proven && turn != nil && b.verdict.failureOf(ticket.Revision) == nil; outcome.Proven {
		if outcome.Proven, err = c.keepUnlessWell(ctx, b, turn, ticket, outcome.Health); err != nil {
			return err
		}
	}
	if ticket.NewMachine && len(b.provenNewestFirst()) > 0 {
		// Other nodes have shown that the fleet works, and nothing has shown that this machine does.
		outcome.Failure = nil
	}
	if err := c.record(ctx, b, ticket, outcome); err != nil || turn == nil {
		return err
	}
	crash.Point("verdict recorded")
	if outcome.Proven && b.verdict.proves(ticket.Revision) && turn.Annotations[wasDownAnnotation] == "" {
		if err := c.api.mark(ctx, ticket.Node, mark{Fleet: c.name.String(), Revision: ticket.Revision, Took: b.round(ticket.Rollout)}); err != nil {
			return err
		}
	}
	return c.api.freeLease(ctx, turn)
}

// keepUnlessWell returns a *KeptError while the node is unwell or has yet to soak. A revision that has been replaced is not waited for.
func (c *coordinator) keepUnlessWell(ctx context.Context, b *board, turn *kube.Lease, ticket Ticket, health Health) (well bool, err error) {
	self, err := c.api.member(ctx, ticket.Node)
	if err != nil {
		return false, err
	}
	isReady := self != nil && !self.NotReady
	// A Node that was not Ready before, and is not now, says nothing of the spec.
	saysNothing := !isReady && (self == nil || turn.Annotations[wasDownAnnotation] != "")
	if saysNothing && health.Unwell == "" && !b.verdict.proves(ticket.Revision) {
		if better, err := c.hasReadyNode(ctx); better || err != nil {
			return false, err
		}
	}
	if isReady && ticket.Soak != nil && !self.ReadySince.After(time.Now()) {
		health.WellFor = min(health.WellFor, time.Since(self.ReadySince))
	}
	var why away
	var detail string
	kept := &KeptError{}
	switch soak := ticket.soak(health); {
	case health.Unwell != "":
		why, detail = unwell, failing(health.Unwell)
	case !isReady && !saysNothing:
		why, detail, kept.Briefly = unwell, notReady, true
	case !b.verdict.proves(ticket.Revision) && health.WellFor < soak:
		why, detail, kept.Briefly = onSoak, soak.String(), ticket.Soak == nil
	default:
		return true, nil
	}
	if today, err := c.api.Read(ctx); err != nil || today.Revision != ticket.Revision {
		return false, err
	}
	if err := c.setAway(ctx, turn, why, detail); err != nil {
		return false, err
	}
	kept.Blocker = keptBy(turn)
	return false, kept
}

// hasReadyNode reports whether the fleet has a node that could show what a spec does to a kubelet.
func (c *coordinator) hasReadyNode(ctx context.Context) (found bool, err error) {
	err = c.api.members(ctx, "", func(m *member) { found = found || m.Fleet == c.name.String() && !m.NotReady })
	return found, err
}

func (r Rules) soak(health Health) time.Duration {
	switch {
	case r.Soak != nil:
		return *r.Soak
	case health.StartedUnits:
		return secondLook
	}
	return 0
}

// setAway says why a turn is no longer renewed.
func (c *coordinator) setAway(ctx context.Context, turn *kube.Lease, why away, detail string) error {
	turn.Annotations[awayAnnotation], turn.Annotations[detailAnnotation] = string(why), detail
	turn.Spec.Renewed = new(metav1.NowMicro())
	return c.api.PutLease(ctx, turn)
}

func (c *coordinator) Rebooting(ctx context.Context, ticket Ticket) error {
	b, err := c.board(ctx)
	if err != nil || b.turnOf(ticket.ID) == nil {
		return err
	}
	return c.setAway(ctx, b.turnOf(ticket.ID), rebooting, "")
}
