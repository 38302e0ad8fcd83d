package executor

import (
	"context"
	"slices"

	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
	"nodectl/planner"
	"nodectl/tasks"
)

// A wave's events and writes are in memory all at once, so a huge one is split. Only changes to files are
// moved to other waves: they are what a spec has so many of, and other kinds may need their steps together.

var filesPerWave = crash.WaveLimit(4096)

// split returns independent steps as one wave, or as several if they change very many files.
func (r *run) split(steps []*planner.Step) [][]*planner.Step {
	waves, files := [][]*planner.Step{nil}, 0
	for _, step := range steps {
		wave := 0
		if changes(step) && r.isRestorers(step.Task.ID) {
			wave, files = files/filesPerWave, files+1
		}
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave] = append(waves[wave], step)
	}
	return waves
}

// isPlainFile reports whether a place has been left as a regular file, and is not to become a folder.
// Nothing lies under such a place, so it can be restored before all others.
func isPlainFile(place *effect.Target) bool {
	return place.Left != nil && place.Left.Type == effect.File && place.To.Type != effect.Directory
}

// planFilesAhead plans the way back of plain files wave by wave, until few enough places are left for one wave.
// It returns those, and uses due up.
func (s *survey) planFilesAhead(ctx context.Context, due []effect.Target, terms func() restoreTerms, take func([]tasks.Restoration) error) (left []effect.Target, err error) {
	var files []effect.Target
	for i := range due {
		if !isPlainFile(&due[i]) || len(left)+len(due)-i <= filesPerWave && len(files) == 0 {
			left = append(left, due[i])
			continue
		}
		files = append(files, due[i])
		// This frees the target's memory once its wave is over.
		due[i] = effect.Target{}
		if len(files) < filesPerWave {
			continue
		}
		changing := slices.DeleteFunc(s.restorationsOf(ctx, files, terms()), func(r tasks.Restoration) bool {
			if r.Obstacle != "" || r.Err != nil {
				// What is in the way may be among the places that are left.
				left = append(left, r.Target)
				return true
			}
			return r.Change.Action == ""
		})
		if err := take(changing); err != nil {
			return nil, err
		}
		files = files[:0]
	}
	return append(left, files...), nil
}

// restoreFilesAhead restores what planFilesAhead plans, and returns the places that are left.
func (r *run) restoreFilesAhead(ctx context.Context, due []effect.Target) (left []effect.Target, changed bool, err error) {
	left, err = r.planFilesAhead(ctx, due, r.restoreTerms, func(restorations []tasks.Restoration) error {
		var steps []*planner.Step
		for i := range restorations {
			steps = append(steps, r.in.RestoreStep(&restorations[i]))
		}
		changed = changed || len(steps) > 0
		_, err := r.wave(ctx, steps)
		return err
	})
	return left, changed, err
}

// previewFilesAhead is restoreFilesAhead before any change. Its terms tell of the files that it takes for gone.
func (s *survey) previewFilesAhead(ctx context.Context) (steps []*planner.Step, left []effect.Target, terms restoreTerms) {
	terms = restoreTerms{yields: func(*effect.Target) bool { return false }, vacated: map[effect.Place]bool{}}
	left, _ = s.planFilesAhead(ctx, slices.Clone(s.places), func() restoreTerms { return terms }, func(restorations []tasks.Restoration) error {
		for i := range restorations {
			r := &restorations[i]
			terms.vacated[r.Target.Place] = r.Vacates
			step := s.in.RestoreStep(r)
			if !s.isPlannedElsewhere(step) && (s.isPreview || len(steps) < filesPerWave || s.bearsOnPreflight(step, &r.Target)) {
				steps = append(steps, step)
			}
		}
		return nil
	})
	return steps, left, terms
}

// bearsOnPreflight is false of a step that only removes or replaces what nodectl wrote for a task that has left.
// A run plans it again when its turn comes, and has no use for very many of them until then.
func (s *survey) bearsOnPreflight(step *planner.Step, place *effect.Target) bool {
	isDeclared := func(id tasks.ID) bool { return s.in.Goal.Task(id) != nil }
	return len(step.Debts())+len(step.Warnings) > 0 ||
		isDeclared(step.Task.ID) || isDeclared(step.Writer()) || isDeclared(tasks.ID(place.LastTask))
}
