package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"nodectl/internal/control/engine"
	"nodectl/internal/control/fleet"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

func (a *app) fleetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Watch and steer a rollout across nodes",
		Long: `A fleet is the nodes that apply the same k8s://NAMESPACE/SECRET. These commands
talk only to the Kubernetes API, so they work from any machine with a kubeconfig.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.fleetStatusCommand(), a.fleetRetryCommand())
	return cmd
}

func (a *app) fleetStatusCommand() *cobra.Command {
	query, wait, timeout := fleet.Query{SilentAfter: 4 * fleet.Heartbeat}, false, time.Hour
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which nodes are current, waiting, held, failed or silent",
		Long: `Show every Node's spec, result and last report. With -f, the nodes of other
fleets are left out.

With --wait it exits 0 once all are current, 4 as soon as a node has had to undo
the spec, 5 if nodes have failed and none is still to come, and 1 at the timeout.`,
		Example: "  nodectl fleet status\n  nodectl fleet status -f k8s://nodectl/workers -l pool=a --wait --timeout 30m",
		Args:    cobra.NoArgs,
		RunE: a.with(func(cmd *cobra.Command, e *engine.Engine, _ []string) error {
			look := func() (*report.FleetStatus, error) { return e.FleetStatus(cmd.Context(), query) }
			var status *report.FleetStatus
			var err error
			if wait {
				status, err = a.awaitFleet(cmd.Context(), timeout, look)
			} else {
				status, err = look()
			}
			if err != nil {
				return err
			}
			return show(a, status, func(p *report.Printer) { p.FleetStatus(status, a.now()) })
		}),
	}
	cmd.Flags().StringVarP(&query.Selector, "selector", "l", "", "only Nodes with these `labels`")
	cmd.Flags().Var((*duration)(&query.SilentAfter), "silent-after", "how old a node's last report may be")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until every node is current")
	cmd.Flags().Var((*duration)(&timeout), "timeout", "how long --wait waits")
	return cmd
}

// awaitFleet polls until a rollout is over, sets the exit code, and returns the last status. It sits out an API server's absence.
func (a *app) awaitFleet(ctx context.Context, timeout time.Duration, look func() (*report.FleetStatus, error)) (*report.FleetStatus, error) {
	var logged string
	for deadline := a.now().Add(timeout); ; {
		began := a.now()
		status, err := look()
		if err != nil && !kube.Unreachable(err) {
			return nil, err
		}
		progress := fmt.Sprint(err)
		if err == nil {
			var over bool
			if a.exit, over = rolloutExit(status); over {
				return status, nil
			}
			progress = status.Counts.String()
		}
		left := deadline.Sub(a.now())
		if left <= 0 {
			a.options.Log.Warn().Msgf("gave up after %s: %s", timeout, progress)
			a.exit = exitRefused
			return status, err
		}
		if progress != logged {
			a.options.Log.Info().Msg(progress)
			logged = progress
		}
		// The larger the fleet, the rarer the looks.
		if err := kube.Pause(ctx, min(left, time.Second+10*a.now().Sub(began))); err != nil {
			return nil, err
		}
	}
}

func rolloutExit(status *report.FleetStatus) (code int, over bool) {
	switch counts := status.Counts; {
	case counts.Current > 0 && counts.Current == len(status.Nodes):
		return exitOK, true
	case slices.ContainsFunc(status.Fleets, func(f report.Fleet) bool { return f.Failure != nil }):
		return exitUndone, true
	case counts.Failed > 0 && counts.Waiting+counts.Changing == 0:
		return exitFailed, true
	}
	return exitOK, false
}

func (a *app) fleetRetryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retry",
		Short: "Let a failed spec be tried again",
		Long: `Forget that the spec failed, and take away the turns of nodes that stopped
answering while they changed. The spec then goes to one node first again. Name the
fleet with -f if the cluster has several.`,
		Example: "  nodectl fleet retry -f k8s://nodectl/workers",
		Args:    cobra.NoArgs,
		RunE: a.with(func(cmd *cobra.Command, e *engine.Engine, _ []string) error {
			retry, err := e.FleetRetry(cmd.Context())
			if err != nil {
				return err
			}
			return show(a, retry, func(p *report.Printer) { p.FleetRetry(retry) })
		}),
	}
}
