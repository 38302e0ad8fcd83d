package planner

import (
	"nodectl/state"
	"nodectl/tasks"
)

// Stage is one of the two things that happen to a task.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
type Stage int

// A task's change is made, and later the actions owed to it are carried out. Then it has finished.
const (
	Changing Stage = iota
	Paying
	stages
)

// Schedule hands out the stages of tasks as what they wait for is done.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
type Schedule struct {
	ids   []tasks.ID
	index map[tasks.ID]int
	// declared are the tasks of the first indexes. The others are only targets.
	declared []*tasks.Task
	// A node is a task's index times two, plus the stage.
	waiting []int
	// next has, for each task, the nodes that wait for it to finish.
	next [][]int
	// ready has the indexes of tasks.
	ready [stages][]int
}

// NewSchedule orders tasks and the targets of owed actions. A link to come after a task
// that is not among them is ignored.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
func NewSchedule(declared []*tasks.Task, debts []state.Debt) *Schedule {
	n := len(declared)
	s := &Schedule{index: make(map[tasks.ID]int, n), ids: make([]tasks.ID, 0, n), waiting: make([]int, 0, int(stages)*n), next: make([][]int, 0, n)}
	s.declared = make([]*tasks.Task, 0, n)
	for _, task := range declared {
		if s.add(task.ID) == len(s.declared) {
			s.declared = append(s.declared, task)
		}
	}
	for _, task := range declared {
		s.linkTask(task, len(declared))
	}
	for _, debt := range debts {
		if debt.Verb == string(tasks.Refresh) {
			continue
		}
		s.add(tasks.ID(debt.Target))
	}
	// The commands of a task that has left still run before the restarts it causes.
	for _, debt := range debts {
		cause, known := s.index[tasks.ID(debt.Cause)]
		target, paid := s.index[tasks.ID(debt.Target)]
		if known && paid && cause >= len(declared) && cause != target && debt.Verb != string(tasks.Revive) {
			s.link(cause, node(target, Paying))
		}
	}
	for i := range s.ids {
		if s.waiting[node(i, Changing)] == 0 {
			s.ready[Changing] = append(s.ready[Changing], i)
		}
	}
	return s
}

func node(index int, stage Stage) int { return index*int(stages) + int(stage) }

func (s *Schedule) add(id tasks.ID) int {
	i, ok := s.index[id]
	if !ok {
		i = len(s.ids)
		s.index[id], s.ids = i, append(s.ids, id)
		// A task's Paying waits for its Changing.
		s.waiting, s.next = append(s.waiting, 0, 1), append(s.next, nil)
	}
	return i
}

// link has a node wait for a task to finish.
func (s *Schedule) link(first, then int) {
	s.next[first] = append(s.next[first], then)
	s.waiting[then]++
}

func (s *Schedule) linkTask(task *tasks.Task, declared int) {
	self := s.index[task.ID]
	for stage, ids := range [stages][]tasks.ID{Changing: task.After, Paying: task.PayAfter} {
		for _, id := range ids {
			if other, ok := s.index[id]; ok && other < declared {
				s.link(other, node(self, Stage(stage)))
			}
		}
	}
	precede := func(id tasks.ID) {
		if id != task.ID {
			s.link(self, node(s.add(id), Paying))
		}
	}
	for _, notice := range task.Notify {
		if notice.Verb != tasks.Refresh {
			precede(notice.Target)
		}
	}
	for _, id := range task.Precedes {
		precede(id)
	}
}

// Take returns the tasks that have become ready for a stage. Each is returned once.
func (s *Schedule) Take(stage Stage) (ids []tasks.ID) {
	for _, i := range s.take(stage) {
		ids = append(ids, s.ids[i])
	}
	return ids
}

func (s *Schedule) take(stage Stage) []int {
	ready := s.ready[stage]
	s.ready[stage] = nil
	return ready
}

// Done says that a stage which was taken is over, however it went.
func (s *Schedule) Done(id tasks.ID, stage Stage) { s.done(s.index[id], stage) }

func (s *Schedule) done(task int, stage Stage) {
	for _, then := range s.waitersOf(task, stage) {
		if s.waiting[then]--; s.waiting[then] == 0 {
			s.ready[then%int(stages)] = append(s.ready[then%int(stages)], then/int(stages))
		}
	}
}

// waitersOf returns the nodes that wait for a stage of a task.
func (s *Schedule) waitersOf(task int, stage Stage) []int {
	if stage == Changing {
		return []int{node(task, Paying)}
	}
	return s.next[task]
}
