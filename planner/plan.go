package planner

import (
	"slices"

	"nodectl/tasks"
)

// Observed is what the node showed of each task.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
type Observed map[tasks.ID]tasks.Observation

// Plan has the steps of one part of a run.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
type Plan struct {
	// Releases come first, wave by wave. Steps are in the goal's order.
	Releases [][]*Step
	Steps    []*Step
	// Restores are a rollback's changes to places, as far as they can be known beforehand.
	Restores []*Step

	in   *Input
	byID map[tasks.ID]*Step
	// dependents are, for a task that is leaving, the releases of those that came after it.
	dependents map[tasks.ID][]*Step
	// awaited are the tasks that others come after, once Shed has been called.
	awaited map[tasks.ID]bool
}

// Plan diffs the declared and the leaving tasks against what was observed of them.
func (in *Input) Plan(declared []*tasks.Task, leaving [][]*tasks.Task, observed Observed) *Plan {
	p := &Plan{in: in, byID: make(map[tasks.ID]*Step, len(declared)), dependents: map[tasks.ID][]*Step{}}
	for _, wave := range leaving {
		var steps []*Step
		for _, task := range wave {
			step := in.release(task, observed[task.ID], changing(p.dependents[task.ID]), false)
			steps, p.byID[task.ID] = append(steps, step), step
			for _, id := range task.After {
				if !in.restoresKindOf(task.ID) {
					p.dependents[id] = append(p.dependents[id], step)
				}
			}
		}
		p.Releases = append(p.Releases, steps)
	}
	p.Steps = make([]*Step, len(declared))
	for i, task := range declared {
		p.Steps[i] = in.diff(task, observed[task.ID], p.Upstream(task), false)
		p.byID[task.ID] = p.Steps[i]
	}
	return p
}

// AddRelease gives a task that has no step a release that changes nothing.
func (p *Plan) AddRelease(id tasks.ID) {
	if p.byID[id] == nil {
		p.byID[id] = &Step{Task: &tasks.Task{ID: id}, Release: true, Repair: p.in.failsAlone(id)}
		p.Releases = append(p.Releases, []*Step{p.byID[id]})
	}
}

// Step returns the step of a task, or nil.
func (p *Plan) Step(id tasks.ID) *Step { return p.byID[id] }

// All returns the steps in the order that they are taken in.
func (p *Plan) All() []*Step { return slices.Concat(slices.Concat(p.Releases...), p.Restores, p.Steps) }

// Upstream returns the changes to the tasks that a declared one comes after.
func (p *Plan) Upstream(task *tasks.Task) []*Step {
	var upstream []*Step
	for _, id := range task.After {
		if step := p.byID[id]; step != nil && step.Action != "" {
			upstream = append(upstream, step)
		}
	}
	return upstream
}

// Shed frees the states of steps that have been carried out, as far as no other step can ask for them.
func (p *Plan) Shed(done []*Step) {
	if p.awaited == nil {
		p.awaited = map[tasks.ID]bool{}
		for _, step := range p.Steps {
			for _, id := range step.Task.After {
				p.awaited[id] = true
			}
		}
	}
	for _, step := range done {
		if !step.Release && !p.awaited[step.Task.ID] {
			step.Observed, step.From, step.To, step.Found = nil, nil, nil, nil
		}
	}
}

// ShedReleases frees, once they are carried out, the releases that a rollback makes only in the journal.
func (p *Plan) ShedReleases() {
	for i, wave := range p.Releases {
		p.Releases[i] = slices.DeleteFunc(wave, func(step *Step) bool {
			isOver := p.in.restoresKindOf(step.Task.ID)
			if isOver {
				delete(p.byID, step.Task.ID)
			}
			return isOver
		})
	}
}

// Revise returns a step as it is under a newer observation. Drift stays as it
// was first seen, since what moved in between was moved by this run.
func (p *Plan) Revise(step *Step, seen tasks.Observation, final bool) *Step {
	if step.Release {
		return p.in.release(step.Task, seen, changing(p.dependents[step.Task.ID]), final)
	}
	revised := p.in.diff(step.Task, seen, p.Upstream(step.Task), final)
	if step.Action != "" && (!revised.uncovered || step.Observed != nil && revised.Observed.Same(step.Observed)) {
		revised.Drift, revised.Repair = step.Drift, step.Repair
	}
	return revised
}

func changing(steps []*Step) []*Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s *Step) bool { return s.Action == "" })
}
