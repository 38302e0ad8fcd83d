package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
)

func (a *app) reconcileCommand() *cobra.Command {
	var allowRelease bool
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
			return a.finish(runner.New(e).Reconcile(cmd.Context(), allowRelease))
		}),
	}
	a.addMessageFlag(cmd)
	a.addRunFlags(cmd, &allowRelease)
	return cmd
}
