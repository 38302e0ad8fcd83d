package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"nodectl/internal/control/fleet"
	"nodectl/internal/node/host"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// cluster returns the client for a fleet's work. Unlike that of addons it works under --root, where it only reads the spec.
func (e *Engine) cluster(kubeconfig string) *kube.Client {
	if e.clusters[kubeconfig] == nil {
		e.clusters[kubeconfig] = kube.New(&host.Host{Kubeconfig: kubeconfig})
	}
	return e.clusters[kubeconfig]
}

// readFleet reads the k8s:// sources together, since they have one revision.
func (e *Engine) readFleet(ctx context.Context, in *inputs) (read *fleet.Spec, err error) {
	if e.fleet, err = fleet.New(e.cluster(e.parts.Host.Kubeconfig), in.Sources); e.fleet == nil || e.options.NoNetwork {
		return &fleet.Spec{}, err
	}
	if read, err = e.fleet.Read(ctx); err != nil {
		return &fleet.Spec{}, err
	}
	in.Revision, e.seen = read.Revision, read.Revision
	for _, warning := range read.Warnings {
		e.parts.Host.Diagnostics.Warn(warning)
	}
	return read, nil
}

// sentReport is the last report that reached the cluster. One from another boot is sent again: the Node may be new.
type sentReport struct {
	Report fleet.Report `json:"report"`
	Node   string       `json:"node"`
	BootID string       `json:"bootID"`
}

// reportToFleet writes this node's standing on its Node, if it has changed or a heartbeat is due.
func (s *session) reportToFleet(ctx context.Context, check *report.Check) error {
	f, err := s.ownFleet(ctx)
	if f == nil || check == nil {
		return err
	}
	path, h := filepath.Join(s.parts.Host.CacheDir, "reported.json"), s.parts.Host
	var last sentReport
	if !readJSON(path, &last) || last.Node != h.NodeName {
		last = sentReport{}
	} else if last.BootID != s.options.Actor.BootID {
		last.Report.Sent = time.Time{}
	}
	standing := s.standing(ctx, check)
	standing.Fleet, standing.Seen = f.String(), cmp.Or(s.seen, last.Report.Seen)
	next, due := last.Report.Next(standing, s.options.Now())
	if !due {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, clusterDeadline)
	defer cancel()
	if err := next.Send(ctx, s.cluster(h.Kubeconfig), h.NodeName); err != nil {
		return fmt.Errorf("cannot report to the fleet: %w", err)
	}
	return writeJSON(path, &sentReport{Report: next, Node: h.NodeName, BootID: s.options.Actor.BootID})
}

// ownFleet is that of the command's sources or else the timer's, or nil.
func (s *session) ownFleet(ctx context.Context) (*fleet.Fleet, error) {
	if s.fleet != nil || !slices.ContainsFunc(s.fold.Applied.Sources, fleet.IsSource) {
		return s.fleet, nil
	}
	in, err := s.storedInputs(ctx, s.fold.Applied)
	if err != nil {
		return nil, err
	}
	s.useCluster(in)
	return fleet.New(s.cluster(s.parts.Host.Kubeconfig), in.Sources)
}

func (s *session) standing(ctx context.Context, check *report.Check) fleet.Standing {
	// Lost inputs read as no revision, which shows the node as behind.
	inForce, _ := s.storedInputs(ctx, s.fold.InForce.Spec)
	standing := fleet.Standing{
		Revision: inForce.Revision, Identity: s.fold.InForce.Identity, Result: check.Result, Head: s.fold.Hash, Version: s.options.Actor.Version,
	}
	if expiries := s.recordedExpiries(s.fold); len(expiries) > 0 {
		standing.Expiry = expiries[0].NotAfter.UTC().Format(time.RFC3339)
	}
	for _, hold := range s.fold.Held {
		switch {
		case s.loaded != nil && s.loaded.spec.Identity != hold.Identity:
		case hold.Undone:
			standing.Hold = fleet.HoldOfFleet
		default:
			standing.Hold = hold.Reason
		}
	}
	if s.refusal != nil && s.refusal.Result == report.Held {
		standing.Result, standing.Hold = report.Held, fleet.HoldOfFleet
	}
	if s.paused() != nil {
		standing.Result = report.Paused
	}
	return standing
}

// namedFleet is the fleet of -f, or nil without that flag. The kubeconfig of the last apply, if this is a node, is the default.
func (e *Engine) namedFleet(ctx context.Context) (*kube.Client, *fleet.Fleet, error) {
	if head, err := e.reader.Head(); err == nil && os.Getenv("KUBECONFIG") == "" {
		// On a workstation there is nothing to read, or no right to.
		in, _ := e.storedInputs(ctx, head.Applied)
		e.useCluster(in)
	}
	client := e.cluster(e.parts.Host.Kubeconfig)
	if len(e.options.Sources) == 0 {
		return client, nil, nil
	}
	f, err := fleet.Named(client, strings.Join(e.options.Sources, " "))
	return client, f, err
}

// FleetStatus reads the cluster, and changes nothing.
func (e *Engine) FleetStatus(ctx context.Context, query fleet.Query) (*report.FleetStatus, error) {
	client, only, err := e.namedFleet(ctx)
	if err != nil {
		return nil, err
	}
	query.Only = only
	return fleet.Status(ctx, client, query)
}

// FleetRetry lets a failed or stalled rollout go on.
func (e *Engine) FleetRetry(ctx context.Context) (report.FleetRetry, error) {
	client, f, err := e.namedFleet(ctx)
	if f == nil && err == nil {
		f, err = onlyFleet(ctx, client)
	}
	if err != nil {
		return report.FleetRetry{}, err
	}
	return f.Retry(ctx)
}

func onlyFleet(ctx context.Context, client *kube.Client) (*fleet.Fleet, error) {
	names, err := fleet.Names(ctx, client)
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, errors.New("no Node reports for a fleet: name it with -f k8s://NAMESPACE/SECRET")
	case len(names) > 1:
		return nil, fmt.Errorf("the cluster has several fleets, so name one with -f: %s", strings.Join(names, ", "))
	}
	return fleet.Named(client, names[0])
}
