package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"nodectl/executor"
	"nodectl/internal/content"
	"nodectl/internal/durable"
	"nodectl/internal/fleet"
	"nodectl/internal/report"
	"nodectl/state"
)

// clusterDeadline bounds what a command tells the cluster once the node's part is over.
const clusterDeadline = 15 * time.Second

// turn is what this node owes its fleet: the outcome of one run, and any Lease.
// It is on disk from before the Lease is asked for until both are settled.
type turn struct {
	Fleet      string       `json:"fleet"`
	Kubeconfig string       `json:"kubeconfig,omitempty"`
	Ticket     fleet.Ticket `json:"ticket"`
	// The run, if it began, is that of Identity and follows event After.
	Identity string `json:"identity"`
	After    uint64 `json:"after"`

	stopRenewing func()
}

func (e *Engine) turnPath() string { return filepath.Join(e.options.StateDir, "turn.json") }

func (l *loaded) rollout() fleet.Rollout {
	return fleet.Rollout{Revision: l.inputs.Revision, MaxUnavailable: l.inputs.Settings.MaxUnavailable}
}

// inFleet is false under --root, where no health is checked and so nothing is proven.
func (s *session) inFleet() bool { return s.fleet != nil && !s.parts.Host.Offline }

// executeInTurn is execute for today's spec, which a fleet may refuse for now.
func (s *session) executeInTurn(ctx context.Context, request executor.Request, outOfTurn bool) (*report.Report, *fleet.RefusalError) {
	if !s.inFleet() || request.Mode != state.Change {
		return s.execute(ctx, request), nil
	}
	rollout := s.loaded.rollout()
	err := s.settleTurn(ctx)
	if err == nil && !outOfTurn {
		// A node that has to wait is spared the downloads and the new keys.
		err = s.fleet.Look(ctx, rollout)
	}
	var outcome *executor.Report
	if err == nil {
		next := request.BeforeChange
		request.Actor, request.BeforeChange = s.options.Actor, func(ctx context.Context, began *state.Began) error {
			if err := s.takeTurn(ctx, rollout, outOfTurn); err != nil || next == nil {
				return err
			}
			return next(ctx, began)
		}
		outcome, err = s.executor.Apply(ctx, s.journal, request)
	}
	if refusal, refused := errors.AsType[*fleet.RefusalError](err); refused {
		s.refusal = refusal
		// The repairs that follow need no Lease. A failure is met again at the session's end.
		_ = s.settleTurn(ctx)
		return nil, refusal
	}
	return s.reportOn(ctx, outcome, err), nil
}

func (s *session) takeTurn(ctx context.Context, rollout fleet.Rollout, outOfTurn bool) (err error) {
	h := s.parts.Host
	t := &turn{
		Fleet: s.fleet.String(), Kubeconfig: h.Kubeconfig, Ticket: fleet.NewTicket(h.NodeName, rollout),
		Identity: s.loaded.spec.Identity, After: s.fold.Seq,
	}
	data, err := json.Marshal(t)
	if err == nil {
		err = durable.WriteFile(s.turnPath(), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot note this node's turn: %w", err)
	}
	if s.turn = t; !outOfTurn {
		s.options.Log.Debug().Msg("taking a turn in " + t.Fleet)
		t.stopRenewing, err = s.fleet.Take(ctx, t.Ticket)
	}
	return err
}

// rejoinTurn takes up a turn that an earlier command could not settle.
func (s *session) rejoinTurn(ctx context.Context) {
	var t turn
	if s.parts.Host.Offline || !readJSON(s.turnPath(), &t) {
		return
	}
	s.turn = &t
	if f, err := fleet.Named(s.cluster(t.Kubeconfig), t.Fleet); err == nil && s.fold.Open != nil {
		t.stopRenewing = f.Rejoin(ctx, t.Ticket)
	}
}

func (t *turn) letLapse() {
	if t != nil && t.stopRenewing != nil {
		t.stopRenewing()
		t.stopRenewing = nil
	}
}

// settleTurn tells the fleet how the turn's run ended, and gives the Lease back. While the run is open it does neither.
func (s *session) settleTurn(ctx context.Context) error {
	t := s.turn
	if t == nil || s.fold.Open != nil {
		return nil
	}
	t.letLapse()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clusterDeadline)
	defer cancel()
	outcome, unread := s.outcomeOf(t)
	f, unnamed := fleet.Named(s.cluster(t.Kubeconfig), t.Fleet)
	err := errors.Join(unread, unnamed)
	if err == nil {
		err = f.Settle(ctx, t.Ticket, outcome)
	}
	if err == nil {
		// A removal that a power cut loses could mark the spec as failed again after `fleet retry`.
		if err = os.Remove(s.turnPath()); err == nil || errors.Is(err, fs.ErrNotExist) {
			err = durable.SyncDir(s.options.StateDir)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot end this node's turn, so the fleet waits until a later run can: %w", err)
	}
	s.turn = nil
	return nil
}

// outcomeOf asks the journal, since the run may have been finished by any command, after any number of crashes.
func (s *session) outcomeOf(t *turn) (outcome fleet.Outcome, _ error) {
	var began *state.Began
	var committed bool
	errEnough := errors.New("enough was read")
	err := s.reader.Events(t.After+1, s.fold.Seq, func(event *state.Event, _ string) error {
		if began == nil {
			if began = event.Began; began == nil || began.Mode != state.Change || began.Spec.Identity != t.Identity {
				return errEnough
			}
		}
		committed = committed || event.Committed
		switch ended := event.Ended; {
		case ended == nil:
			return nil
		case committed:
			// A trial may yet be reverted.
			outcome.Proven = began.Trial.IsZero()
		case ended.Result == state.RolledBack || s.fold.Stray != nil:
			outcome.Failure = &report.FleetFailure{Node: t.Ticket.Node, Run: min(began.Number, s.fold.LastRun)}
			if len(ended.Failures) > 0 {
				outcome.Failure.Task = ended.Failures[0].Task
			}
		}
		return errEnough
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return outcome, err
}

// turnedAway answers an operator's apply that the fleet refused. The timer is to go on asking, or a new node would never join.
func (s *session) turnedAway(ctx context.Context, refusal *fleet.RefusalError, options ApplyOptions) *report.Report {
	why := refusal.Why + " `nodectl apply --out-of-turn` applies it here regardless."
	if options.Try == 0 && !options.NoRollback {
		if err := s.follow(ctx); err != nil {
			return s.refused(err)
		}
		why += " The timer follows these sources from now on."
	}
	if refusal.Result == report.Held {
		return s.refused(errors.New(why))
	}
	return s.repairInstead(ctx, refusal.Result, why)
}

// follow makes today's sources the default without applying them.
func (s *session) follow(ctx context.Context) error {
	spec := s.loaded.spec
	if s.fold.Applied.Inputs == spec.Inputs {
		return nil
	}
	if err := s.journal.Content().Persist(ctx, []content.Digest{spec.Inputs}); err != nil {
		return err
	}
	sources := &state.Spec{Inputs: spec.Inputs, Sources: spec.Sources, Variables: spec.Variables}
	return s.journal.Append(state.Event{Time: s.options.Now(), Note: &state.Note{Actor: s.options.Actor, Follow: sources}})
}
