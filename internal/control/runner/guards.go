package runner

import (
	"context"
	"errors"

	"nodectl/executor"
	"nodectl/internal/control/drain"
	"nodectl/internal/control/trial"
)

// executor returns the command's executor, with a keeper for each type of guard.
func (s *session) executor() *executor.Executor {
	x := *s.env.Executor
	x.Keepers = []executor.GuardKeeper{s.trials()}
	if !s.env.Offline() {
		// A copy of a node's state folder must not give back that node's turn.
		x.Keepers = append(x.Keepers, s.turns, drain.Keeper{Connect: s.clientFor, Patience: s.turns.Patience}, s.rebootGuard())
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
