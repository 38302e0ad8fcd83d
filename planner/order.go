package planner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/tasks"
)

// Order sorts a set so that each task follows those it comes after. It refuses
// links to tasks that are not there, and cycles.
func Order(set tasks.Set) (tasks.Set, error) {
	declared := make([]*tasks.Task, len(set))
	for i := range set {
		declared[i] = &set[i]
	}
	return OrderEach(declared)
}

// OrderEach is Order for tasks that are not in a set yet.
//
// Deprecated: It is internal to nodectl. Use Order.
func OrderEach(declared []*tasks.Task) (tasks.Set, error) {
	schedule := NewSchedule(declared, nil)
	find := func(id tasks.ID) *tasks.Task {
		if i, known := schedule.index[id]; known && i < len(schedule.declared) {
			return schedule.declared[i]
		}
		return nil
	}
	var problems []error
	for _, task := range declared {
		for _, id := range append(slices.Clip(task.After), task.PayAfter...) {
			if find(id) == nil {
				problems = append(problems, fmt.Errorf("%s%s comes after %s, which the spec does not declare", at(task), task.ID, id))
			}
		}
	}
	sorted := make(tasks.Set, 0, len(declared))
	for _, level := range schedule.drain() {
		for _, task := range level {
			sorted = append(sorted, *task)
		}
	}
	if len(sorted) < len(declared) {
		problems = append(problems, cycleError(schedule.cycle(), find))
	}
	return sorted, errors.Join(problems...)
}

// levels groups tasks so that each is in a later group than all it waits for.
// Tasks from several specs may form a cycle; those make up the last group.
func levels(unsorted []*tasks.Task) [][]*tasks.Task {
	schedule := NewSchedule(unsorted, nil)
	groups := schedule.drain()
	isDone := func(task *tasks.Task) bool { return schedule.waiting[node(schedule.index[task.ID], Paying)] == 0 }
	groups = append(groups, slices.DeleteFunc(slices.Clone(unsorted), isDone))
	return slices.DeleteFunc(groups, func(group []*tasks.Task) bool { return len(group) == 0 })
}

// drain runs the schedule to its end, and returns the declared tasks in the rounds they were done in.
func (s *Schedule) drain() (rounds [][]*tasks.Task) {
	for {
		changing := s.take(Changing)
		for _, i := range changing {
			s.done(i, Changing)
		}
		paying := s.take(Paying)
		if len(changing)+len(paying) == 0 {
			return rounds
		}
		round := make([]*tasks.Task, 0, len(paying))
		for _, i := range paying {
			if s.done(i, Paying); i < len(s.declared) {
				round = append(round, s.declared[i])
			}
		}
		rounds = append(rounds, round)
	}
}

// cycle returns tasks of a drained schedule that each wait for the next, and the last for the first.
func (s *Schedule) cycle() []tasks.ID {
	waitsFor, start := map[int]int{}, 0
	for first := range s.waiting {
		for _, then := range s.waitersOf(first/int(stages), Stage(first%int(stages))) {
			if s.waiting[first] > 0 {
				waitsFor[then], start = first, first
			}
		}
	}
	var path []int
	position := map[int]int{}
	for ; position[start] == 0; start = waitsFor[start] {
		path = append(path, start)
		position[start] = len(path)
	}
	var ids []tasks.ID
	for _, n := range path[position[start]-1:] {
		ids = append(ids, s.ids[n/int(stages)])
	}
	if ids = slices.Compact(ids); len(ids) > 1 && ids[0] == ids[len(ids)-1] {
		ids = ids[1:]
	}
	return ids
}

func cycleError(cycle []tasks.ID, find func(tasks.ID) *tasks.Task) error {
	var names []string
	position := ""
	for _, id := range cycle {
		name := string(id)
		if task := find(id); task != nil && task.Origin != "" {
			name, position = name+" ("+task.Origin+")", at(task)
		}
		names = append(names, name)
	}
	return fmt.Errorf("%sthese tasks form a cycle: %s waits for %s; remove one `after`, `before`, `restarts` or `reloads`",
		position, strings.Join(names, " waits for "), cycle[0])
}

func at(task *tasks.Task) string {
	if task.Origin == "" {
		return ""
	}
	return task.Origin + ": "
}
