package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"nodectl/internal/control/admission"
	"nodectl/internal/control/outcome"
	"nodectl/internal/remote/kube"
	"nodectl/state"
)

// machine is a node that does what the runner does, with the real admission and the real coordinator.
// The world's lock guards its fields.
type machine struct {
	world  *world
	name   string
	labels map[string]string
	random *rand.Rand
	fleet  *coordinator
	// isBroken makes every spec fail on it.
	isBroken bool

	// These outlast a crash, as the journal does.
	head    state.Head
	inForce *revision
	open    *revision
	claim   *Ticket
	result  Outcome
	booted  bool

	// node is nil until the kubelet has registered, and once the Node is deleted.
	node                 *member
	off, cutOff, isGone  bool
	since, reachable     time.Time
	troubled             time.Time
	pullPlug             context.CancelFunc
	hasTurn, lostItsTurn bool
}

const timerInterval = time.Minute

func (m *machine) locked(do func()) {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	do()
}

func (m *machine) someTime(most time.Duration) time.Duration {
	return time.Duration(m.random.Int64N(int64(most)))
}

// live runs the timer until the simulation ends, or the machine is gone.
func (m *machine) live(ctx context.Context) {
	for isGone := false; !isGone && kube.Pause(ctx, timerInterval/2+m.someTime(timerInterval)) == nil; {
		run, end := context.WithCancel(ctx)
		var off bool
		m.locked(func() { m.pullPlug, off, isGone = end, m.off, m.isGone })
		if !off {
			m.reconcile(run)
		}
		end()
	}
}

// nodeNow returns the Node as the kubelet and the node controller have it by now.
func (m *machine) nodeNow() *member {
	if m.node == nil {
		return nil
	}
	now := *m.node
	now.NotReady = m.off || m.cutOff || m.has(stopsTheKubelet)
	now.ReadySince = m.reachable
	return &now
}

// has reports whether the spec in force has a flaw that shows by now.
func (m *machine) has(kind flaw) bool {
	return m.inForce != nil && m.inForce.flaw == kind && time.Since(m.since) > m.inForce.showsAfter
}

func (m *machine) reconcile(ctx context.Context) {
	if m.open != nil && !m.resume(ctx) {
		return
	}
	released := m.release(ctx)
	today, err := m.fleet.api.Read(ctx)
	if err != nil {
		return
	}
	var refusal *RefusalError
	if wanted, proven, err := m.choose(ctx, today); err == nil && released {
		refusal, _ = errors.AsType[*RefusalError](m.start(ctx, wanted, today, proven))
	}
	m.report(ctx, today, refusal)
}

func (m *machine) choose(ctx context.Context, today *Spec) (wanted *revision, proven bool, err error) {
	var revisions []string
	if m.inForce == nil {
		revisions, err = m.fleet.Proven(ctx, today.Revision)
	}
	m.locked(func() {
		wanted = m.world.revisions[today.Revision]
		if i := slices.IndexFunc(revisions, func(r string) bool { return r == today.Revision || m.world.keepsCopies }); i >= 0 {
			wanted, proven = m.world.revisions[revisions[i]], true
		}
	})
	return wanted, proven, err
}

func (m *machine) start(ctx context.Context, wanted *revision, today *Spec, proven bool) error {
	decision := admission.Decide(admission.Question{
		Command: admission.Reconcile, Head: &m.head, Now: time.Now(), Spec: state.Spec{Identity: wanted.Revision}, InFleet: true, Proven: proven,
	})
	if decision.Obstacle != admission.None || decision.Mode != state.Change {
		return nil
	}
	stop, asked := func() {}, time.Now()
	if decision.NeedsTurn {
		rollout := wanted.Rollout
		if rollout.Edition = today.Edition; m.world.without.soak {
			rollout.Soak = new(time.Duration(0))
		}
		if err := m.fleet.MayStart(ctx, m.name, rollout); err != nil {
			return err
		}
		// The downloads.
		if err := kube.Pause(ctx, m.someTime(5*time.Second)); err != nil {
			return err
		}
		ticket := NewTicket(m.name, rollout)
		ticket.NewMachine, m.claim, m.result = m.inForce == nil, &ticket, Outcome{}
		m.locked(func() { m.lostItsTurn = false })
		var err error
		if stop, err = m.fleet.Take(ctx, ticket); err != nil {
			m.release(ctx)
			return err
		}
	}
	m.locked(func() {
		m.open, m.booted, m.hasTurn = wanted, false, decision.NeedsTurn
		m.world.noteStart(m, asked)
	})
	if m.carryOut(ctx, stop) {
		m.release(ctx)
	}
	return nil
}

func (m *machine) resume(ctx context.Context) bool {
	if m.claim == nil {
		return m.carryOut(ctx, func() {})
	}
	return m.carryOut(ctx, m.fleet.Rejoin(ctx, *m.claim))
}

// carryOut reports whether the open run has ended.
func (m *machine) carryOut(ctx context.Context, stopRenewing func()) bool {
	r := m.open
	err := kube.Pause(ctx, time.Second+m.someTime(20*time.Second))
	stopRenewing()
	switch {
	case err != nil:
		return false
	case r.reboots && !m.booted:
		if m.booted = true; m.claim != nil {
			_ = m.fleet.Rebooting(ctx, *m.claim) // The others then only wait.
		}
		m.world.switchOff(m, time.Second+m.someTime(2*time.Minute))
		return false
	case r.flaw == killsTheMachine:
		m.world.switchOff(m, 0)
		return false
	}
	m.locked(func() {
		if m.open = nil; r.flaw == failsItsCheck || m.isBroken {
			m.result = Outcome{Failure: &Failure{Node: m.name}}
			if m.inForce != nil && m.head.HoldOn(r.Revision) == nil {
				m.head.Held = append(m.head.Held, state.Hold{Identity: r.Revision, Undone: true})
			}
			return
		}
		m.inForce, m.since, m.result = r, time.Now(), Outcome{Proven: true}
		m.head.InForce.Identity, m.head.Held = r.Revision, nil
		if m.node == nil && r.flaw != stopsTheKubelet {
			m.node, m.reachable = &member{Name: m.name, Labels: m.labels}, time.Now()
		}
	})
	return true
}

// release reports whether the fleet has heard of the last turn.
func (m *machine) release(ctx context.Context) bool {
	if m.claim == nil {
		return true
	}
	result := m.result
	m.locked(func() { result.Health = m.health() })
	err := m.fleet.GiveBack(ctx, *m.claim, result)
	if err == nil {
		m.locked(func() { m.world.noteGivenBack(m) })
		m.claim = nil
	}
	return err == nil
}

func (m *machine) health() Health {
	health := Health{WellFor: time.Since(m.since), StartedUnits: true}
	if m.has(killsAUnit) {
		health.Unwell = "service:app"
	}
	return health
}

func (m *machine) report(ctx context.Context, today *Spec, refusal *RefusalError) {
	// A report that is lost is sent by the next run.
	_ = m.fleet.api.(*link).do(ctx, func(*world) error {
		if m.node == nil || m.inForce == nil {
			return nil
		}
		summary := Summary{
			Fleet: m.fleet.name.String(), Revision: m.inForce.Revision, Seen: today.Revision, Result: outcome.Unchanged,
			Unwell: m.health().Unwell, Protocol: Protocol,
		}
		if refusal != nil {
			summary.Result, summary.Blocked = outcome.Waiting, refusal.Blocked
		}
		m.node.Report, _ = m.node.Next(summary, time.Now())
		return nil
	})
}
