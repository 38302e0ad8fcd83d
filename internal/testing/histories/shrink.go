package histories

import (
	"slices"
)

// Shrink takes parts out of a history for as long as it still fails, and returns what is left.
func Shrink(history History, stillFails func(History) bool) History {
	for shrunk := true; shrunk; {
		shrunk = false
		for _, smaller := range history.smaller() {
			if shrunk = stillFails(smaller); shrunk {
				history = smaller
				break
			}
		}
	}
	return history
}

func without[T any](list []T, i int) []T { return slices.Delete(slices.Clone(list), i, i+1) }

// smaller yields every history that has one part less, the larger parts first.
func (h History) smaller() []History {
	var all []History
	for i := range slices.Backward(h.Steps) {
		all = append(all, History{Found: h.Found, Steps: without(h.Steps, i)})
	}
	for i := range h.Found {
		all = append(all, History{Found: without(h.Found, i), Steps: h.Steps})
	}
	for i, step := range h.Steps {
		for _, simpler := range step.simpler() {
			steps := slices.Clone(h.Steps)
			steps[i] = simpler
			all = append(all, History{Found: h.Found, Steps: steps})
		}
	}
	return all
}

func (s Step) simpler() []Step {
	var steps []Step
	if s.KillAt > 0 || s.StopAt > 0 {
		steps = append(steps, Step{Action: s.Action, Spec: s.Spec, Pick: s.Pick})
	}
	if s.Spec.Unit > 0 || s.Spec.KeepSpecs > 0 {
		step := s
		step.Spec.Unit, step.Spec.KeepSpecs = 0, 0
		steps = append(steps, step)
	}
	for i := range s.Spec.Entries {
		step := s
		step.Spec.Entries = without(s.Spec.Entries, i)
		steps = append(steps, step)
	}
	return steps
}
