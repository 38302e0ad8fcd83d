// Package planner turns a resolved spec, the journal's fold and what the node
// shows into a plan. It does no I/O, reads no clock and draws no random numbers.
package planner

import (
	"sync"
	"time"

	"nodectl/internal/storage/content"
	"nodectl/state"
	"nodectl/tasks"
)

// Input is all that a plan depends on, but for the observations.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
type Input struct {
	Kinds tasks.Kinds
	// Run says what is asked for, and how failure is treated.
	Run  *state.Began
	Fold *state.Fold
	// Earlier is, in a rollback, the fold at the point being returned to.
	Earlier *state.Fold
	// Since has, in a rollback, each task's changes after that point. Files are left out: the undo log has theirs.
	Since map[tasks.ID][]tasks.Op

	Goal, InForce *Catalog
	// Abridged means that both lack some settled tasks, and that no task is leaving.
	Abridged bool
	// Others are the specs that Unexplained asks for. One that is gone is left out.
	Others map[content.Digest]*Catalog

	Now     time.Time
	Offline bool

	// undeclared are the tasks that the journal knew of and the goal did not, when that was first asked.
	undeclared []tasks.ID
}

// Catalog is a resolved spec whose tasks can be looked up.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
type Catalog struct {
	Tasks tasks.Set
	byID  func() map[tasks.ID]*tasks.Task
	// succeeded are the tasks that one of these takes over from.
	succeeded []tasks.ID
}

// NewCatalog indexes a set.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
func NewCatalog(set tasks.Set) *Catalog {
	c := &Catalog{Tasks: set, byID: sync.OnceValue(func() map[tasks.ID]*tasks.Task {
		byID := make(map[tasks.ID]*tasks.Task, len(set))
		for i := range set {
			byID[set[i].ID] = &set[i]
		}
		return byID
	})}
	for i := range set {
		c.succeeded = append(c.succeeded, set[i].Succeeds...)
	}
	return c
}

// Task returns a task, or nil. A nil Catalog has none.
func (c *Catalog) Task(id tasks.ID) *tasks.Task {
	if c == nil || c.byID == nil {
		return nil
	}
	return c.byID()[id]
}

// counterpart is Task for one that has some position in another spec. It mostly has the same in this one.
func (c *Catalog) counterpart(id tasks.ID, position int) *tasks.Task {
	if position < len(c.Tasks) && c.Tasks[position].ID == id {
		return &c.Tasks[position]
	}
	return c.Task(id)
}

// Part is one of the two halves of a run.
//
// Deprecated: It is internal to nodectl. Use executor.Executor.Preview.
type Part bool

// Cluster work follows the node's part.
const (
	Node    Part = false
	Cluster Part = true
)

// Declared returns the goal's tasks of one part that have a state, in order.
func (in *Input) Declared(part Part) []*tasks.Task {
	var declared []*tasks.Task
	if part == Node {
		declared = make([]*tasks.Task, 0, len(in.Goal.Tasks))
	}
	for i := range in.Goal.Tasks {
		if task := &in.Goal.Tasks[i]; !task.Judge && in.partOf(task.ID) == part {
			declared = append(declared, task)
		}
	}
	return declared
}

// Subject is what a kind needs in order to observe a task.
func (in *Input) Subject(id tasks.ID) tasks.Subject {
	subject := tasks.Subject{ID: id, Past: in.past(id)}
	if task := in.Goal.Task(id); task != nil {
		subject.Want = task.Want
	} else if former := in.former(id); former != nil {
		subject.Former = former.Want
	}
	return subject
}

func (in *Input) partOf(id tasks.ID) Part { return Part(in.Kinds.IsRemote(id)) }

func (in *Input) rollback() bool { return in.Run.Back != nil }

// failsAlone reports whether no failure of a task can undo the run.
func (in *Input) failsAlone(id tasks.ID) bool {
	return in.Run.Mode == state.Repair || in.Run.Persevere || in.partOf(id) == Cluster
}
