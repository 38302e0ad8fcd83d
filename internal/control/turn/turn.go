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
	"nodectl/internal/storage/crash"
	"nodectl/state"
)

const (
	guardName = "turn"
	// releaseDeadline bounds the requests that give a turn back.
	releaseDeadline = 15 * time.Second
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
	return &guard{keeper: k, wish: wish, ticket: fleet.NewTicket(wish.Node, wish.Rollout)}
}

type guard struct {
	keeper *Keeper
	wish   Wish
	ticket fleet.Ticket
}

func (g *guard) Claim(p executor.Proposal) (*state.Claim, error) {
	if p.OnlyRepairs() {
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
	k.Close()
	switch err := k.giveBack(ctx, stored); {
	case errors.Is(err, errOutcomeLost):
		// Trying again would not help. The Lease stays, because the spec may have failed.
		return true, &ReleaseError{err}
	case err != nil:
		return false, &ReleaseError{fmt.Errorf("cannot end this node's turn, so the fleet waits until a later run can: %w", err)}
	}
	crash.Point("turn given back")
	return true, nil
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
	ctx, cancel := context.WithTimeout(ctx, releaseDeadline)
	defer cancel()
	return k.Connect(name, c.Kubeconfig).GiveBack(ctx, c.Ticket, outcome)
}

// Close stops renewing. Other nodes then see this one as stalled, unless its turn is given back.
func (k *Keeper) Close() {
	for _, stop := range k.stopRenewing {
		stop()
	}
	k.stopRenewing = nil
}
