package executor

import (
	"context"
	"slices"
	"sync"

	"nodectl/internal/storage/effect"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// A rollback goes in this order:
//
//  1. Other kinds release their tasks. Places on a filesystem are restored before it can be unmounted.
//  2. The places within reach are restored, and the records of their kind's tasks with them.
//     Then joint kinds release theirs: a package must find its files as it left them.
//  3. The goal's tasks converge, as in any run. Each mount brings more places within reach.
//  4. What is left is restored or reported. That includes what the goal's tasks of other kinds wrote.

// restoreTerms are what the way back of some places depends on, besides the node as it is.
type restoreTerms struct {
	// yields tells whether a task of another kind has the last word on a place.
	yields func(*effect.Target) bool
	// vacated are places that will be empty by then.
	vacated map[effect.Place]bool
}

// restorationsOf has the restorer plan the way back of some places.
func (s *survey) restorationsOf(ctx context.Context, places []effect.Target, terms restoreTerms) []tasks.Restoration {
	restorations := make([]tasks.Restoration, len(places))
	for i := range places {
		restorations[i] = s.in.Restoration(places[i])
		restorations[i].Yields, restorations[i].Vacated = s.isLate(&places[i]) && terms.yields(&places[i]), terms.vacated
	}
	if len(places) > 0 {
		s.Kinds.Restorer().PlanRestore(ctx, restorations)
	}
	return restorations
}

// planRestores returns the steps for some places, and the places that have an obstacle.
func (s *survey) planRestores(ctx context.Context, places []effect.Target, terms restoreTerms) (steps []*planner.Step, blocked []*tasks.Restoration) {
	restorations := s.restorationsOf(ctx, places, terms)
	for i := range restorations {
		if r := &restorations[i]; r.Obstacle != "" {
			blocked = append(blocked, r)
		} else if r.Err != nil || r.Change.Action != "" {
			steps = append(steps, s.in.RestoreStep(r))
		}
	}
	return steps, blocked
}

// isLate reports whether a place was written by a task of another kind that the goal has. That task goes back by its own rules first.
func (s *survey) isLate(place *effect.Target) bool {
	id := tasks.ID(place.Task)
	return !s.isRestorers(id) && s.in.Goal.Task(id) != nil
}

// previewRestores adds to a plan what can be known of the places before any change.
func (s *survey) previewRestores(ctx context.Context, plan *planner.Plan) {
	if len(s.places) == 0 {
		return
	}
	ahead, left, terms := s.previewFilesAhead(ctx)
	steps, blocked := s.planRestores(ctx, left, terms)
	if !slices.ContainsFunc(plan.All(), s.movesPaths) {
		for _, r := range blocked {
			steps = append(steps, s.in.RestoreStep(r))
		}
	}
	plan.SetRestores(append(ahead, slices.DeleteFunc(steps, s.isPlannedElsewhere)...))
}

// isPlannedElsewhere reports whether another kind wrote a step's place. That is in the plan already, as its own step.
func (s *survey) isPlannedElsewhere(step *planner.Step) bool { return !s.isRestorers(step.Writer()) }

// movesPaths reports whether a step of another kind, such as a mount, changes where paths lead.
func (s *survey) movesPaths(step *planner.Step) bool {
	return changes(step) && step.Reveals && !s.isRestorers(step.Task.ID)
}

// restorePlaces restores those of the remaining places that it can and that are due. It reports whether it changed any.
func (r *run) restorePlaces(ctx context.Context, isDue func(*effect.Target) bool, last bool) (changed bool, err error) {
	var later []effect.Target
	due := slices.DeleteFunc(r.places, func(place effect.Target) bool {
		waits := !isDue(&place)
		if waits {
			later = append(later, place)
		}
		return waits
	})
	r.places = later
	if due, changed, err = r.restoreFilesAhead(ctx, due); err != nil {
		return changed, err
	}
	steps, blocked := r.planRestores(ctx, due, r.restoreTerms())
	for _, restoration := range blocked {
		if last {
			r.note(r.in.RestoreStep(restoration))
		} else {
			later = append(later, restoration.Target)
		}
	}
	if r.places = later; len(steps) == 0 && !changed {
		return false, nil
	}
	// What was prepared may rest on files that are about to change.
	clear(r.prepared)
	if _, err = r.wave(ctx, steps); err != nil {
		return true, err
	}
	// The tasks that follow must be seen as the restored files define them, a generated unit too.
	return true, r.pay(ctx, nil)
}

// restoreTerms are those of the run as it stands.
func (r *run) restoreTerms() restoreTerms {
	written := sync.OnceValue(func() map[effect.Place]bool {
		places := map[effect.Place]bool{}
		if r.record != nil {
			for _, e := range r.record.Effects() {
				places[e.Place] = true
			}
		}
		return places
	})
	return restoreTerms{yields: func(place *effect.Target) bool {
		return place.Drift || written()[place.Place] || r.Kinds.Renewable(tasks.ID(place.Task)) != nil
	}}
}

// restoreBeforeUnmount is for the places that a step may be about to put out of reach.
func (r *run) restoreBeforeUnmount(ctx context.Context) (changed bool, err error) {
	return r.restorePlaces(ctx, func(place *effect.Target) bool { return place.Place.Filesystem() != "" && !r.isLate(place) }, false)
}

// restorePlacesOf is for the places that some tasks wrote.
func (r *run) restorePlacesOf(ctx context.Context, writers map[tasks.ID]bool) (changed bool, err error) {
	return r.restorePlaces(ctx, func(place *effect.Target) bool { return writers[tasks.ID(place.Task)] }, false)
}

// restoreWithinReach is for all places but those that wait for their own kind.
func (r *run) restoreWithinReach(ctx context.Context) (changed bool, err error) {
	return r.restorePlaces(ctx, func(place *effect.Target) bool { return !r.isLate(place) }, false)
}

func (r *run) restoreTheRest(ctx context.Context) error {
	_, err := r.restorePlaces(ctx, func(*effect.Target) bool { return true }, true)
	return err
}

// beginRestoring follows the releases of a rollback. It reports whether it changed the node.
func (r *run) beginRestoring(ctx context.Context, plan *planner.Plan) (changed bool, err error) {
	if r.Kinds.Restorer() == nil || r.request.Back == nil {
		return false, nil
	}
	for _, step := range slices.Concat(plan.Releases...) {
		if step.Remains {
			r.places = slices.DeleteFunc(r.places, func(place effect.Target) bool { return place.IsOf(string(step.Task.ID)) })
		}
	}
	if r.record != nil {
		for _, e := range strayWrites(r.record.Effects(), r.places) {
			if r.record.Steps[e.Step].Release {
				r.places = append(r.places, effect.NewTarget(&e, r.record.WriterOf(e.Step)))
			}
		}
	}
	if err := r.reinstateRecords(); err != nil {
		return false, err
	}
	if changed, err = r.restoreWithinReach(ctx); err != nil || changed || r.record == nil {
		return changed, err
	}
	// The diffs that follow must see the records.
	return false, r.commit()
}

// reinstateRecords makes the journal know of the restorer's tasks what it knew then. Forgotten tasks stay given up.
func (r *run) reinstateRecords() error {
	records := map[string]state.Record{}
	for _, task := range r.fold.Differing(r.in.Earlier) {
		if !r.isRestorers(tasks.ID(task)) || r.forgotten[task] {
			continue
		}
		record, err := r.in.Earlier.Record(task)
		if err != nil {
			return err
		}
		if _, stored := r.journal.Content().Size(record.DeclaredIn); !stored {
			record.DeclaredIn = ""
		}
		records[task] = record
	}
	if len(records) > 0 {
		r.next.Reinstated = records
	}
	return nil
}
