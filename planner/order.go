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
	catalog, declared := NewCatalog(set), make([]*tasks.Task, len(set))
	var problems []error
	for i := range set {
		declared[i] = &set[i]
		for _, id := range append(slices.Clip(set[i].After), set[i].PayAfter...) {
			if catalog.Task(id) == nil {
				problems = append(problems, fmt.Errorf("%s%s comes after %s, which the spec does not declare", at(&set[i]), set[i].ID, id))
			}
		}
	}
	schedule := NewSchedule(declared, nil)
	sorted := make(tasks.Set, 0, len(set))
	for _, level := range schedule.drain() {
		for _, id := range level {
			if task := catalog.Task(id); task != nil {
				sorted = append(sorted, *task)
			}
		}
	}
	if len(sorted) < len(set) {
		problems = append(problems, cycleError(schedule.cycle(), catalog))
	}
	return sorted, errors.Join(problems...)
}

// levels groups tasks so that each is in a later group than all it waits for.
// Tasks from several specs may form a cycle; those make up the last group.
func levels(unsorted []*tasks.Task) [][]*tasks.Task {
	left := make(map[tasks.ID]*tasks.Task, len(unsorted))
	for _, task := range unsorted {
		left[task.ID] = task
	}
	var groups [][]*tasks.Task
	for _, level := range NewSchedule(unsorted, nil).drain() {
		var group []*tasks.Task
		for _, id := range level {
			if task := left[id]; task != nil {
				group = append(group, task)
				delete(left, id)
			}
		}
		groups = append(groups, group)
	}
	groups = append(groups, slices.DeleteFunc(slices.Clone(unsorted), func(t *tasks.Task) bool { return left[t.ID] == nil }))
	return slices.DeleteFunc(groups, func(group []*tasks.Task) bool { return len(group) == 0 })
}

// drain runs the schedule to its end, and returns the tasks in the rounds they were done in.
func (s *Schedule) drain() [][]tasks.ID {
	var rounds [][]tasks.ID
	for {
		changing := s.Take(Changing)
		for _, id := range changing {
			s.Done(id, Changing)
		}
		paying := s.Take(Paying)
		for _, id := range paying {
			s.Done(id, Paying)
		}
		if len(changing)+len(paying) == 0 {
			return rounds
		}
		rounds = append(rounds, paying)
	}
}

// cycle returns tasks of a drained schedule that each wait for the next, and the last for the first.
func (s *Schedule) cycle() []tasks.ID {
	waitsFor, start := map[int]int{}, 0
	for first, thens := range s.next {
		for _, then := range thens {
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

func cycleError(cycle []tasks.ID, catalog *Catalog) error {
	var names []string
	position := ""
	for _, id := range cycle {
		name := string(id)
		if task := catalog.Task(id); task != nil && task.Origin != "" {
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
