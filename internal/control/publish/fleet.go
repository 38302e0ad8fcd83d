package publish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"nodectl/internal/control/admission"
	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/query"
	"nodectl/internal/storage/durable"
)

// sendDeadline bounds the request that writes on the Node.
const sendDeadline = 15 * time.Second

// lastSent is the last report that reached the cluster.
type lastSent struct {
	Report fleet.Report `json:"report"`
	Node   string       `json:"node"`
	BootID string       `json:"bootID"`
}

// reportToFleet writes this node's summary on its Node, if it has changed or a heartbeat is due.
func reportToFleet(ctx context.Context, e *env.Env, news News) error {
	name, err := ownFleet(ctx, e, news)
	if name == nil || news.LastCheck == nil || news.Unreachable {
		return err
	}
	h := e.Parts.Host
	path := filepath.Join(h.CacheDir, "reported.json")
	previous := readLastSent(path, h.NodeName, e.Actor.BootID)
	summary := summarize(ctx, e, news)
	summary.Fleet, summary.Seen = name.String(), cmp.Or(news.Revision, previous.Seen)
	next, due := previous.Next(summary, e.Now())
	if !due {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sendDeadline)
	defer cancel()
	if err := next.Send(ctx, e.FleetClient(h.Kubeconfig), h.NodeName); err != nil {
		return fmt.Errorf("cannot report to the fleet: %w", err)
	}
	data, err := json.Marshal(lastSent{Report: next, Node: h.NodeName, BootID: e.Actor.BootID})
	if err != nil {
		return err
	}
	if event := next.EventSince(previous); event != nil {
		err = event.Send(ctx, e.FleetClient(h.Kubeconfig), h.NodeName)
	}
	return errors.Join(err, durable.WriteUnsynced(path, data, 0o600))
}

func readLastSent(path, node, bootID string) fleet.Report {
	var last lastSent
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &last) != nil || last.Node != node {
		return fleet.Report{}
	}
	if last.BootID != bootID {
		// The Node object may be new after a boot, so the report is due again.
		last.Report.Sent = time.Time{}
	}
	return last.Report
}

// ownFleet returns the fleet of the command's sources, or else of the timer's, or nil.
func ownFleet(ctx context.Context, e *env.Env, news News) (fleet.Name, error) {
	applied := news.Fold.Applied
	if news.Fleet != nil || !slices.ContainsFunc(applied.Sources, fleet.IsSource) {
		return news.Fleet, nil
	}
	if err := loader.UseClusterOf(ctx, e, applied); err != nil {
		return nil, err
	}
	return fleet.NameOf(applied.Sources)
}

func summarize(ctx context.Context, e *env.Env, news News) fleet.Summary {
	fold := news.Fold
	// Lost inputs read as no revision, which shows the node as behind.
	inForce, _ := loader.StoredInputs(ctx, e.Reader, fold.InForce.Spec)
	summary := fleet.Summary{
		Revision: inForce.Revision, Identity: fold.InForce.Identity, Result: news.LastCheck.Result, Head: fold.Hash, Version: e.Actor.Version,
		Unwell: news.Watch.Look(ctx, false).Unwell, Blocked: news.Blocked, Protocol: fleet.Protocol,
	}
	if expiries := query.Expiries(e, fold); len(expiries) > 0 {
		summary.Expiry = expiries[0].NotAfter.UTC().Format(time.RFC3339)
	}
	for _, hold := range fold.Held {
		if news.Loaded != nil && news.Loaded.Spec.Identity != hold.Identity {
			continue
		}
		summary.Hold = hold.Reason
		if hold.Undone {
			summary.Hold = fleet.HoldOfFleet
		}
	}
	if news.HeldByFleet {
		summary.Result, summary.Hold = outcome.Held, fleet.HoldOfFleet
	}
	if admission.ActivePause(&fold.Head, e.Now()) != nil {
		summary.Result = outcome.Paused
	}
	return summary
}
