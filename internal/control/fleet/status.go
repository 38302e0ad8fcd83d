package fleet

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// Query chooses the nodes to look at.
type Query struct {
	// Only, if set, leaves out the nodes that report for another fleet.
	Only *Fleet
	// Selector is a label selector.
	Selector    string
	SilentAfter time.Duration
}

// Status judges every Node by its last report and by its fleet's Secrets and Leases.
func Status(ctx context.Context, client *kube.Client, query Query) (*report.FleetStatus, error) {
	status := &report.FleetStatus{Fleets: []report.Fleet{}, Nodes: []report.FleetNode{}}
	rollouts := map[string]*rolloutView{}
	if query.Only != nil {
		rollouts[query.Only.String()] = nil
	}
	err := eachNode(ctx, client, query.Selector, func(node report.FleetNode) {
		if node.Fleet != "" && query.Only == nil {
			rollouts[node.Fleet] = nil
		}
		if _, wanted := rollouts[node.Fleet]; wanted || node.Fleet == "" {
			status.Nodes = append(status.Nodes, node)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(rollouts)) {
		view, err := viewOf(ctx, client, name)
		if err != nil && (query.Only != nil || kube.NoAccess(err)) {
			return nil, err
		} else if err != nil {
			// One fleet whose Secret is gone must not hide the others.
			view = &rolloutView{Fleet: report.Fleet{Name: name, Error: err.Error()}}
		}
		rollouts[name], status.Fleets = view, append(status.Fleets, view.Fleet)
	}
	for i := range status.Nodes {
		node, view := &status.Nodes[i], rollouts[status.Nodes[i].Fleet]
		if view == nil {
			// A node takes its first turn before its first report.
			view = holderOf(rollouts, node.Name)
		}
		node.State, node.Note = view.judge(node, query.SilentAfter)
		status.Counts.Add(node.State)
	}
	return status, nil
}

// rolloutView is a fleet's spec and Leases.
type rolloutView struct {
	report.Fleet
	turns map[string]*kube.Lease
}

func viewOf(ctx context.Context, client *kube.Client, name string) (*rolloutView, error) {
	f, err := Named(client, name)
	if err != nil {
		return nil, err
	}
	today, err := f.Read(ctx)
	if err != nil {
		return nil, err
	}
	b, err := f.board(ctx)
	if err != nil {
		return nil, err
	}
	view := &rolloutView{turns: map[string]*kube.Lease{}, Fleet: report.Fleet{
		Name: name, Revision: today.Revision, Proven: b.verdict.proves(today.Revision), Failure: b.verdict.failureOf(today.Revision),
	}}
	for _, turn := range b.turns {
		view.turns[turn.Spec.Holder] = turn
		if looksStalled(turn) && turn.Annotations[revisionAnnotation] == today.Revision {
			view.Stalled = append(view.Stalled, turn.Spec.Holder)
		}
	}
	return view, nil
}

func holderOf(rollouts map[string]*rolloutView, node string) *rolloutView {
	for _, view := range rollouts {
		if view.turns[node] != nil {
			return view
		}
	}
	return &rolloutView{}
}

func (v *rolloutView) judge(node *report.FleetNode, silentAfter time.Duration) (report.NodeState, string) {
	turn := v.turns[node.Name]
	// A report from before the Secret changed says nothing of today's spec.
	informed := node.Seen == v.Revision || v.Error != ""
	switch {
	case turn != nil && looksStalled(turn):
		return report.NodeSilent, "stopped answering while it changed"
	case turn != nil:
		return report.NodeChanging, ""
	case v.Failure != nil && v.Failure.Node == node.Name && node.Revision != v.Revision:
		return report.NodeFailed, "the spec " + v.Failure.String()
	case node.Reported.IsZero():
		return report.NodeSilent, "has never reported"
	case time.Since(node.Reported) > silentAfter:
		return report.NodeSilent, ""
	case informed && (node.Result == report.Failed || node.Result == report.Partial):
		return report.NodeFailed, "see `nodectl status` there"
	case node.Result == report.Paused:
		return report.NodeHeld, "paused"
	case v.Error != "":
		return report.NodeFailed, "its spec cannot be read"
	case informed && node.Hold != "" && node.Hold != HoldOfFleet:
		return report.NodeHeld, node.Hold
	case node.Revision == v.Revision:
		return report.NodeCurrent, ""
	case v.Failure != nil:
		return report.NodeHeld, HoldOfFleet
	}
	return report.NodeWaiting, ""
}

// HoldOfFleet is the hold of a node that only obeys the verdict, and so goes on once that is cleared.
const HoldOfFleet = "the spec failed for the fleet"

// Names lists the fleets that the Nodes report for.
func Names(ctx context.Context, client *kube.Client) ([]string, error) {
	names := map[string]bool{}
	err := eachNode(ctx, client, "", func(node report.FleetNode) { names[node.Fleet] = true })
	delete(names, "")
	return slices.Sorted(maps.Keys(names)), err
}

// Named returns the fleet that a Node's report names.
func Named(client *kube.Client, name string) (*Fleet, error) {
	f, err := New(client, strings.Fields(name))
	if f == nil && err == nil {
		err = errNotASource
	}
	return f, err
}
