package runner

import (
	"context"
	"errors"
	"time"

	"nodectl/internal/control/admission"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/review"
	"nodectl/internal/control/trial"
	"nodectl/internal/storage/content"
	"nodectl/state"
)

// ApplyOptions are the flags of apply.
type ApplyOptions struct {
	// Try is how long the change stands unless it is confirmed.
	Try          time.Duration
	NoRollback   bool
	AllowRelease bool
	// OutOfTurn ignores the fleet's Leases, and a failure of the spec on another node.
	OutOfTurn bool
	// Expect is the ID of the only plan that may be carried out, if it is set.
	Expect string
	// Ask shows a warning to the operator, and reports whether to go on. It is nil if nobody is there to ask.
	Ask func(ctx context.Context, warning string) bool
}

// Apply makes the node match the spec, all or nothing.
func (r *Runner) Apply(ctx context.Context, options ApplyOptions) *outcome.Outcome {
	e := r.env
	// The spec is read before the lock is taken, so that a bad one leaves even the state folder alone.
	before, err := foldForLoading(e.Reader)
	if err != nil {
		return e.Refused(err)
	}
	loaded, err := r.loader.Load(ctx, before)
	if err != nil {
		return e.Refused(err)
	}
	// The question comes before the lock too, so that it holds no other run up.
	if options.Ask != nil && !options.AllowRelease && !loaded.Inputs.Settings.AllowRelease {
		if omission := r.loader.OmittedSources(ctx, loaded, before.InForce.Spec); omission != "" {
			if !options.Ask(ctx, omission) {
				return e.Refused(errors.New("nothing was changed: name every source with -f, or leave -f out to use the last ones"))
			}
			options.AllowRelease = true
		}
	}
	return r.run(ctx, func(s *session) *outcome.Outcome {
		if s.fold.Seq != before.Seq {
			// Another run came first, and may have changed which sources are the default.
			e.Reset()
			r.loader = loader.New(e)
			if loaded, err = r.loader.Load(ctx, s.fold); err != nil {
				return e.Refused(err)
			}
		}
		s.loaded = loaded
		o := s.applyLoaded(ctx, options)
		if options.Try > 0 {
			o.Warn(s.whyNoTrial(o)...)
		}
		return o
	})
}

// foldForLoading reads as much of the fold as the loader needs. Unless a run is open, that is only the head.
func foldForLoading(reader *state.Reader) (*state.Fold, error) {
	head, err := reader.Head()
	if err == nil && head.OpenAt != 0 {
		return reader.Fold()
	}
	fold := state.NewFold()
	fold.Head = head
	return fold, err
}

func (s *session) applyLoaded(ctx context.Context, options ApplyOptions) *outcome.Outcome {
	if options.Expect != "" {
		if err := review.Expect(ctx, s.env, s.loader, s.loaded, s.fold, options.Expect); err != nil {
			return s.env.Refused(err)
		}
	}
	if o := s.revertDueTrial(ctx); o != nil && s.fold.Trial != nil {
		return o
	}
	if o := s.makeWayForSpec(ctx); o != nil {
		return o
	}
	decision := s.loader.Admit(admission.Apply, s.loaded, &s.fold.Head, options.AllowRelease)
	if decision.Obstacle != admission.None {
		return s.env.Refused(explain(decision.Obstacle, &s.fold.Head, s.loaded.Spec))
	}
	request := decision.Request(s.loaded.Spec, s.loaded.Goal)
	request.NoRollback = options.NoRollback
	if options.Try > 0 {
		request.Guards = append(request.Guards, trial.Guard{Reverter: s.reverter, Length: options.Try, Now: s.env.Now})
	}
	o, refusal := s.start(ctx, decision, request, options.OutOfTurn)
	if refusal != nil {
		return s.turnedAway(ctx, refusal, options)
	}
	return o
}

// turnedAway answers an apply that the fleet refused. The timer has to go on asking, or a new node would never join.
func (s *session) turnedAway(ctx context.Context, refusal *fleet.RefusalError, options ApplyOptions) *outcome.Outcome {
	why := refusal.Why + " `nodectl apply --out-of-turn` applies it here regardless."
	if refusal.Blocked == fleet.BlockedByDrain.String() {
		why = refusal.Why + " `nodectl apply --no-drain` applies it under the pods."
	}
	// The timer would apply the spec without those precautions.
	if options.Try == 0 && !options.NoRollback && options.Expect == "" {
		if err := s.followSources(ctx); err != nil {
			return s.env.Refused(err)
		}
		why += " The timer follows these sources from now on."
		if hold := s.fold.HoldOn(s.loaded.Spec.Identity); hold != nil && !hold.Undone {
			why += " It will not start this spec, because " + hold.Reason + ": run `nodectl apply` again later."
		}
	}
	if refusal.SpecFailed {
		return s.env.Refused(errors.New(why))
	}
	return s.waitInstead(ctx, refusal, why)
}

// followSources makes today's sources the default without applying them.
func (s *session) followSources(ctx context.Context) error {
	spec := s.loaded.Spec
	if s.fold.Applied.Inputs == spec.Inputs {
		return nil
	}
	if err := s.journal.Content().Persist(ctx, []content.Digest{spec.Inputs}); err != nil {
		return err
	}
	sources := &state.Spec{Inputs: spec.Inputs, Sources: spec.Sources, Variables: spec.Variables}
	return s.journal.Append(state.Event{Time: s.env.Now(), Note: &state.Note{Actor: s.env.Actor, Follow: sources}})
}
