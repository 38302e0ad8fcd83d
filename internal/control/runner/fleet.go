package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nodectl/executor"
	"nodectl/internal/control/admission"
	"nodectl/internal/control/drain"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/turn"
	"nodectl/internal/remote/kube"
	"nodectl/state"
)

// executeInFleet runs today's spec once the fleet agrees and the pods have gone. It returns either an outcome or a refusal.
func (s *session) executeInFleet(ctx context.Context, decision admission.Decision, request executor.Request, outOfTurn bool) (*outcome.Outcome, *fleet.RefusalError) {
	s.checked = true
	result, err := s.applyInFleet(ctx, decision, request, outOfTurn)
	if blocked, ok := errors.AsType[*drain.BlockedError](err); ok {
		err = &fleet.RefusalError{Why: fmt.Sprintf("The new spec waits, because %s.", blocked), Blocked: fleet.BlockedByDrain.String()}
	}
	if refusal, refused := errors.AsType[*fleet.RefusalError](err); refused {
		s.heldByFleet, s.blocked = refusal.SpecFailed, refusal.Blocked
		return nil, refusal
	}
	if _, releases := errors.AsType[*executor.ReleaseError](err); releases {
		s.blocked = fleet.BlockedByRelease.String()
	} else if result == nil && decision.Mode == state.Change {
		s.blocked = fleet.BlockedBySpec.String()
	}
	o := s.outcomeOf(ctx, result, err)
	if o.Result == outcome.RolledBack && decision.NeedsTurn && s.fold.InForce.Identity != "" {
		o.Note = "The spec is held for the whole fleet until it changes or you run `nodectl fleet retry`."
	}
	return o, nil
}

func (s *session) applyInFleet(ctx context.Context, decision admission.Decision, request executor.Request, outOfTurn bool) (*executor.Report, error) {
	// These come first, so that the wait for them does not count towards a trial's deadline.
	var guards []executor.Guard
	if decision.NeedsTurn {
		h := s.env.Parts.Host
		wish := turn.Wish{Fleet: s.loader.Fleet, Kubeconfig: h.Kubeconfig, Node: h.NodeName, Rollout: s.loader.Rollout(s.loaded), OutOfTurn: outOfTurn}
		if err := s.prepareTurn(ctx, wish); err != nil {
			return nil, err
		}
		guards = append(guards, s.turns.Guard(wish))
	}
	if guard := s.drainGuard(s.loaded.Inputs); guard != nil {
		if decision.NeedsTurn && s.fold.Stray == nil {
			// A drain may take long, and no repair waits for it.
			if repair := s.repairInForce(ctx); repair.Result == outcome.Applied {
				s.earlier = append(s.earlier, repair)
			}
		}
		guards = append(guards, guard)
	}
	request.Guards = slices.Concat(guards, request.Guards)
	return s.apply(ctx, request)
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
	return s.connect(wish.Fleet, wish.Kubeconfig).MayStart(ctx, wish.Node, wish.Rollout)
}

// drainGuard returns nil unless a spec is a fleet's, and asks for drains.
func (s *session) drainGuard(in *loader.Inputs) *drain.Guard {
	e := s.env
	if in.Settings.Drain == nil || in.Revision == "" || e.NoDrain || e.Offline() {
		return nil
	}
	h := e.Parts.Host
	return &drain.Guard{
		Terms: *in.Settings.Drain, Node: h.NodeName, Kubeconfig: h.Kubeconfig, Client: e.FleetClient(h.Kubeconfig), Log: e.Log, Warn: e.Diagnostics.Warn,
	}
}

// withDrainForWayBack drains as the spec in force asks, if the cluster can be reached. A trial's revert does not wait long for a budget either.
func (s *session) withDrainForWayBack(ctx context.Context, request executor.Request) executor.Request {
	in, err := loader.StoredInputs(ctx, s.env.Reader, s.fold.InForce.Spec)
	if err != nil || in.Settings.Drain == nil {
		return request
	}
	s.env.UseCluster(in.Kubeconfig, in.NodeName)
	if guard := s.drainGuard(in); guard != nil {
		guard.GoesOnAfter = func(err error) bool {
			_, blocked := errors.AsType[*drain.BlockedError](err)
			return !blocked || request.Persevere
		}
		if request.Persevere {
			guard.Timeout = min(guard.Timeout, time.Minute)
		}
		request.Guards = append(request.Guards, guard)
	}
	return request
}

// clientFor prefers today's kubeconfig to the one that a guard was acquired with, which may have expired.
func (r *Runner) clientFor(kubeconfig string) *kube.Client {
	if r.loader.Fleet != nil {
		kubeconfig = r.env.Parts.Host.Kubeconfig
	}
	return r.env.FleetClient(kubeconfig)
}

func (r *Runner) connect(name fleet.Name, kubeconfig string) fleet.Coordinator {
	if slices.Equal(name, r.loader.Fleet) {
		return fleet.NewCoordinator(r.clientFor(kubeconfig), name)
	}
	return fleet.NewCoordinator(r.env.FleetClient(kubeconfig), name)
}

// waitInstead repairs the spec in force while the fleet holds today's back. A machine that has none, and may never get one, has failed.
func (s *session) waitInstead(ctx context.Context, refusal *fleet.RefusalError, why string) *outcome.Outcome {
	switch {
	case refusal.SpecFailed:
		return s.repairInstead(ctx, outcome.Held, why)
	case refusal.Stuck && s.fold.InForce.Identity == "":
		return s.env.Refused(errors.New("this machine has no spec, and the fleet keeps no proven one, as `nodectl fleet push` would. " + why))
	}
	return s.repairInstead(ctx, outcome.Waiting, why)
}
