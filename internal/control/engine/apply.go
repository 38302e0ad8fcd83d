package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"nodectl/executor"
	"nodectl/internal/output/report"
	"nodectl/state"
)

// ApplyOptions are the flags of apply.
type ApplyOptions struct {
	// Try is how long the change stands unless it is confirmed.
	Try          time.Duration
	NoRollback   bool
	AllowRelease bool
	// OutOfTurn disregards the fleet's Leases and its verdict on the spec.
	OutOfTurn bool
}

// Apply makes the node match the spec, all or nothing.
func (e *Engine) Apply(ctx context.Context, options ApplyOptions) *report.Report {
	// The spec is read before the lock is taken, so that a bad one leaves even the state folder alone.
	before, err := e.glance()
	if err != nil {
		return e.refused(err)
	}
	l, err := e.load(ctx, before)
	if err != nil {
		return e.refused(err)
	}
	return e.run(ctx, func(s *session) *report.Report {
		if s.fold.Seq != before.Seq {
			// Another run came first, and may have changed what the sources are.
			e.wire()
			if l, err = e.load(ctx, s.fold); err != nil {
				return e.refused(err)
			}
		}
		s.loaded = l
		return s.apply(ctx, options)
	})
}

// glance reads as much of the fold as load needs, which is seldom more than its head.
func (e *Engine) glance() (*state.Fold, error) {
	head, err := e.reader.Head()
	if err == nil && head.OpenAt != 0 {
		return e.reader.Fold()
	}
	fold := state.NewFold()
	fold.Head = head
	return fold, err
}

func (s *session) apply(ctx context.Context, options ApplyOptions) *report.Report {
	if r := s.revertDueTrial(ctx); r != nil && s.fold.Trial != nil {
		return r
	}
	if r := s.recoverFor(ctx, s.loaded); r != nil {
		return r
	}
	request := requestFor(s.fold, s.loaded)
	if trial := s.fold.Trial; trial != nil && request.Mode == state.Change {
		return s.refused(errOnTrial(trial))
	}
	request.LiftsHolds, request.NoRollback = true, options.NoRollback
	request.GuardRelease = guardsRelease(s.fold, s.loaded, options.AllowRelease)
	if options.Try > 0 && request.Mode == state.Change {
		request.BeforeChange = func(ctx context.Context, began *state.Began) error {
			began.Trial = s.options.Now().Add(options.Try).UTC()
			return s.units().ArmTrial(ctx, began.Trial)
		}
	}
	r, refusal := s.executeInTurn(ctx, request, options.OutOfTurn)
	if refusal != nil {
		return s.turnedAway(ctx, refusal, options)
	}
	return r
}

func requestFor(fold *state.Fold, l *loaded) executor.Request {
	mode := state.Change
	if fold.InForce.Same(l.spec) && fold.Stray == nil {
		mode = state.Repair
	}
	return executor.Request{Began: state.Began{Mode: mode, Spec: l.spec, FromSources: true, Cluster: true}, Goal: l.goal}
}

// guardsRelease is true where an operator may have named the wrong spec.
func guardsRelease(fold *state.Fold, l *loaded, allowed bool) bool {
	return !allowed && !l.inputs.Settings.AllowRelease && !slices.Equal(l.spec.Sources, fold.InForce.Sources)
}

// Plan reports what Apply would do. It takes no lock and changes nothing.
func (e *Engine) Plan(ctx context.Context, allowRelease bool) *report.Report {
	fold, err := e.reader.Fold()
	if err != nil {
		return e.refused(err)
	}
	l, err := e.load(ctx, fold)
	if err != nil {
		return e.refused(err)
	}
	request := requestFor(fold, l)
	request.GuardRelease = guardsRelease(fold, l, allowRelease)
	r := e.preview(ctx, fold, request)
	r.Warn("", l.warnings...)
	switch hold := fold.HoldOn(l.spec.Identity); {
	case fold.Trial != nil && request.Mode == state.Change:
		r.Warn("", fmt.Sprintf("run %d is on trial: apply will refuse a new spec until it is confirmed or reverted", fold.Trial.Run))
	case hold != nil && (!hold.Undone || e.fleet == nil):
		r.Warn("", fmt.Sprintf("this spec is held, because %s: the timer leaves it alone, and apply lifts the hold", hold.Reason))
	}
	if e.fleet != nil && request.Mode == state.Change {
		if err := e.fleet.Look(ctx, l.rollout()); err != nil {
			r.Warn("", err.Error())
		}
	}
	return r
}

func (e *Engine) preview(ctx context.Context, fold *state.Fold, request executor.Request) *report.Report {
	preview, err := e.executor.Preview(ctx, e.reader, fold, request)
	if err != nil {
		return e.refused(err)
	}
	r := e.blank()
	r.Spec = report.SpecOf(request.Spec)
	e.builder(report.WithDiffs).AddPlan(ctx, r, preview)
	r.Warn("", e.parts.Host.Diagnostics.TakeWarnings()...)
	switch {
	case fold.Open != nil && e.reader.Holder() != "":
		r.Warn("", fmt.Sprintf("run %d is going on, so the node may be changing", fold.Open.Number))
	case fold.Open != nil:
		r.Result = report.Planned
		r.Warn("", fmt.Sprintf("run %d was interrupted: it is finished or undone first", fold.Open.Number))
	}
	switch {
	case preview.Refusal != nil:
		r.Refuse(preview.Refusal)
	case slices.ContainsFunc(r.Failures, func(f report.Error) bool { return !e.isRemote(f.Task) }):
		r.Result, r.Harmless = report.Failed, true
	case len(r.Failures) > 0:
		r.Result = report.Partial
	}
	return r
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }
