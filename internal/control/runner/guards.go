package runner

import (
	"context"
	"errors"
	"slices"

	"nodectl/executor"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/trial"
	"nodectl/internal/control/turn"
)

// executor returns the command's executor, with a keeper for each type of guard.
func (s *session) executor() *executor.Executor {
	x := *s.env.Executor
	x.Keepers = []executor.GuardKeeper{s.trials()}
	if !s.env.Offline() {
		// A copy of a node's state folder must not give back that node's turn.
		x.Keepers = append(x.Keepers, s.turns, s.rebootGuard())
	}
	return &x
}

func (s *session) trials() trial.Keeper {
	return trial.Keeper{Reverter: s.reverter, Journal: s.journal}
}

func (s *session) releaseGuards(ctx context.Context) error {
	return s.executor().ReleaseGuards(ctx, s.journal, s.env.Actor)
}

// adoptGuards records the guards that an earlier version of nodectl kept outside the journal.
func (s *session) adoptGuards() {
	e := s.env
	err := s.trials().Adopt(e.Now(), e.Actor)
	if !e.Offline() {
		err = errors.Join(err, s.turns.Adopt(e.Now(), e.Actor))
	}
	if err != nil {
		e.Log.Warn().Msg(err.Error())
	}
}

// executeInTurn runs today's spec once the fleet agrees. It returns either an outcome or the fleet's refusal.
func (s *session) executeInTurn(ctx context.Context, request executor.Request, outOfTurn bool) (*outcome.Outcome, *fleet.RefusalError) {
	s.checked = true
	h := s.env.Parts.Host
	wish := turn.Wish{Fleet: s.loader.Fleet, Kubeconfig: h.Kubeconfig, Node: h.NodeName, Rollout: s.loaded.Rollout(), OutOfTurn: outOfTurn}
	var result *executor.Report
	err := s.prepareTurn(ctx, wish)
	if err == nil {
		// The turn comes first, so that the wait for it does not count towards a trial's deadline.
		request.Guards = slices.Insert(request.Guards, 0, s.turns.Guard(wish))
		result, err = s.apply(ctx, request)
	}
	if refusal, refused := errors.AsType[*fleet.RefusalError](err); refused {
		s.heldByFleet = refusal.SpecFailed
		return nil, refusal
	}
	o := s.outcomeOf(ctx, result, err)
	if o.Result == outcome.RolledBack {
		o.Note = "The spec is held for the whole fleet until it changes or you run `nodectl fleet retry`."
	}
	return o, nil
}

// prepareTurn gives back any earlier turn, and asks the fleet whether a new one is likely to be free.
func (s *session) prepareTurn(ctx context.Context, wish turn.Wish) error {
	earlier, unreleased := errors.AsType[*turn.ReleaseError](s.releaseGuards(ctx))
	switch {
	case wish.OutOfTurn:
		// An emergency waits for nothing.
		if unreleased {
			s.warnings = append(s.warnings, earlier.Error())
		}
		return nil
	case unreleased:
		return earlier
	}
	// Asking now spares a node that has to wait the downloads and the new keys.
	return s.connect(wish.Fleet, wish.Kubeconfig).MayStart(ctx, wish.Rollout)
}

func resultOf(refusal *fleet.RefusalError) outcome.Result {
	if refusal.SpecFailed {
		return outcome.Held
	}
	return outcome.Waiting
}
