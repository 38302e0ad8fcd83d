// Package runner carries out the commands that take the run lock. Each of them finishes what an
// earlier command left, asks admission whether its spec may start, and hands that to the executor.
package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/ownunits"
	"nodectl/internal/control/publish"
	"nodectl/internal/control/trial"
	"nodectl/internal/control/turn"
	"nodectl/internal/control/watch"
	"nodectl/state"
)

// Runner carries out one command.
type Runner struct {
	env      *env.Env
	loader   *loader.Loader
	reverter trial.Reverter
}

// New does no I/O.
func New(e *env.Env) *Runner {
	return &Runner{env: e, loader: loader.New(e), reverter: ownunits.New(e.Parts.Host, e.Parts.Systemd).Reverter()}
}

// session is the part of a command that holds the run lock.
type session struct {
	*Runner
	journal *state.Journal
	fold    *state.Fold
	turns   *turn.Keeper
	watch   *watch.Watch

	// loaded is today's spec, if the command has read it.
	loaded *loader.Loaded
	// earlier are the runs made on the way, such as a recovery.
	earlier  []*outcome.Outcome
	warnings []string
	// executed is set once the executor has been called. It releases the guards itself.
	executed bool
	// checked is set once the command has tried to bring the node to a spec. A usage error does not count.
	checked bool
	// heldByFleet is set if the fleet turned today's spec away because it failed on some node.
	heldByFleet bool
	// blocked is for the fleet: what keeps this node from today's spec, in words that hold no error text.
	blocked string
}

// locked calls use under the run lock.
func (r *Runner) locked(ctx context.Context, use func(*session) error) error {
	e := r.env
	journal, err := e.Lock(ctx, func() error { return r.handOverTrial(ctx) })
	if err != nil {
		return err
	}
	s := &session{Runner: r, journal: journal, fold: journal.Now()}
	s.watch = &watch.Watch{Env: e, Fold: s.fold}
	s.turns = &turn.Keeper{Journal: journal, Connect: r.connect, Look: s.watch.Look}
	if ownunits.StartedByBoot() {
		s.turns.Patience = patienceAfterBoot
	}
	s.adoptGuards()
	err = use(s)
	s.turns.Close()
	return errors.Join(err, journal.Close())
}

// run calls command under the run lock, and then does the housekeeping that follows every run.
func (r *Runner) run(ctx context.Context, command func(*session) *outcome.Outcome) *outcome.Outcome {
	var o *outcome.Outcome
	err := r.locked(ctx, func(s *session) error {
		s.watch.LookBeforeRepairs(ctx)
		o = command(s)
		o.Earlier = slices.DeleteFunc(s.earlier, func(other *outcome.Outcome) bool { return other == o })
		if s.loaded != nil {
			o.Warn(s.loaded.Warnings...)
		}
		o.Warn(s.warnings...)
		o.Warn(r.env.Diagnostics.TakeWarnings()...)
		// After an interruption the fold in memory may be ahead of the disk, and the machine may be going down.
		if o.Result != outcome.Interrupted {
			s.tidyUp(context.WithoutCancel(ctx), o)
		}
		return nil
	})
	if o == nil {
		return r.env.Refused(err)
	}
	if o.Result == outcome.Rebooting {
		r.reboot(ctx, o)
	}
	return o
}

// tidyUp follows every run. Its failures are only warnings, since the node's part is over.
func (s *session) tidyUp(ctx context.Context, o *outcome.Outcome) {
	e := s.env
	if !s.executed {
		o.WarnOf(s.releaseGuards(ctx))
	}
	if o.Result == outcome.Rebooting {
		o.WarnOf(s.turns.Rebooting(ctx))
	}
	if kept := s.turns.Kept; kept != nil {
		o.Note = strings.TrimSpace(o.Note + " This node keeps its turn: " + kept.String() + ".")
	}
	var check *outcome.LastCheck
	var err error
	if s.checked {
		check, err = o.SaveAsLastCheck(e.StateDir, e.Actor.Command, e.Now())
	} else {
		check = outcome.ReadLastCheck(e.StateDir)
	}
	o.WarnOf(err, s.saveCaches(o))
	if o.Result != outcome.Rebooting {
		_, err = s.collect(ctx, 0, false)
		o.WarnOf(err)
	}
	s.publish(ctx, o, check)
}

func (s *session) publish(ctx context.Context, o *outcome.Outcome, check *outcome.LastCheck) {
	o.Head = s.fold.Hash
	publish.All(ctx, s.env, publish.News{
		Fold: s.fold, Outcome: o, LastCheck: check, Loaded: s.loaded,
		Fleet: s.loader.Fleet, Revision: s.loader.Revision, Unreachable: s.loader.Unreachable,
		HeldByFleet: s.heldByFleet, Blocked: s.blocked, Watch: s.watch,
	})
}

func (s *session) saveCaches(o *outcome.Outcome) (err error) {
	if s.loaded != nil {
		err = s.loader.SaveCaches(s.loaded, s.fold.InForce.Spec, o.Result == outcome.Failed)
	}
	if err = errors.Join(err, s.loader.SavePulled(), s.env.Parts.FS.SaveCache()); err != nil {
		return cannotCache(err)
	}
	return nil
}

func cannotCache(err error) error {
	return fmt.Errorf("cannot save the caches, so the next run will be slower: %w", err)
}
