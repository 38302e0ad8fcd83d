package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// wave records and makes independent changes: one commit holds their intents and owed actions, and
// the outcomes of the wave before. It returns the steps that turned out to be stale.
func (r *run) wave(ctx context.Context, steps []*planner.Step) (stale []*planner.Step, err error) {
	steps, err = r.admit(ctx, steps)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	// The wave joins the next event only whole: an intent must not be recorded and then dropped.
	var event state.Event
	if slices.ContainsFunc(steps, changes) {
		event.Intents = make([]state.Intent, 0, len(steps))
	}
	var jobs []*job
	for _, step := range steps {
		if err := r.describe(&event, step); err != nil {
			return nil, r.fail(step.Task.ID, err, false)
		}
		if changes(step) {
			jobs = append(jobs, &job{Op: opOf(step), planned: step, step: r.stepCount() + len(jobs), repair: step.Repair, reveals: step.Reveals})
		}
	}
	if err := r.reserveFor(event.Intents); err != nil {
		return nil, r.fail(jobs[0].ID, err, false)
	}
	r.next.Adopted, r.next.Released = append(r.next.Adopted, event.Adopted...), append(r.next.Released, event.Released...)
	if len(jobs) == 0 {
		return nil, nil
	}
	r.next.Intents, r.next.Owed = event.Intents, event.Owed
	if err := r.commit(); err != nil {
		return nil, err
	}
	if len(jobs) == 1 {
		r.Log.Debug().Msgf("changing %s", jobs[0].ID)
	} else {
		r.Log.Debug().Msgf("changing %s and %d more", jobs[0].ID, len(jobs)-1)
	}
	err = r.perform(ctx, jobs, true)
	for _, j := range jobs {
		if j.outcome.Stale {
			stale = append(stale, j.planned)
		}
	}
	return stale, err
}

// reserveFor makes sure that a full disk cannot keep intents from being recorded, or from being undone.
func (r *run) reserveFor(intents []state.Intent) error {
	size := 0
	for i := range intents {
		size += effectSize + len(intents[i].Before.Data) + len(intents[i].After.Data)
	}
	if size == 0 {
		return nil
	}
	return r.journal.Reserve(size)
}

func (r *run) stepCount() int {
	if r.record == nil {
		return 0
	}
	return len(r.record.Steps)
}

// admit returns the steps that have something to record, prepared and with their content stored.
func (r *run) admit(ctx context.Context, steps []*planner.Step) (admitted []*planner.Step, fatal error) {
	var needed []content.Digest
	for _, step := range steps {
		id, troubled := step.Task.ID, changes(step) || step.Err != nil
		if troubled && (step.Repair && r.waits(id) || step.Release && r.failed[id]) {
			continue
		}
		if err := r.heldUp(step); troubled && err != nil {
			step.Err = err
		} else if !r.prepared[step] {
			if r.prepare(ctx, step); r.prepared[step] {
				r.preparedLate[step] = true
			}
		}
		r.note(step)
		switch {
		case ctx.Err() != nil:
			return nil, nil
		case step.Err != nil:
			fatal = cmp.Or(fatal, r.fail(id, step.Err, step.Repair))
		case changes(step) || step.Adopt || step.Release && !step.Retain:
			admitted, needed = append(admitted, step), append(needed, contentOf(step)...)
		}
	}
	if fatal != nil || r.store(ctx, needed) == nil || ctx.Err() != nil {
		return admitted, fatal
	}
	// Find whose content it is, so that the others can go on.
	admitted = slices.DeleteFunc(admitted, func(step *planner.Step) bool {
		err := r.store(ctx, contentOf(step))
		if err != nil {
			fatal = cmp.Or(fatal, r.fail(step.Task.ID, err, step.Repair))
		}
		return err != nil
	})
	return admitted, fatal
}

func (r *run) heldUp(step *planner.Step) error {
	if i := slices.IndexFunc(step.Task.After, func(id tasks.ID) bool { return r.failed[id] }); i >= 0 && !step.Release {
		return fmt.Errorf("it comes after %s, which failed", step.Task.After[i])
	}
	return nil
}

// note passes on what a step has to say besides its change.
func (r *run) note(step *planner.Step) {
	id := cmp.Or(step.Task.PartOf, step.Task.ID)
	r.warn(id, step.Warnings...)
	for _, name := range step.Conceals {
		if !slices.Contains(r.fold.Concealed, name) && !slices.Contains(r.next.Concealed, name) {
			r.next.Concealed = append(r.next.Concealed, name)
		}
	}
	for _, skip := range step.Skipped {
		r.skip(id, skip.Action, skip.Reason)
	}
}

// describe adds a step to an event.
func (r *run) describe(event *state.Event, step *planner.Step) (err error) {
	task := string(step.Task.ID)
	encode := func(s tasks.State) state.Payload {
		payload, failure := payloadOf(s)
		err = cmp.Or(err, failure)
		return payload
	}
	if step.Release && !step.Retain {
		event.Released = append(event.Released, state.Release{Task: task, Keep: r.in.Kept(step.Task) || step.Remains && r.request.Back == nil})
	}
	if !changes(step) {
		if step.Adopt {
			event.Adopted = append(event.Adopted, state.Adoption{Task: task, Seen: encode(step.Before())})
		}
		return err
	}
	intent := state.Intent{
		Task: task, PartOf: string(step.Task.PartOf), Implicit: step.Task.Implicit,
		Action: string(step.Action), Reason: step.Reason, Drift: step.Drift, Repair: step.Repair, Release: step.Release, Reveals: step.Reveals,
		Restores: step.Restores, Before: encode(step.Before()), After: encode(step.To),
	}
	if step.Found != nil {
		intent.Found = new(encode(step.Found))
	}
	if !step.Repair {
		intent.UndoOwes = step.UndoDebts()
	}
	event.Intents, event.Owed = append(event.Intents, intent), append(event.Owed, step.Debts()...)
	return err
}

func payloadOf(s tasks.State) (state.Payload, error) {
	if s == nil {
		return state.Payload{}, errors.New("internal error: a change has no state")
	}
	data, err := json.Marshal(s)
	return state.Payload{Data: data, Content: s.Content()}, err
}
