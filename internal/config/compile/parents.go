package compile

import (
	"slices"

	"nodectl/tasks"
)

// delayParents has an implicit parent folder wait for each task in an `after` that all of its children wait for.
// Otherwise /home/bob would be made, as root's, before the unit that creates bob and his home.
func (c *compiler) delayParents() {
	children := map[tasks.ID][]*entry{}
	var parents []*entry
	for _, e := range c.entries {
		if want := fileOf(e); want != nil && want.Parent {
			parents = append(parents, e)
		}
		for _, id := range e.After {
			if first := c.byID[id]; first != nil && first.Implicit {
				children[id] = append(children[id], e)
			}
		}
	}
	// The deepest go first, so that their own parents see what they wait for.
	slices.SortStableFunc(parents, func(a, b *entry) int { return len(b.ID) - len(a.ID) })
	for _, parent := range parents {
		parent.toldAfter = c.sharedWaits(parent, children[parent.ID])
		parent.After = append(parent.After, parent.toldAfter...)
	}
}

// sharedWaits returns the tasks that all the children of a folder come after, and the folder itself does not.
func (c *compiler) sharedWaits(parent *entry, children []*entry) (shared []tasks.ID) {
	tried := map[tasks.ID]bool{parent.ID: true}
	for _, child := range children {
		for _, id := range child.toldAfter {
			if tried[id] || c.byID[id] == nil {
				continue
			}
			tried[id] = true
			canGoFirst := func(e *entry) bool { return !c.comesAfter(e, id, map[tasks.ID]bool{}) }
			if canGoFirst(parent) && !slices.ContainsFunc(children, canGoFirst) {
				shared = append(shared, id)
			}
		}
	}
	return shared
}

// comesAfter reports whether a chain of `after` links leads from an entry to a task.
func (c *compiler) comesAfter(e *entry, first tasks.ID, visited map[tasks.ID]bool) bool {
	if e == nil || visited[e.ID] {
		return false
	}
	visited[e.ID] = true
	return slices.ContainsFunc(e.After, func(id tasks.ID) bool { return id == first || c.comesAfter(c.byID[id], first, visited) })
}
