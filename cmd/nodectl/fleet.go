package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/query"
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
	cmd.AddCommand(a.fleetPushCommand(), a.fleetHistoryCommand(), a.fleetRollbackCommand(), a.fleetPauseCommand(), a.fleetUnpauseCommand())
	cmd.AddCommand(a.fleetJoinCommand(), a.fleetApproveCommand())
	return cmd
}

func (a *app) fleetStatusCommand() *cobra.Command {
	selection, wait, timeout := fleet.Query{SilentAfter: 4 * fleet.Heartbeat}, false, time.Hour
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which nodes are current, waiting, held, failed or silent",
		Long: `Show every Node's spec, result and last report. With -f, the nodes of other
fleets are left out.

With --wait it exits 0 once all are current, 4 as soon as a node has had to undo
the spec, 5 if nodes have failed and none is still to come, and 1 at the timeout.`,
		Example: "  nodectl fleet status\n  nodectl fleet status -f k8s://nodectl/workers -l pool=a --wait --timeout 30m",
		Args:    cobra.NoArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			client, name, err := query.NamedFleet(cmd.Context(), e)
			if err != nil {
				return err
			}
			selection.Only = name
			look := func() (*fleet.Overview, error) { return fleet.Status(cmd.Context(), client, selection) }
			var overview *fleet.Overview
			if wait {
				overview, err = a.awaitFleet(cmd.Context(), timeout, look)
			} else {
				overview, err = look()
			}
			if err != nil {
				return err
			}
			status := query.FleetReport(overview)
			return show(a, status, func(p *report.Printer) { p.FleetStatus(status, a.now()) })
		}),
	}
	cmd.Flags().StringVarP(&selection.Selector, "selector", "l", "", "only Nodes with these `labels`")
	cmd.Flags().Var((*duration)(&selection.SilentAfter), "silent-after", "how old a node's last report may be")
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until every node is current")
	cmd.Flags().Var((*duration)(&timeout), "timeout", "how long --wait waits")
	return cmd
}

// awaitFleet polls until a rollout is over, sets the exit code, and returns the last status. It keeps trying while the API server is unreachable.
func (a *app) awaitFleet(ctx context.Context, timeout time.Duration, look func() (*fleet.Overview, error)) (*fleet.Overview, error) {
	var logged string
	for deadline := a.now().Add(timeout); ; {
		began := a.now()
		overview, err := look()
		if err != nil && !kube.Unreachable(err) {
			return nil, err
		}
		progress := fmt.Sprint(err)
		if err == nil {
			var over bool
			if a.exit, over = rolloutExit(overview); over {
				return overview, nil
			}
			progress = query.FleetReport(overview).Counts.String()
		}
		left := deadline.Sub(a.now())
		if left <= 0 {
			a.options.Log.Warn().Msgf("gave up after %s: %s", timeout, progress)
			a.exit = exitRefused
			return overview, err
		}
		if progress != logged {
			a.options.Log.Info().Msg(progress)
			logged = progress
		}
		// A larger fleet takes longer to list, and so is polled less often.
		if err := kube.Pause(ctx, min(left, time.Second+10*a.now().Sub(began))); err != nil {
			return nil, err
		}
	}
}

func rolloutExit(o *fleet.Overview) (code int, over bool) {
	switch {
	case len(o.Nodes) > 0 && o.Count(fleet.NodeCurrent) == len(o.Nodes):
		return exitOK, true
	case slices.ContainsFunc(o.Rollouts, func(r *fleet.RolloutStatus) bool { return r.Failure != nil }):
		return exitUndone, true
	case o.Count(fleet.NodeFailed) > 0 && o.Count(fleet.NodeWaiting)+o.Count(fleet.NodeChanging) == 0:
		return exitFailed, true
	}
	return exitOK, false
}

func (a *app) fleetRetryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retry",
		Short: "Let a failed spec be tried again",
		Long: `Forget that the spec failed, stop waiting for the nodes that halt the rollout, and
take away the turns of those that stopped answering. The spec then goes to one
node first again. Name the fleet with -f if the cluster has several.`,
		Example: "  nodectl fleet retry -f k8s://nodectl/workers",
		Args:    cobra.NoArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			client, name, err := query.OneFleet(cmd.Context(), e)
			if err != nil {
				return err
			}
			retried, err := fleet.Retry(cmd.Context(), client, name)
			if err != nil {
				return err
			}
			retry := report.FleetRetry{
				Fleet: name.String(), Cleared: (*report.FleetFailure)(retried.Cleared),
				Freed: retried.Freed, Excused: retried.Excused, Paused: retried.Pause != nil,
			}
			return show(a, retry, func(p *report.Printer) { p.FleetRetry(retry) })
		}),
	}
}

func (a *app) fleetPauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pause",
		Short:   "Keep all nodes from starting a new revision",
		Long:    "Keep all nodes from starting a new revision. Those that are changing finish, and\nrepairs go on. Anyone who can read the fleet's Leases sees the message.",
		Example: "  nodectl fleet pause -m 'sale until Monday'",
		Args:    cobra.NoArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			client, name, err := query.OneFleet(cmd.Context(), e)
			if err != nil {
				return err
			}
			result, err := fleet.SetPause(cmd.Context(), client, name, &fleet.Pause{User: e.Actor.User, Message: e.Actor.Message, Since: e.Now().UTC()})
			if err != nil {
				return err
			}
			if len(result.Deaf) > 0 {
				a.warn([]string{"these nodes have an older nodectl, which knows no pause; run `nodectl pause` on each: " + strings.Join(result.Deaf, ", ")})
			}
			return a.say(cmd, fmt.Sprintf("%s is paused until `nodectl fleet unpause`.", name))
		}),
	}
	a.addMessageFlag(cmd)
	return cmd
}

func (a *app) fleetUnpauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unpause",
		Short: "Let a paused fleet go on",
		Args:  cobra.NoArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			client, name, err := query.OneFleet(cmd.Context(), e)
			if err != nil {
				return err
			}
			result, err := fleet.SetPause(cmd.Context(), client, name, nil)
			switch {
			case err != nil:
				return err
			case !result.WasPaused:
				return a.say(cmd, fmt.Sprintf("%s was not paused.", name))
			}
			return a.say(cmd, fmt.Sprintf("%s goes on.", name))
		}),
	}
}
