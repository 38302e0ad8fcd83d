package compile

import (
	"slices"

	"nodectl/tasks"
)

// graph adds the links that follow from what tasks provide and need. One that
// would close a cycle is left out, so what a spec says in `after` always wins.
type graph struct{ *compiler }

// linkNeeds must follow linkPaths. The links that matter more are made first.
func (c *compiler) linkNeeds() {
	g := &graph{c}
	g.linkPathSets()
	g.linkPackages()
	g.linkAccounts()
	g.linkCommands()
	g.linkEdits()
}

func (g *graph) ofKind(kind string) []*entry {
	var all []*entry
	for _, e := range g.entries {
		if e.ID.Kind() == kind {
			all = append(all, e)
		}
	}
	return all
}

// isOnNode is false of checks and of cluster work, which follow all else anyway.
func (e *entry) isOnNode() bool { return !e.Judge && e.ID.Kind() != "addon" }

// following returns some tasks and all that wait for them.
func (g *graph) following(ids ...tasks.ID) map[tasks.ID]bool {
	return reachable(waitersOf(g.entries), ids)
}

// preceding returns some tasks and all that they wait for.
func (g *graph) preceding(ids ...tasks.ID) map[tasks.ID]bool {
	waitsFor := map[tasks.ID][]tasks.ID{}
	for first, waiters := range waitersOf(g.entries) {
		for _, id := range waiters {
			waitsFor[id] = append(waitsFor[id], first)
		}
	}
	return reachable(waitsFor, ids)
}

func reachable(next map[tasks.ID][]tasks.ID, from []tasks.ID) map[tasks.ID]bool {
	reached := map[tasks.ID]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !reached[id] {
			reached[id], queue = true, append(queue, next[id]...)
		}
	}
	return reached
}

// putAfter has an entry wait for those of some others that do not wait for it.
func (g *graph) putAfter(e *entry, others []*entry) {
	if len(others) == 0 {
		return
	}
	later := g.following(e.ID)
	e.After = slices.Clip(e.After)
	for _, other := range others {
		if !later[other.ID] {
			e.After = append(e.After, other.ID)
		}
	}
	slices.Sort(e.After)
	e.After = slices.Compact(e.After)
}

// putBefore has the entries that need one wait for it, unless it waits for them.
func (g *graph) putBefore(first *entry, needs func(*entry) bool) {
	earlier := g.preceding(first.ID)
	for _, e := range g.entries {
		if !earlier[e.ID] && needs(e) && !slices.Contains(e.After, first.ID) {
			e.After = append(slices.Clip(e.After), first.ID)
		}
	}
}
