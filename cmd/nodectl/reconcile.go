package main

import (
	"errors"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
)

func (a *app) reconcileCommand() *cobra.Command {
	var allowRelease, repairOnly bool
	cmd := &cobra.Command{
		Use:   "reconcile",
		Short: "Apply as the timer does, obeying holds and pauses",
		Long: `Apply as the timer does. It does nothing while paused, and does not start a spec
that is held. While the spec is held, unreadable or invalid, it keeps the node on
the spec in force, repairing drift and renewing certificates.

` + exitCodes,
		Args:        noArgs,
		Annotations: runAnnotations(),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if o := &a.options; repairOnly && len(o.Sources)+len(o.Set)+len(o.VarsFiles)+len(o.Trust) > 0 {
				return errors.New("--repair-only reads no spec: leave out -f, --set, --secret, --vars and --trust")
			}
			a.renewCertificate(cmd, e)
			if repairOnly {
				return a.finish(runner.New(e).Repair(cmd.Context()))
			}
			return a.finish(runner.New(e).Reconcile(cmd.Context(), allowRelease))
		}),
	}
	cmd.Flags().BoolVar(&repairOnly, "repair-only", false, "keep the spec in force, and do not read its sources")
	a.addMessageFlag(cmd)
	a.addRunFlags(cmd, &allowRelease)
	return cmd
}
