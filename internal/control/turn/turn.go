// Package turn is the guard that makes a fleet's nodes change one after another. It takes the node's
// turn before a change of spec, and afterwards tells the fleet how the run ended and gives the turn back.
package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"nodectl/executor"
	"nodectl/internal/control/fleet"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
	"nodectl/state"
)

const (
	guardName = "turn"
	// releaseDeadline bounds the requests that give a turn back.
	releaseDeadline = 15 * time.Second
	// readyWithin is how long a run waits for its Node to be Ready again.
	readyWithin = 2 * time.Minute
)

// claim is what the journal keeps of a turn.
type claim struct {
	Fleet      string       `json:"fleet"`
	Kubeconfig string       `json:"kubeconfig,omitempty"`
	Ticket     fleet.Ticket `json:"ticket"`
	// The turn's run, if it began, is for the spec Identity. It is the first run after event After, whose hash is Head.
	Identity string `json:"identity"`
	After    uint64 `json:"after"`
	Head     string `json:"head"`
}

func decodeClaim(data []byte) (*claim, fleet.Name, error) {
	var c claim
	if json.Unmarshal(data, &c) != nil || c.Ticket.ID == "" {
		return nil, nil, errOutcomeLost
	}
	name, err := fleet.ParseName(c.Fleet)
	if err != nil {
		return nil, nil, errOutcomeLost
	}
	return &c, name, nil
}

// ReleaseError means that the fleet has not been told how an earlier turn ended.
type ReleaseError struct{ Err error }

func (e *ReleaseError) Error() string { return e.Err.Error() }
func (e *ReleaseError) Unwrap() error { return e.Err }

// Keeper looks after this node's turns during one command. The caller must close it.
type Keeper struct {
	Journal *state.Journal
	// Connect returns a fleet's coordinator, given the kubeconfig that the turn was taken with.
	Connect func(name fleet.Name, kubeconfig string) fleet.Coordinator
	// Look says how the node has been since its run. With probes, it runs those of the spec too.
	Look func(ctx context.Context, probes bool) fleet.Health
	// Patience is how long an API server that is away is waited for.
	Patience time.Duration

	// Kept is why the turn was not given back, if the node is unwell or soaks.
	Kept *fleet.KeptError

	stopRenewing []func()
}

// Wish describes the turn that a run needs.
type Wish struct {
	Fleet      fleet.Name
	Kubeconfig string
	Node       string
	Rollout    fleet.Rollout
	// OutOfTurn takes no Lease. The fleet is still told if the spec fails.
	OutOfTurn bool
}

// Guard returns the guard for one run. Its Acquire returns a *fleet.RefusalError if the fleet turns the node away.
func (k *Keeper) Guard(wish Wish) executor.Guard {
	ticket := fleet.NewTicket(wish.Node, wish.Rollout)
	ticket.NewMachine = k.Journal.Now().InForce.Identity == ""
	return &guard{keeper: k, wish: wish, ticket: ticket}
}

type guard struct {
	keeper *Keeper
	wish   Wish
	ticket fleet.Ticket
}

func (g *guard) Claim(p executor.Proposal) (*state.Claim, error) {
	if p.OnlyRepairs() && !p.Run.MayReboot {
		return nil, nil
	}
	head := g.keeper.Journal.Now()
	data, err := json.Marshal(claim{
		Fleet: g.wish.Fleet.String(), Kubeconfig: g.wish.Kubeconfig, Ticket: g.ticket,
		Identity: p.Run.Spec.Identity, After: head.Seq, Head: head.Hash,
	})
	return &state.Claim{Guard: guardName, Data: data}, err
}

func (g *guard) Acquire(ctx context.Context, _ executor.Proposal) error {
	if g.wish.OutOfTurn {
		return nil
	}
	stop, err := g.keeper.Connect(g.wish.Fleet, g.wish.Kubeconfig).Take(ctx, g.ticket)
	if err == nil {
		g.keeper.stopRenewing = append(g.keeper.stopRenewing, stop)
	}
	return err
}

// Name is that of the guard.
func (*Keeper) Name() string { return guardName }

// Rejoin renews the turn's Lease while its run is resumed.
func (k *Keeper) Rejoin(ctx context.Context, stored state.Claim) {
	if c, name, err := decodeClaim(stored.Data); err == nil {
		k.stopRenewing = append(k.stopRenewing, k.Connect(name, c.Kubeconfig).Rejoin(ctx, c.Ticket))
	}
}

// Release tells the fleet how the turn's run ended, and gives the Lease back. Its errors are of type *ReleaseError.
func (k *Keeper) Release(ctx context.Context, stored state.Claim) (done bool, err error) {
	justRan := len(k.stopRenewing) > 0
	k.Close()
	err = k.giveBack(ctx, stored)
	for began := time.Now(); k.isWorthWaiting(err, justRan, time.Since(began)) && kube.Pause(ctx, time.Second) == nil; {
		err = k.giveBack(ctx, stored)
	}
	k.Kept, _ = errors.AsType[*fleet.KeptError](err)
	switch {
	case k.Kept != nil:
		return false, nil
	case errors.Is(err, errOutcomeLost):
		// Trying again would not help. The Lease stays, because the spec may have failed.
		return true, &ReleaseError{err}
	case err != nil:
		return false, &ReleaseError{fmt.Errorf("cannot end this node's turn, so the fleet waits until a later run can: %w", err)}
	}
	crash.Point("turn given back")
	return true, nil
}

// isWorthWaiting spares the fleet a wait for this node's next run, where a kubelet or the network only has to come up.
func (k *Keeper) isWorthWaiting(err error, justRan bool, waited time.Duration) bool {
	if kept, ok := errors.AsType[*fleet.KeptError](err); ok {
		return kept.Briefly && justRan && waited < readyWithin
	}
	return kube.Unreachable(err) && waited < k.Patience
}

func (k *Keeper) giveBack(ctx context.Context, stored state.Claim) error {
	c, name, err := decodeClaim(stored.Data)
	if err != nil {
		return err
	}
	outcome, err := outcomeOf(k.Journal, stored.ID, c)
	if err != nil {
		return err
	}
	if outcome.Proven {
		outcome.Health = k.Look(ctx, c.Ticket.Soak != nil && *c.Ticket.Soak > 0)
	}
	ctx, cancel := context.WithTimeout(ctx, releaseDeadline)
	defer cancel()
	return k.Connect(name, c.Kubeconfig).GiveBack(ctx, c.Ticket, outcome)
}

// Rebooting stops renewing the open run's turn, and tells the fleet why.
func (k *Keeper) Rebooting(ctx context.Context) (err error) {
	k.Close()
	ctx, cancel := context.WithTimeout(ctx, releaseDeadline)
	defer cancel()
	for _, stored := range k.Journal.Now().Claims {
		if c, name, damage := decodeClaim(stored.Data); stored.Guard == guardName && damage == nil && c.Identity == k.Journal.Now().Open.Spec.Identity {
			err = k.Connect(name, c.Kubeconfig).Rebooting(ctx, c.Ticket)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot tell the fleet of the reboot, so no other node starts until this one is back: %w", err)
	}
	return nil
}

// Close stops renewing. Other nodes then see this one as stalled, unless its turn is given back.
func (k *Keeper) Close() {
	for _, stop := range k.stopRenewing {
		stop()
	}
	k.stopRenewing = nil
}
