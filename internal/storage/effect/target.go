package effect

import (
	"path"
	"slices"
)

// Target is a place, and what an undo or a rollback brings it back to.
type Target struct {
	Place Place
	// Path is the node's path through which the place was first written.
	Path string
	To   Entry
	// Left is how nodectl last left the place, or nil if that write is not known to have succeeded.
	Left    *Entry
	InPlace bool
	Private bool
	// Writer is the step that first wrote there, and LastTask the task of the last one.
	Writer
	LastTask string
	lastRun  int
	// shared means that all effects so far were Shared.
	shared bool
	// interleaved means that others have written between two of them.
	interleaved bool
}

// Writer describes the step that an effect belongs to.
type Writer struct {
	Run             int
	Task, PartOf    string
	Implicit, Drift bool
	Succeeded       bool
	// Derived means that the effect was worked out from a journal that had no undo log.
	Derived bool
}

// NewTarget returns the target that takes one effect back.
func NewTarget(e *Effect, by Writer) Target {
	t := Target{Place: e.Place, Path: e.Path(), To: e.Before, Writer: by, shared: e.Shared}
	t.leave(e, by)
	return t
}

// Add makes the target take a later effect on its place back too.
func (t *Target) Add(e *Effect, by Writer) {
	// Within a run, a Before may repeat: a crash can come between recording an effect and making it.
	switch {
	case e.Shared && t.To.LeavesContent():
		return
	case t.shared && (t.interleaved || t.Left == nil || !t.Left.Same(e.Before) || e.Before.LeavesContent()):
		// Others have written there since, or the content is still shared with them.
		*t = NewTarget(e, by)
		t.interleaved = true
		return
	case t.shared && !e.Shared:
		// The place is restored as a whole from here on, and that is this writer's doing.
		t.Writer = by
	case t.CancelsOut() && !t.Left.Same(e.Before) && by.Run != t.lastRun, t.To.LeavesContent() && e.Before.Type != File:
		// nodectl had given the place back, or never had its content. What others put there since is what it found.
		*t = NewTarget(e, by)
		return
	case t.To.LeavesContent():
		t.To.Digest = e.Before.Digest
	}
	t.shared = t.shared && e.Shared
	t.leave(e, by)
}

func (t *Target) leave(e *Effect, by Writer) {
	left := e.After
	if left.LeavesContent() && t.Left != nil {
		left.Digest = t.Left.Digest
	}
	t.Left, t.LastTask, t.lastRun = nil, by.Task, by.Run
	if by.Succeeded {
		t.Left = &left
	}
	t.InPlace, t.Private = t.InPlace || e.InPlace, t.Private || e.Private
}

// CancelsOut reports whether the effects on the place have left it as they found it.
func (t *Target) CancelsOut() bool { return t.Left != nil && t.Left.Same(t.To) }

// Targets gathers effects, oldest first, into one target for each place. The zero value is ready for use.
type Targets struct {
	list  []Target
	index map[Place]int
}

// Add takes the next effect.
func (all *Targets) Add(e *Effect, by Writer) {
	if i, known := all.index[e.Place]; known {
		all.list[i].Add(e, by)
		return
	}
	if all.index == nil {
		all.index = map[Place]int{}
	}
	all.index[e.Place], all.list = len(all.list), append(all.list, NewTarget(e, by))
}

// Has reports whether any effect was on a place.
func (all *Targets) Has(place Place) bool {
	_, known := all.index[place]
	return known
}

// Forget drops the places of a task, so that only later effects on them are taken back.
// It keeps the folders that were made on the way to those places: they go once they are empty.
func (all *Targets) Forget(task string) {
	above := map[string]bool{}
	for i := range all.list {
		if t := &all.list[i]; t.IsOf(task) {
			above[path.Dir(string(t.Place))] = true
		}
	}
	all.list = slices.DeleteFunc(all.list, func(t Target) bool {
		wasMadeOnTheWay := above[string(t.Place)] && !t.To.Exists() && t.Task == task
		return t.IsOf(task) && !wasMadeOnTheWay
	})
	clear(all.index)
	for i := range all.list {
		all.index[all.list[i].Place] = i
	}
}

// IsOf reports whether a task was the first or the last to write the place.
func (t *Target) IsOf(task string) bool { return t.Task == task || t.LastTask == task }

// List returns the targets in the order that their places were first written. It leaves out those that are only shared.
func (all *Targets) List() []Target {
	return slices.DeleteFunc(slices.Clone(all.list), func(t Target) bool { return t.shared })
}

// Overwritten returns the effects that destroyed a file which the others neither wrote nor brought back.
func Overwritten(effects []Effect) []Effect {
	type version struct {
		place  Place
		digest string
	}
	written := map[version]bool{}
	for i := range effects {
		written[version{effects[i].Place, string(effects[i].After.Digest)}] = true
	}
	return slices.DeleteFunc(slices.Clone(effects), func(e Effect) bool {
		return e.Before.Digest == "" || written[version{e.Place, string(e.Before.Digest)}]
	})
}
