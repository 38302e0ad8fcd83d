package query

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// FleetClient returns a client for the fleet commands. On a node, the kubeconfig defaults to that of the last apply.
func FleetClient(ctx context.Context, e *env.Env) *kube.Client {
	if head, err := e.Reader.Head(); err == nil && os.Getenv("KUBECONFIG") == "" {
		// A workstation has no state folder, or the user may not read it.
		_ = loader.UseClusterOf(ctx, e, head.Applied)
	}
	return e.FleetClient(e.Parts.Host.Kubeconfig)
}

// NamedFleet also returns the fleet that -f names, which is nil without that flag.
func NamedFleet(ctx context.Context, e *env.Env) (*kube.Client, fleet.Name, error) {
	client := FleetClient(ctx, e)
	if len(e.Sources) == 0 {
		return client, nil, nil
	}
	name, err := fleet.ParseName(strings.Join(e.Sources, " "))
	return client, name, err
}

// OneFleet is NamedFleet for a command that needs one fleet. Without -f that is the cluster's only one.
func OneFleet(ctx context.Context, e *env.Env) (*kube.Client, fleet.Name, error) {
	client, name, err := NamedFleet(ctx, e)
	if name == nil && err == nil {
		name, err = onlyFleet(ctx, client)
	}
	return client, name, err
}

func onlyFleet(ctx context.Context, client *kube.Client) (fleet.Name, error) {
	names, err := fleet.Names(ctx, client)
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, errors.New("no Node reports for a fleet: name it with -f k8s://NAMESPACE/SECRET")
	case len(names) > 1:
		return nil, fmt.Errorf("the cluster has several fleets, so name one with -f: %s", strings.Join(names, ", "))
	}
	return fleet.ParseName(names[0])
}

// FleetReport returns an overview as it is printed.
func FleetReport(overview *fleet.Overview) *report.FleetStatus {
	status := &report.FleetStatus{Fleets: []report.Fleet{}, Nodes: []report.FleetNode{}}
	for _, r := range overview.Rollouts {
		blockers := []report.FleetBlocker{}
		for _, blocker := range r.Blockers {
			blockers = append(blockers, report.FleetBlocker(blocker))
		}
		status.Fleets = append(status.Fleets, report.Fleet{
			Paused: r.Paused, Blockers: blockers,
			Name: r.Name, Revision: r.Revision, Proven: r.Proven, Failure: (*report.FleetFailure)(r.Failure), Stalled: r.Stalled, Error: r.Error,
		})
	}
	for i := range overview.Nodes {
		node := &overview.Nodes[i]
		status.Nodes = append(status.Nodes, report.FleetNode{
			Name: node.Name, State: report.NodeState(node.State), Note: node.Note,
			Fleet: node.Fleet, Revision: node.Revision, Seen: node.Seen, Spec: node.Identity, Result: report.Result(node.Result), Hold: node.Hold,
			CertificateExpiry: node.ExpiryTime(), Head: node.Head, Version: node.Version, Reported: node.Sent,
		})
		status.Counts.Add(report.NodeState(node.State))
	}
	return status
}
