package main

import (
	"errors"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/query"
	"nodectl/internal/control/revisions"
	"nodectl/internal/output/report"
)

func (a *app) fleetPushCommand() *cobra.Command {
	var to string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "push",
		Short: "Check a spec, and make it the fleet's next revision",
		Long: `Check the spec as validate does, show how it differs from the fleet's, and store it
with who pushed it and why. Templates and sources that it names by relative paths
go with it. --vars and --set describe a host to check it for, and are not pushed.`,
		Example: "  nodectl fleet push -f site --to k8s://nodectl/spec -m 'containerd 2.1'",
		Args:    noArgs,
		// This is about the spec's own downloads and look-ups, which are for the nodes to make.
		PreRun: func(*cobra.Command, []string) { a.options.NoNetwork = true },
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if len(e.Sources) == 0 || to == "" {
				return errors.New("name the spec with -f, and the fleet with --to k8s://NAMESPACE/SECRET")
			}
			name, err := fleet.ParseName(to)
			if err != nil {
				return err
			}
			publisher := revisions.Publisher{Env: e, Client: query.FleetClient(cmd.Context(), e), Fleet: name, DryRun: dryRun}
			return a.showPush(publisher.Push(cmd.Context()))
		}),
	}
	cmd.Flags().StringVar(&to, "to", "", "the `FLEET`, as k8s://NAMESPACE/SECRET")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only check it and show the difference")
	a.addMessageFlag(cmd)
	return cmd
}

func (a *app) showPush(push *report.FleetPush, err error) error {
	if err != nil {
		return err
	}
	a.warn(push.Warnings)
	return show(a, push, func(p *report.Printer) { p.FleetPush(push) })
}

func (a *app) fleetRollbackCommand() *cobra.Command {
	var to string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Return the fleet to an earlier revision",
		Long: `Return to the revision before the present one, passing over those that failed;
again, to the one before that. It goes to one node first and obeys maxUnavailable
and drains, but waits for no canary, soak or window.`,
		Example: "  nodectl fleet rollback -m 'DNS is slow'\n  nodectl fleet rollback -f k8s://nodectl/workers --to 12",
		Args:    noArgs,
		PreRun:  func(*cobra.Command, []string) { a.options.NoNetwork = true },
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if cmd.Flags().Changed("to") && to == "" {
				return errors.New("--to is empty: give a number or a revision, or leave the flag out")
			}
			client, name, err := query.OneFleet(cmd.Context(), e)
			if err != nil {
				return err
			}
			return a.showPush(revisions.Publisher{Env: e, Client: client, Fleet: name, DryRun: dryRun}.Rollback(cmd.Context(), to))
		}),
	}
	cmd.Flags().StringVar(&to, "to", "", "go to this `NUMBER`, or revision, of the fleet's history")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the difference")
	a.addMessageFlag(cmd)
	return cmd
}

func (a *app) fleetHistoryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "history",
		Short: "List the fleet's revisions, with who pushed each and why",
		Args:  noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			client, name, err := query.OneFleet(cmd.Context(), e)
			if err != nil {
				return err
			}
			all, err := revisions.History(cmd.Context(), client, name)
			if err != nil {
				return err
			}
			return show(a, all, func(p *report.Printer) { p.FleetHistory(all) })
		}),
	}
}
