// Package compile turns a spec into tasks. kinds.go registers every kind, and
// each section's compiler has a file of its own.
package compile

import (
	"context"
	"errors"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/planner"
	"nodectl/tasks"
)

// compiler gathers tasks and problems, so that all problems are reported at once.
type compiler struct {
	host  *host.Host
	fs    *rootfs.FS
	fetch *fetch.Fetcher
	spec  *spec.Merged

	entries  []*entry
	byID     map[tasks.ID]*entry
	problems []error
}

// entry is a task with the paths that it uses, from which its implicit links follow.
type entry struct {
	tasks.Task
	at spec.Position
	// writes are the paths that the task puts on the node. Their parents are
	// created, and it comes after them and after the mounts they are under.
	writes []string
	// reads are paths that it needs, such as a command's binary. It comes after
	// the task that writes one, if there is such a task.
	reads []string
	// paysWith is like reads, for paths that only its owed actions need, such as a probe's binary.
	paysWith []string
	// touches are paths that it changes in part, and shares with others. With needsFolder, their parents are created.
	touches     []string
	needsFolder bool
	// owners are the users and groups that it names.
	owners []string
	// toldAfter are the tasks that its `after` names, without the links that follow from paths.
	toldAfter []tasks.ID
}

// Tasks compiles a spec whose models have been expanded.
func Tasks(ctx context.Context, h *host.Host, fs *rootfs.FS, fetcher *fetch.Fetcher, s *spec.Merged) (tasks.Set, error) {
	c := &compiler{host: h, fs: fs, fetch: fetcher, spec: s, byID: make(map[tasks.ID]*entry, len(s.Files))}
	for _, kind := range registrations {
		if kind.compile != nil {
			kind.compile(c, ctx)
		}
	}
	c.linkPaths()
	c.markNeededMounts()
	c.delayParents()
	c.linkNeeds()
	c.orderUnits()
	if err := errors.Join(append(c.problems, ctx.Err())...); err != nil {
		return nil, err
	}
	declared := make([]*tasks.Task, len(c.entries))
	for i, e := range c.entries {
		// A position leads to the spec's nodes, which can be freed now.
		declared[i], e.at = &e.Task, spec.Position{}
	}
	c.entries, c.byID, c.spec = nil, nil, nil
	return planner.OrderEach(declared)
}
