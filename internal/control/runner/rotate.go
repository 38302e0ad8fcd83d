package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/executor"
	"nodectl/internal/control/admission"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/state"
	"nodectl/tasks"
)

// Rotate issues certificates anew, with new keys. It does so under today's spec, since that is how a
// CA comes to match a changed entry. If today's spec cannot start, it uses the spec in force instead,
// so that an exposed key can always be replaced.
func (r *Runner) Rotate(ctx context.Context, ids []string) *outcome.Outcome {
	return r.run(ctx, func(s *session) *outcome.Outcome {
		if o := s.finishOpenRun(ctx, nil); s.fold.Open != nil {
			return o
		}
		o, obstacle := s.rotateUnderTodaysSpec(ctx, ids)
		switch {
		case obstacle == nil:
			return o
		case s.fold.InForce.Identity == "":
			return r.env.Refused(obstacle)
		case s.namesOtherSpec():
			s.warnings = append(s.warnings, "nothing was rotated: leave out -f to rotate under the spec in force")
			return r.env.Refused(obstacle)
		}
		s.loaded = nil
		s.warnings = append(s.warnings, fmt.Sprintf("rotating under the spec in force, not today's: %v", obstacle))
		return s.rotateUnderSpecInForce(ctx, ids)
	})
}

// namesOtherSpec is true if -f was given, unless it could be read and names the sources of the spec in force.
func (s *session) namesOtherSpec() bool {
	return len(s.env.Sources) > 0 && (s.loaded == nil || !slices.Equal(s.loaded.Spec.Sources, s.fold.InForce.Sources))
}

// rotateUnderTodaysSpec returns either an outcome, or the reason why today's spec did not start.
func (s *session) rotateUnderTodaysSpec(ctx context.Context, ids []string) (_ *outcome.Outcome, obstacle error) {
	if s.loaded, obstacle = s.loader.Load(ctx, s.fold); obstacle != nil {
		return nil, obstacle
	}
	decision := s.loader.Admit(admission.Rotate, s.loaded, &s.fold.Head, false)
	if decision.Obstacle != admission.None {
		return nil, explain(decision.Obstacle, &s.fold.Head, s.loaded.Spec)
	}
	request := decision.Request(s.loaded.Spec, s.loaded.Goal)
	if err := s.addRotation(ctx, &request, ids); err != nil {
		return s.env.Refused(err), nil
	}
	isNew := !s.fold.InForce.Same(request.Spec)
	o, refusal := s.start(ctx, decision, request, false)
	switch {
	case refusal != nil:
		return nil, refusal
	case isNew && o.Harmless && s.fold.InForce.Identity != "" && !s.stopping(ctx):
		if o.Run != nil {
			s.earlier = append(s.earlier, o)
		}
		return nil, errors.New(o.Failure)
	}
	return o, nil
}

func (s *session) rotateUnderSpecInForce(ctx context.Context, ids []string) *outcome.Outcome {
	goal, err := loader.GoalInForce(ctx, s.env, s.fold)
	if err != nil {
		return s.env.Refused(err)
	}
	request := executor.Request{Began: state.Began{Mode: state.Change, Spec: s.fold.InForce.Spec}, Goal: goal}
	if err := s.addRotation(ctx, &request, ids); err != nil {
		return s.env.Refused(err)
	}
	return s.execute(ctx, request)
}

// addRotation makes a request issue some of its tasks anew, and do no cluster work.
func (s *session) addRotation(ctx context.Context, request *executor.Request, ids []string) (err error) {
	e := s.env
	if request.Goal == nil {
		if request.Goal, err = e.Executor.Stored(ctx, e.Reader, request.Spec); err != nil {
			return err
		}
	}
	renewable := renewableTasks(e.Executor.Kinds, request.Goal)
	for _, id := range ids {
		if !slices.Contains(renewable, id) {
			return fmt.Errorf("cannot rotate %s: the spec has no such certificate; it has %s", id, cmp.Or(strings.Join(renewable, ", "), "none"))
		}
	}
	request.Force, request.Cluster = ids, false
	return nil
}

func renewableTasks(kinds tasks.Kinds, goal tasks.Set) []string {
	var ids []string
	for i := range goal {
		if task := &goal[i]; task.PartOf == "" && kinds.Renewable(task.ID) != nil {
			ids = append(ids, string(task.ID))
		}
	}
	return ids
}

// stopping reports whether a signal has told the command to stop.
func (s *session) stopping(ctx context.Context) bool {
	select {
	case <-s.env.Abort:
		return true
	default:
		return ctx.Err() != nil
	}
}
