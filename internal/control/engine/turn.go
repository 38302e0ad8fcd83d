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
	"nodectl/internal/control/fleet"
	"nodectl/internal/output/report"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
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
	// The run, if it began, is that of Identity and follows event After, whose hash is Head.
	Identity string `json:"identity"`
	After    uint64 `json:"after"`
	Head     string `json:"head"`

	// damaged means that the file was there and says nothing.
	damaged      bool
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
	if err != nil && outOfTurn {
		// An emergency does not wait for that. An earlier turn that stays owed is met again at the session's end.
		if s.turn == nil {
			s.parts.Host.Diagnostics.Warn(err.Error())
		}
		return s.execute(ctx, request), nil
	}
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
		Identity: s.loaded.spec.Identity, After: s.fold.Seq, Head: s.fold.Hash,
	}
	data, err := json.Marshal(t)
	if err == nil {
		err = durable.WriteFile(s.turnPath(), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot note this node's turn: %w", err)
	}
	crash.Point("turn noted")
	if s.turn = t; !outOfTurn {
		s.options.Log.Debug().Msg("taking a turn in " + t.Fleet)
		t.stopRenewing, err = s.fleet.Take(ctx, t.Ticket)
	}
	return err
}

// rejoinTurn takes up a turn that an earlier command could not settle.
func (s *session) rejoinTurn(ctx context.Context) {
	if s.parts.Host.Offline {
		return
	}
	data, err := os.ReadFile(s.turnPath())
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	t := &turn{}
	err = errors.Join(err, json.Unmarshal(data, t))
	f, unnamed := fleet.Named(s.cluster(t.Kubeconfig), t.Fleet)
	if s.turn = t; err != nil || unnamed != nil || t.Ticket.ID == "" {
		t.damaged = true
	} else if s.fold.Open != nil {
		t.stopRenewing = f.Rejoin(ctx, t.Ticket)
	}
}

func (t *turn) letLapse() {
	if t != nil && t.stopRenewing != nil {
		t.stopRenewing()
		t.stopRenewing = nil
	}
}

// turnedAway answers an operator's apply that the fleet refused. The timer is to go on asking, or a new node would never join.
func (s *session) turnedAway(ctx context.Context, refusal *fleet.RefusalError, options ApplyOptions) *report.Report {
	why := refusal.Why + " `nodectl apply --out-of-turn` applies it here regardless."
	if options.Try == 0 && !options.NoRollback {
		if err := s.follow(ctx); err != nil {
			return s.refused(err)
		}
		why += " The timer follows these sources from now on."
		if hold := s.fold.HoldOn(s.loaded.spec.Identity); hold != nil && !hold.Undone {
			why += " It will not start this spec, because " + hold.Reason + ": run `nodectl apply` again later."
		}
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
