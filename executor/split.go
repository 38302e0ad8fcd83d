package executor

import (
	"context"
	"slices"

	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/effect"
	"nodectl/planner"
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

// restoreFilesAhead restores plain files wave by wave, until few enough places are left for one wave. It returns those.
func (r *run) restoreFilesAhead(ctx context.Context, due []effect.Target) (left []effect.Target, changed bool, err error) {
	var files []effect.Target
	left = due[:0]
	for i := range due {
		if !isPlainFile(&due[i]) || len(left)+len(due)-i <= filesPerWave && len(files) == 0 {
			left = append(left, due[i])
			continue
		}
		if files = append(files, due[i]); len(files) < filesPerWave {
			continue
		}
		var steps []*planner.Step
		for _, restoration := range r.restorationsOf(ctx, files, r.yields()) {
			if restoration.Obstacle != "" || restoration.Err != nil {
				// What is in the way may be among the places that are left.
				left = append(left, restoration.Target)
			} else if restoration.Change.Action != "" {
				steps = append(steps, r.in.RestoreStep(&restoration))
			}
		}
		files, changed = files[:0], changed || len(steps) > 0
		if _, err := r.wave(ctx, steps); err != nil {
			return nil, changed, err
		}
	}
	return slices.Concat(left, files), changed, nil
}
