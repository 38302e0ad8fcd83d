package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"nodectl/internal/remote/kube"
)

const (
	ledgerAnnotation = "nodectl/ledger"
	// ledgerSuffix ends the label of the ledger's Lease. Older versions take any other Lease of the fleet for a turn.
	ledgerSuffix = "_log"
	provenKept   = 10
)

// ledger is what a fleet remembers from one revision to the next. It is stored in the cluster.
type ledger struct {
	Pause *Pause `json:"pause,omitempty"`
	// Proven are the revisions that were proven and have not failed since, oldest first.
	Proven []string `json:"proven,omitempty"`
}

// Pause keeps all nodes from starting a new revision.
type Pause struct {
	User    string    `json:"user"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since"`
}

func (c *coordinator) ledgerName() string { return c.name.key() + "-log" }

func (c *coordinator) writeLedger(ctx context.Context, b *board, next ledger) error {
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	lease := b.ledgerLease
	if lease == nil {
		lease = c.newLease(c.ledgerName(), map[string]string{})
		lease.Labels[fleetLabel] += ledgerSuffix
	}
	lease.Annotations[ledgerAnnotation] = string(text)
	return c.api.PutLease(ctx, lease)
}

// enter brings the ledger up to date with how a revision has fared.
func (c *coordinator) enter(ctx context.Context, b *board, revision string, proven bool) error {
	next := b.ledger
	next.Proven = slices.DeleteFunc(slices.Clone(next.Proven), func(other string) bool { return other == revision })
	if proven {
		next.Proven = append(next.Proven[max(len(next.Proven)+1-provenKept, 0):], revision)
	}
	if slices.Equal(next.Proven, b.ledger.Proven) {
		return nil
	}
	return c.writeLedger(ctx, b, next)
}

// PauseResult is what SetPause found.
type PauseResult struct {
	WasPaused bool
	// Deaf are the nodes whose nodectl knows no pause.
	Deaf []string
}

// SetPause pauses a fleet or, given nil, lets it go on.
func SetPause(ctx context.Context, client *kube.Client, name Name, pause *Pause) (PauseResult, error) {
	return newCoordinator(client, name).setPause(ctx, pause)
}

func (c *coordinator) setPause(ctx context.Context, pause *Pause) (result PauseResult, err error) {
	// A misspelt fleet would seem paused while the real one goes on.
	if _, err := c.api.Read(ctx); err != nil {
		return result, err
	}
	for err = kube.ErrLeaseRace; errors.Is(err, kube.ErrLeaseRace); {
		var b *board
		if b, err = c.board(ctx); err == nil {
			result.WasPaused = b.ledger.Pause != nil
			err = c.writeLedger(ctx, b, ledger{Pause: pause, Proven: b.ledger.Proven})
		}
	}
	if err != nil || pause == nil {
		return result, err
	}
	err = c.api.members(ctx, "", func(m *member) {
		if m.Fleet == c.name.String() && m.isOld() {
			result.Deaf = append(result.Deaf, m.Name)
		}
	})
	return result, err
}

func (c *coordinator) Proven(ctx context.Context, today string) (revisions []string, err error) {
	b, err := c.board(ctx)
	if err != nil {
		return nil, err
	}
	if b.verdict.proves(today) || b.verdict.failureOf(today) == nil && slices.Contains(b.ledger.Proven, today) {
		return []string{today}, nil
	}
	if b.verdict.Revision != today && len(b.turns) == 0 {
		// A revision that all nodes run needs no verdict. It may have had nothing to change, or have come out of turn.
		var has, lacks int
		err = c.api.members(ctx, "", func(m *member) {
			if m.Fleet == c.name.String() && m.Revision == today {
				has++
			} else if m.Fleet == c.name.String() && m.Revision != "" {
				lacks++
			}
		})
		if err != nil || has > 0 && lacks == 0 {
			return []string{today}, err
		}
	}
	return b.provenNewestFirst(), nil
}

func (b *board) provenNewestFirst() []string {
	// An older nodectl writes a verdict and no ledger.
	revisions := slices.DeleteFunc(slices.Clone(b.ledger.Proven), func(revision string) bool { return revision == b.verdict.Revision })
	if b.verdictLease != nil && b.verdict.Failure == nil {
		revisions = append(revisions, b.verdict.Revision)
	}
	slices.Reverse(revisions)
	return revisions
}

// Standing says how the revisions have fared, as far as the fleet remembers.
type Standing struct {
	Proven []string
	// Failed is the revision that is held, if there is one.
	Failed string
	Pause  *Pause
}

// StandingOf makes one request.
func StandingOf(ctx context.Context, client *kube.Client, name Name) (Standing, error) {
	b, err := newCoordinator(client, name).board(ctx)
	if err != nil {
		return Standing{}, err
	}
	standing := Standing{Proven: b.provenNewestFirst(), Pause: b.ledger.Pause}
	if b.verdict.Failure != nil {
		standing.Failed = b.verdict.Revision
	}
	return standing, nil
}
