package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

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
	Paused  bool
	// Blockers are all that hold the rollout up.
	Blockers []Blocker
	// Error says why the fleet's Secrets or Leases cannot be read.
	Error string

	// turns are by holder, and halts say why a node halts the rollout.
	turns map[string]*kube.Lease
	halts map[string]string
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
	selector, err := labels.Parse(query.Selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	overview, rollouts := &Overview{}, map[string]*RolloutStatus{}
	if query.Only != nil {
		rollouts[query.Only.String()] = nil
	}
	// A Node that is not selected may still be what holds the others up.
	var all, shown []*member
	err = kubeAPI{Client: client}.members(ctx, "", func(m *member) {
		if all = append(all, m); !selector.Matches(labels.Set(m.Labels)) {
			return
		}
		if m.Fleet != "" && query.Only == nil {
			rollouts[m.Fleet] = nil
		}
		if _, wanted := rollouts[m.Fleet]; wanted || m.Fleet == "" {
			shown = append(shown, m)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(rollouts)) {
		rollout, err := readRollout(ctx, client, name, all)
		if err != nil && (query.Only != nil || kube.NoAccess(err)) {
			return nil, err
		} else if err != nil {
			// One fleet whose Secret is gone must not hide the others.
			rollout = &RolloutStatus{Name: name, Error: err.Error()}
		}
		rollouts[name] = rollout
		overview.Rollouts = append(overview.Rollouts, rollout)
	}
	for _, m := range shown {
		// A node takes its first turn before it sends its first report.
		rollout, node := cmp.Or(rollouts[m.Fleet], rolloutWithTurnOf(rollouts, m.Name)), NodeStatus{Name: m.Name, Report: m.Report}
		node.State, node.Note = rollout.stateOf(m, query.SilentAfter)
		overview.Nodes = append(overview.Nodes, node)
	}
	return overview, nil
}

func readRollout(ctx context.Context, client *kube.Client, fleet string, nodes []*member) (*RolloutStatus, error) {
	name, err := ParseName(fleet)
	if err != nil {
		return nil, err
	}
	c := newCoordinator(client, name)
	today, err := c.api.Read(ctx)
	if err != nil {
		return nil, err
	}
	b, err := c.board(ctx)
	if err != nil {
		return nil, err
	}
	return b.statusOf(fleet, today, nodes), nil
}

func rolloutWithTurnOf(rollouts map[string]*RolloutStatus, node string) *RolloutStatus {
	for _, rollout := range rollouts {
		if rollout.turns[node] != nil {
			return rollout
		}
	}
	return &RolloutStatus{}
}

func (r *RolloutStatus) stateOf(node *member, silentAfter time.Duration) (NodeState, string) {
	turn := r.turns[node.Name]
	// A report from before the Secret changed says nothing of today's spec.
	informed := node.Seen == r.Revision || r.Error != ""
	switch {
	case r.halts[node.Name] != "":
		return NodeFailed, "halts the rollout: it " + r.halts[node.Name]
	case turn != nil && looksStalled(turn):
		return NodeSilent, "stopped answering while it changed"
	case turn != nil:
		return NodeChanging, string(awayOf(turn))
	case r.Failure != nil && r.Failure.Node == node.Name && node.Revision != r.Revision:
		return NodeFailed, "the spec " + r.Failure.String()
	case node.Sent.IsZero():
		return NodeSilent, "has never reported"
	case time.Since(node.Sent) > silentAfter:
		return NodeSilent, ""
	case informed && (node.Result.IsFailure() || node.Result == outcome.RolledBack && node.Revision == ""):
		return NodeFailed, cmp.Or(blockerIn(node.Blocked).Reason, "see `nodectl status` there")
	case node.Result == outcome.Paused:
		return NodeHeld, "paused"
	case r.Error != "":
		return NodeFailed, "its spec cannot be read"
	case informed && node.Hold != "" && node.Hold != HoldOfFleet:
		return NodeHeld, node.Hold
	case node.Revision == r.Revision:
		return NodeCurrent, noteOnCurrent(node, informed)
	case r.Failure != nil:
		return NodeHeld, HoldOfFleet
	case informed:
		return NodeWaiting, blockerIn(node.Blocked).Reason
	}
	return NodeWaiting, ""
}

// noteOnCurrent explains what would otherwise read as a contradiction.
func noteOnCurrent(node *member, informed bool) string {
	switch {
	case node.NotReady:
		return "its Node is not Ready"
	case node.Unwell != "":
		return "its last run found " + node.Unwell + " failing"
	case node.Result.Succeeded():
		return ""
	case !informed:
		return "it stayed on this revision while the Secret held another"
	}
	return "it keeps this revision, and takes up no change to its own variables or labels for now"
}

// HoldOfFleet is the hold of a node that only obeys the verdict, and so goes on once that is cleared.
const HoldOfFleet = "the spec failed for the fleet"

// Names lists the fleets that the Nodes report for.
func Names(ctx context.Context, client *kube.Client) ([]string, error) {
	names := map[string]bool{}
	err := kubeAPI{Client: client}.members(ctx, "", func(m *member) { names[m.Fleet] = true })
	delete(names, "")
	return slices.Sorted(maps.Keys(names)), err
}
