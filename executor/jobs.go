package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"nodectl/internal/storage/crash"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// job is an operation for a recorded step, and how it went.
type job struct {
	tasks.Op
	// planned is nil in a resume and in an undo.
	planned *planner.Step
	step    int
	repair  bool
	reveals bool

	outcome state.Outcome
	err     error
	// lasting is what the kind has said cannot be taken back.
	lasting []string
}

// perform vets and applies jobs, and gathers their outcomes. Fresh jobs are known not to have been begun.
func (r *run) perform(ctx context.Context, jobs []*job, fresh bool) (fatal error) {
	accepted := r.vet(ctx, jobs)
	for _, j := range jobs {
		j.outcome.Untouched = fresh
	}
	switch {
	case ctx.Err() != nil:
		// Vetting was cut short, which rejects nothing. A job that is not fresh stays without an outcome, as it may be half done.
		for _, j := range jobs {
			if fresh {
				r.next.Outcomes = append(r.next.Outcomes, state.Outcome{Step: j.step, Untouched: true})
			}
		}
		return context.Cause(ctx)
	case !slices.ContainsFunc(jobs, func(j *job) bool { return j.err != nil && !j.repair }):
		r.apply(ctx, accepted)
	case !fresh:
		// The others may be half done. With no outcome, they are restored too.
		jobs = slices.DeleteFunc(jobs, func(j *job) bool { return j.err == nil })
	}
	r.next.Outcomes = slices.Grow(r.next.Outcomes, len(jobs))
	for _, j := range jobs {
		switch {
		case errors.Is(j.err, tasks.ErrStale):
			j.err, j.outcome.Stale, j.outcome.Untouched = nil, true, !r.hasWritten(j.step)
		case j.err != nil && ctx.Err() != nil && errors.Is(j.err, context.Cause(ctx)):
			// A long read was cut short, which is no failure of the task.
			fatal = cmp.Or(fatal, context.Cause(ctx))
			continue
		case j.err != nil:
			fatal = cmp.Or(r.fail(j.ID, j.err, j.repair), fatal)
		}
		r.next.Outcomes = append(r.next.Outcomes, j.result())
	}
	return fatal
}

// vet returns the jobs that their kinds accept.
func (r *run) vet(interrupt context.Context, jobs []*job) (accepted []*job) {
	ctx, cancel := context.WithTimeout(r.withUndoLog(interrupt, interrupt, jobs), stepDeadline)
	defer cancel()
	for _, j := range jobs {
		kind, _ := r.Kinds.Of(j.ID)
		if vetter, ok := kind.(tasks.Vetter); ok && ctx.Err() == nil {
			j.err = vetter.Vet(ctx, j.Op)
		}
		if j.err == nil {
			accepted = append(accepted, j)
		}
	}
	return accepted
}

// apply hands each kind its jobs as one batch, which it syncs as a group.
// A write that has begun runs to its end, whatever signal arrives.
func (r *run) apply(interrupt context.Context, jobs []*job) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(interrupt), stepDeadline)
	defer cancel()
	for _, batch := range byKind(jobs, func(j *job) tasks.ID { return j.ID }) {
		ops := make([]tasks.Op, len(batch))
		for i, j := range batch {
			ops[i] = j.Op
		}
		if !r.isRestorers(ops[0].ID) && slices.ContainsFunc(batch, func(j *job) bool { return j.reveals }) {
			r.dropDisplaced(ctx, false)
		}
		var errs []error
		started := r.Now()
		if kind, err := r.Kinds.Of(ops[0].ID); err != nil {
			errs = slices.Repeat([]error{err}, len(ops))
		} else {
			errs = kind.Apply(r.withUndoLog(ctx, interrupt, batch), ops)
		}
		crash.Point("applied")
		took := r.Now().Sub(started)
		for i, j := range batch {
			j.err, j.outcome = errs[i], state.Outcome{Took: took}
		}
	}
}

func (j *job) result() state.Outcome {
	j.outcome.Step, j.outcome.Lasting = j.step, strings.Join(j.lasting, "; ")
	if j.err != nil {
		j.outcome.Error = j.err.Error()
	}
	return j.outcome
}
