package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"nodectl/internal/control/fleet"
	"nodectl/internal/output/report"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
	"nodectl/state"
)

var errOutcomeLost = errors.New("cannot tell how this node's last turn ended, since turn.json or the journal was damaged; " +
	"if the fleet waits for this node, check it and run `nodectl fleet retry`")

// settleTurn tells the fleet how the turn's run ended, and gives the Lease back. While the run is open it does neither.
func (s *session) settleTurn(ctx context.Context) error {
	t := s.turn
	if t == nil || s.fold.Open != nil {
		return nil
	}
	t.letLapse()
	outcome, err := s.outcomeOf(t)
	if errors.Is(err, errOutcomeLost) {
		// The Lease stays: the spec may have failed.
		return errors.Join(err, s.dropTurn())
	}
	if err == nil {
		err = s.tellFleet(ctx, t, outcome)
	}
	if err == nil {
		crash.Point("turn given back")
		err = s.dropTurn()
	}
	if err != nil {
		return fmt.Errorf("cannot end this node's turn, so the fleet waits until a later run can: %w", err)
	}
	return nil
}

func (s *session) tellFleet(ctx context.Context, t *turn, outcome fleet.Outcome) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clusterDeadline)
	defer cancel()
	// Today's kubeconfig is preferred, since the turn's may have expired.
	f := s.fleet
	if f == nil || f.String() != t.Fleet {
		if f, err = fleet.Named(s.cluster(t.Kubeconfig), t.Fleet); err != nil {
			return err
		}
	}
	return f.Settle(ctx, t.Ticket, outcome)
}

// dropTurn syncs, since a removal that a power cut loses could mark the spec as failed again after `fleet retry`.
func (s *session) dropTurn() error {
	err := os.Remove(s.turnPath())
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = durable.SyncDir(s.options.StateDir)
	}
	if err == nil {
		s.turn = nil
	}
	return err
}

// turnRun is what the journal has of a turn's run.
type turnRun struct {
	began     *state.Began
	committed bool
	// last is the event that ended it, or nil if it never began.
	last *state.Event
}

// outcomeOf asks the journal, since the run may have been finished by any command, after any
// number of crashes. Other runs may have followed it before the fleet can be told.
func (s *session) outcomeOf(t *turn) (fleet.Outcome, error) {
	run, err := s.runOf(t)
	if err != nil || run.last == nil {
		return fleet.Outcome{}, err
	}
	failure := &report.FleetFailure{Node: t.Ticket.Node, Run: run.began.Number}
	switch {
	case run.committed && s.fold.InForce.Identity == t.Identity:
		// A trial may yet be reverted.
		return fleet.Outcome{Proven: run.began.Trial.IsZero()}, nil
	case run.committed:
		// It was taken off the node before the fleet heard of it, as a spec is that cuts the node off.
		return fleet.Outcome{Failure: failure}, nil
	}
	// Where the journal cannot say how the run left the node, it did harm.
	if then, err := s.reader.At(run.last.Seq); err == nil {
		if run.last.Ended.Result != state.RolledBack && then.Stray == nil {
			return fleet.Outcome{}, nil
		}
		// The same failure again has the number of the first.
		failure.Run = then.LastRun
	}
	if failures := run.last.Ended.Failures; len(failures) > 0 {
		failure.Task = failures[0].Task
	}
	return fleet.Outcome{Failure: failure}, nil
}

func (s *session) runOf(t *turn) (run turnRun, _ error) {
	if t.damaged || t.After >= s.fold.Seq && (t.After != s.fold.Seq || t.Head != s.fold.Hash) {
		return run, errOutcomeLost
	}
	errEnough := errors.New("enough was read")
	err := s.reader.Events(t.After+1, s.fold.Seq, func(event *state.Event, _ string) error {
		if run.began == nil {
			switch run.began = event.Began; {
			case event.Prev != t.Head || event.Note != nil && event.Note.Recovery != nil:
				return errOutcomeLost
			case run.began == nil || run.began.Mode != state.Change || run.began.Spec.Identity != t.Identity:
				return errEnough
			}
		} else if event.Began != nil {
			return errOutcomeLost
		}
		if run.committed = run.committed || event.Committed; event.Ended == nil {
			return nil
		}
		run.last = event
		return errEnough
	})
	switch {
	case errors.Is(err, errEnough):
		return run, nil
	case err == nil && run.began != nil:
		// A repair of the journal has closed the run without its end.
		return run, errOutcomeLost
	}
	return run, err
}
