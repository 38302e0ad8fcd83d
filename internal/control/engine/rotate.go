package engine

import (
	"context"
	"fmt"
	"slices"

	"nodectl/executor"
	"nodectl/internal/output/report"
	"nodectl/state"
	"nodectl/tasks"
)

// Rotate issues certificates anew, with new keys.
func (e *Engine) Rotate(ctx context.Context, ids []string) *report.Report {
	return e.run(ctx, func(s *session) *report.Report {
		if r := s.recoverOpen(ctx, nil); s.fold.Open != nil {
			return r
		}
		request, err := s.rotationRequest(ctx)
		if err == nil && request.Goal == nil {
			request.Goal, err = e.executor.Stored(ctx, e.reader, request.Spec)
		}
		if err != nil {
			return e.refused(err)
		}
		for _, id := range ids {
			if !slices.ContainsFunc(request.Goal, func(t tasks.Task) bool { return string(t.ID) == id && t.ID.Kind() == "cert" && t.PartOf == "" }) {
				return e.refused(fmt.Errorf("cannot rotate %s: the spec has no such certificate; name one as cert:NAME, as `nodectl status` does", id))
			}
		}
		request.Mode, request.Force, request.Cluster = state.Change, ids, false
		if s.fold.InForce.Same(request.Spec) {
			return s.execute(ctx, request)
		}
		// A new spec takes its turn in a fleet, whichever command brings it.
		r, refusal := s.executeInTurn(ctx, request, false)
		if refusal != nil {
			return e.refused(refusal)
		}
		return r
	})
}

// rotationRequest is for today's spec, since rotating is how a CA comes to match
// a changed entry. A spec that the timer would not start gives way to the one in
// force, so that an exposed key can always be replaced.
func (s *session) rotationRequest(ctx context.Context) (executor.Request, error) {
	named := len(s.options.Sources) > 0
	l, err := s.load(ctx, s.fold)
	if err == nil && !s.fold.InForce.Same(l.spec) {
		if s.fold.Trial != nil {
			err = errOnTrial(s.fold.Trial)
		} else if hold := s.fold.HoldOn(l.spec.Identity); hold != nil && !named {
			err = fmt.Errorf("it is held, because %s", hold.Reason)
		} else if s.inFleet() {
			err = s.fleet.Look(ctx, l.rollout())
		}
	}
	if err == nil {
		s.loaded = l
		request := requestFor(s.fold, l)
		request.GuardRelease = !l.inputs.Settings.AllowRelease
		return request, nil
	}
	if named || s.fold.InForce.Identity == "" {
		return executor.Request{}, err
	}
	s.parts.Host.Diagnostics.Warn(fmt.Sprintf("rotating under the spec in force, not today's: %v", err))
	goal, err := s.inForce(ctx, s.fold)
	return executor.Request{Began: state.Began{Spec: s.fold.InForce.Spec}, Goal: goal}, err
}
