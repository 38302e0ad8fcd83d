package fleet

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"

	"k8s.io/apimachinery/pkg/labels"

	"nodectl/internal/remote/kube"
)

// This file has the reasons for waiting that only the Nodes show.

// listsPerRollout bounds how many of a rollout's nodes list all Nodes. In a smaller fleet every one does.
const listsPerRollout = 200

// round names the present attempt to roll a revision out. A retry begins another, which excuses the nodes of the last.
func (b *board) round(r Rollout) string { return r.Edition + "/" + string(b.verdictLease.UID) }

// troubleOf says why a Node halts a proven revision's rollout, or nothing.
func (b *board) troubleOf(m *member, fleet string, r Rollout) string {
	if m == nil || m.Fleet != fleet || m.Revision != r.Revision {
		return ""
	}
	took, unwell := m.Took == b.round(r), m.Unwell
	if m.isOld() {
		// It leaves no mark. Its last change between well and unwell must do.
		took = !m.Since.Before(b.verdictLease.CreationTimestamp.Time)
		if m.Result.IsFailure() {
			unwell = "its last run"
		}
	}
	switch {
	case !took:
		return ""
	case m.NotReady:
		return notReady
	case unwell != "":
		return failing(unwell)
	}
	return ""
}

const notReady = "is not Ready"

func failing(task string) string { return "has since failed at " + task }

// askNodes returns a refusal if the revision is kept for a canary, or if a node that took it has come to harm.
func (c *coordinator) askNodes(ctx context.Context, b *board, node string, r Rollout) error {
	if !b.verdict.proves(r.Revision) {
		return c.askCanaries(ctx, node, r)
	}
	suspect, halt := b.verdictLease.Annotations[suspectAnnotation], error(nil)
	note := func(m *member) {
		if trouble := b.troubleOf(m, c.name.String(), r); trouble != "" && halt == nil && m.Name != node {
			suspect, halt = m.Name, haltedBy(m.Name, trouble).stuck()
		}
	}
	// One Node is read first, so that a halted fleet does not list all of them again and again.
	if suspect != "" {
		m, err := c.api.member(ctx, suspect)
		if note(m); halt != nil || err != nil {
			return cmp.Or(halt, err)
		}
	}
	if size := max(b.verdict.Nodes, 1); int(crc32.ChecksumIEEE([]byte(node+r.Revision)))%size >= listsPerRollout {
		return nil
	}
	if err := c.api.members(ctx, "", note); err != nil || halt == nil {
		return err
	}
	if !c.readOnly {
		c.accuse(ctx, b.verdictLease, suspect)
	}
	return halt
}

// accuse tells the other nodes which Node to read first.
func (c *coordinator) accuse(ctx context.Context, lease *kube.Lease, node string) {
	lease.Annotations[suspectAnnotation] = node
	// If this fails, the next node to list the Nodes tries.
	_ = c.api.PutLease(ctx, lease)
}

// askCanaries lets a node go first if it has the canary's labels, or if the nodes that have them had nothing to change.
func (c *coordinator) askCanaries(ctx context.Context, node string, r Rollout) error {
	if len(r.Canary) == 0 {
		return nil
	}
	selector := labels.Set(r.Canary).String()
	var isCanary bool
	var done, toCome int
	err := c.api.members(ctx, selector, func(m *member) {
		switch isCanary = isCanary || m.Name == node; {
		case m.Fleet != c.name.String() || m.NotReady:
		case m.Revision == r.Revision:
			done++
		default:
			toCome++
		}
	})
	switch {
	case err != nil || isCanary || done > 0 && toCome == 0:
		return err
	case toCome == 0:
		return Blocker{fmt.Sprintf("no Ready node of the fleet has the canary's labels, %s", selector), "Label one, or change rollout.canary"}.reported()
	}
	return Blocker{fmt.Sprintf("a node with the labels %s goes first", selector), "If none does, see what holds those nodes back, or change rollout.canary"}.reported()
}
