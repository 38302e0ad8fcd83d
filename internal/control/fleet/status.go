package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"nodectl/internal/control/outcome"
	"nodectl/internal/remote/kube"
)

// Query chooses the nodes to look at.
type Query struct {
	// Only, if set, leaves out the nodes that report for another fleet.
	Only Name
	// Selector is a label selector.
	Selector    string
	SilentAfter time.Duration
}

// Overview is the state of the rollouts and the nodes, as the cluster knows it.
type Overview struct {
	Rollouts []*RolloutStatus
	Nodes    []NodeStatus
}

// RolloutStatus is how far one fleet's spec has got.
type RolloutStatus struct {
	Name     string
	Revision string
	// Proven means that a node has changed to the spec and passed its health checks.
	Proven  bool
	Failure *Failure
	// Stalled are the nodes that stopped answering while they changed to the spec.
	Stalled []string
	// Error says why the fleet's Secrets or Leases cannot be read.
	Error string

	// turns are by holder.
	turns map[string]*kube.Lease
}

// NodeStatus is a node's last report, and what follows from it.
type NodeStatus struct {
	Report
	Name  string
	State NodeState
	Note  string
}

// NodeState sums a node up.
type NodeState string

// The states.
const (
	NodeCurrent  NodeState = "current"
	NodeChanging NodeState = "changing"
	NodeWaiting  NodeState = "waiting"
	NodeHeld     NodeState = "held"
	NodeFailed   NodeState = "failed"
	NodeSilent   NodeState = "silent"
)

// Count returns how many nodes are in a state.
func (o *Overview) Count(state NodeState) (count int) {
	for i := range o.Nodes {
		if o.Nodes[i].State == state {
			count++
		}
	}
	return count
}

// Status works out the state of every Node from its last report, and from its fleet's Secrets and Leases.
func Status(ctx context.Context, client *kube.Client, query Query) (*Overview, error) {
	overview, rollouts := &Overview{}, map[string]*RolloutStatus{}
	if query.Only != nil {
		rollouts[query.Only.String()] = nil
	}
	err := eachNode(ctx, client, query.Selector, func(node string, report Report) {
		if report.Fleet != "" && query.Only == nil {
			rollouts[report.Fleet] = nil
		}
		if _, wanted := rollouts[report.Fleet]; wanted || report.Fleet == "" {
			overview.Nodes = append(overview.Nodes, NodeStatus{Name: node, Report: report})
		}
	})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(rollouts)) {
		rollout, err := readRollout(ctx, client, name)
		if err != nil && (query.Only != nil || kube.NoAccess(err)) {
			return nil, err
		} else if err != nil {
			// One fleet whose Secret is gone must not hide the others.
			rollout = &RolloutStatus{Name: name, Error: err.Error()}
		}
		rollouts[name] = rollout
		overview.Rollouts = append(overview.Rollouts, rollout)
	}
	for i := range overview.Nodes {
		node := &overview.Nodes[i]
		rollout := rollouts[node.Fleet]
		if rollout == nil {
			// A node takes its first turn before it sends its first report.
			rollout = rolloutWithTurnOf(rollouts, node.Name)
		}
		node.State, node.Note = rollout.stateOf(node, query.SilentAfter)
	}
	return overview, nil
}

func readRollout(ctx context.Context, client *kube.Client, fleet string) (*RolloutStatus, error) {
	name, err := ParseName(fleet)
	if err != nil {
		return nil, err
	}
	c := newCoordinator(client, name)
	today, err := c.source.Read(ctx)
	if err != nil {
		return nil, err
	}
	b, err := c.board(ctx)
	if err != nil {
		return nil, err
	}
	rollout := &RolloutStatus{
		Name: fleet, Revision: today.Revision, Proven: b.verdict.proves(today.Revision), Failure: b.verdict.failureOf(today.Revision),
		turns: map[string]*kube.Lease{},
	}
	for _, turn := range b.turns {
		rollout.turns[turn.Spec.Holder] = turn
		if looksStalled(turn) && turn.Annotations[revisionAnnotation] == today.Revision {
			rollout.Stalled = append(rollout.Stalled, turn.Spec.Holder)
		}
	}
	return rollout, nil
}

func rolloutWithTurnOf(rollouts map[string]*RolloutStatus, node string) *RolloutStatus {
	for _, rollout := range rollouts {
		if rollout.turns[node] != nil {
			return rollout
		}
	}
	return &RolloutStatus{}
}

func (r *RolloutStatus) stateOf(node *NodeStatus, silentAfter time.Duration) (NodeState, string) {
	turn := r.turns[node.Name]
	// A report from before the Secret changed says nothing of today's spec.
	informed := node.Seen == r.Revision || r.Error != ""
	switch {
	case turn != nil && looksStalled(turn):
		return NodeSilent, "stopped answering while it changed"
	case turn != nil:
		return NodeChanging, ""
	case r.Failure != nil && r.Failure.Node == node.Name && node.Revision != r.Revision:
		return NodeFailed, "the spec " + r.Failure.String()
	case node.Sent.IsZero():
		return NodeSilent, "has never reported"
	case time.Since(node.Sent) > silentAfter:
		return NodeSilent, ""
	case informed && (node.Result == outcome.Failed || node.Result == outcome.Partial):
		return NodeFailed, "see `nodectl status` there"
	case node.Result == outcome.Paused:
		return NodeHeld, "paused"
	case r.Error != "":
		return NodeFailed, "its spec cannot be read"
	case informed && node.Hold != "" && node.Hold != HoldOfFleet:
		return NodeHeld, node.Hold
	case node.Revision == r.Revision:
		return NodeCurrent, ""
	case r.Failure != nil:
		return NodeHeld, HoldOfFleet
	}
	return NodeWaiting, ""
}

// HoldOfFleet is the hold of a node that only obeys the verdict, and so goes on once that is cleared.
const HoldOfFleet = "the spec failed for the fleet"

// Names lists the fleets that the Nodes report for.
func Names(ctx context.Context, client *kube.Client) ([]string, error) {
	names := map[string]bool{}
	err := eachNode(ctx, client, "", func(_ string, report Report) { names[report.Fleet] = true })
	delete(names, "")
	return slices.Sorted(maps.Keys(names)), err
}
