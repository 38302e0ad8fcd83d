package executor

import (
	"context"
	"slices"
	"sync"

	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// planChanges is plan for the node's part, without the tasks that are certain to have no part in the run.
func (r *run) planChanges(ctx context.Context) (*planner.Plan, error) {
	if r.in.Abridged {
		plan := r.plan(ctx, planner.Node)
		hasWork := func(step *planner.Step) bool { return changes(step) || step.Adopt || step.Err != nil }
		if slices.ContainsFunc(plan.Steps, hasWork) {
			return plan, r.unabridge(ctx, r.journal.Reader)
		}
		return plan, nil
	}
	leaving := r.in.Leaving(planner.Node)
	if !r.in.MaySift(leaving) {
		return r.planTasks(ctx, planner.Node, r.in.Declared(planner.Node), leaving), nil
	}
	if r.settled == nil {
		r.sifting = r.siftAll(ctx, r.in.Goal.Tasks)
	}
	return r.planTasks(ctx, planner.Node, r.in.Sift(r.settled), leaving), nil
}

// sifting has the goal's outline in sieves and canSettle, and the kinds' answers in settled. Each is nil until it is needed.
type sifting struct {
	sieves             []*sieve
	canSettle, settled []bool
}

func (x *Executor) siftAll(ctx context.Context, goal tasks.Set) (s sifting) {
	s.sieves, s.canSettle = x.outline(goal)
	s.settled = x.sift(ctx, s.sieves, len(goal))
	return s
}

// surveyWhileSifting looks at the node while the spec in force is being read. It stops that if the run may not sift.
func (x *Executor) surveyWhileSifting(ctx context.Context, journal *state.Journal, request *Request) (*survey, sifting, error) {
	siftCtx, stop := context.WithCancel(ctx)
	defer stop()
	await := sync.OnceValue(func() sifting { return x.siftAll(siftCtx, request.Goal) })
	isUnderWay := journal.Now().InForce.Tasks != "" && request.Back == nil
	if isUnderWay {
		go await()
	}
	s, err := x.newSurvey(ctx, journal.Reader, journal.Now(), request)
	if err == nil && s.in.MaySift(s.in.Leaving(planner.Node)) {
		if request.Mode == state.Change {
			// A change stores content, and so needs the index.
			journal.Content().LoadIndex()
		}
		return s, await(), nil
	}
	if stop(); isUnderWay {
		await()
	}
	return s, sifting{}, err
}

// sieve has the outlines of a spec's tasks of one kind, which is a tasks.Sifter.
type sieve struct {
	kind     string
	outlines []string
	// positions say where in the spec each of those tasks stands.
	positions []int
}

// outline returns the sieves of a spec, and which of its tasks can be settled at all.
func (x *Executor) outline(set tasks.Set) (sieves []*sieve, canSettle []bool) {
	canSettle, byName := make([]bool, len(set)), map[string]*sieve{}
	for i := range set {
		kind, _ := x.Kinds.Of(set[i].ID)
		sifter, ok := kind.(tasks.Sifter)
		if !ok || set[i].Judge {
			continue
		}
		var outline string
		if outline, canSettle[i] = sifter.Outline(&set[i]); outline == "" {
			continue
		}
		s := byName[kind.Name()]
		if s == nil {
			s = &sieve{kind: kind.Name()}
			byName[s.kind], sieves = s, append(sieves, s)
		}
		s.outlines, s.positions = append(s.outlines, outline), append(s.positions, i)
	}
	return sieves, canSettle
}

// sift tells, by their position, which of a spec's tasks are settled.
func (x *Executor) sift(ctx context.Context, sieves []*sieve, count int) []bool {
	ctx, cancel := context.WithTimeout(ctx, stepDeadline)
	defer cancel()
	settled := make([]bool, count)
	for _, s := range sieves {
		kind, _ := x.Kinds.Of(tasks.NewID(s.kind, ""))
		if sifter, ok := kind.(tasks.Sifter); ok {
			for i, isSettled := range sifter.Settled(ctx, s.outlines) {
				settled[s.positions[i]] = isSettled
			}
		}
	}
	return settled
}
