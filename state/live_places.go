package state

import (
	"slices"

	"nodectl/internal/storage/effect"
)

// placeCensus works out what rollbacks would put back, for all the points that can be returned to.
// Most of those points share their target at a place, so each place has few.
type placeCensus struct {
	targets map[effect.Place][]effect.Target
	// written are the places, and changed the tasks with no undo log, that were written since the last such point.
	written map[effect.Place]bool
	changed map[string]bool
}

func newPlaceCensus() placeCensus {
	return placeCensus{targets: map[effect.Place][]effect.Target{}, written: map[effect.Place]bool{}, changed: map[string]bool{}}
}

// markPoint notes a point that can be returned to.
func (c *placeCensus) markPoint() {
	if len(c.written)+len(c.changed) > 0 {
		c.written, c.changed = map[effect.Place]bool{}, map[string]bool{}
	}
}

func (c *placeCensus) addRun(run *Run, live *liveSet) {
	for e := range run.Lasting() {
		writer, targets := run.WriterOf(e.Step), c.targets[e.Place]
		for i := range targets {
			targets[i].Add(e, writer)
		}
		if !c.written[e.Place] {
			c.written[e.Place], targets = true, append(targets, effect.NewTarget(e, writer))
		}
		c.targets[e.Place] = targets
	}
	for i := range run.Steps {
		if step := &run.Steps[i]; step.Unlogged && step.Stands() && !c.changed[step.Task] {
			c.changed[step.Task] = true
			live.keep(ifStored, step.Task, step.Before.Content...)
		}
	}
}

// forget starts over at a task's places, as a rollback does. What they held before stays stored all the same.
func (c *placeCensus) forget(task string, live *liveSet) {
	for place, targets := range c.targets {
		if slices.ContainsFunc(targets, func(t effect.Target) bool { return t.IsOf(task) }) {
			delete(c.written, place)
			for i := range targets {
				live.keep(ifStored, task, targets[i].To.Content()...)
			}
		}
	}
}

func (c *placeCensus) keepTargets(live *liveSet) {
	for _, targets := range c.targets {
		for i := range targets {
			live.keep(forRollback, targets[i].Task, targets[i].To.Content()...)
		}
	}
}
