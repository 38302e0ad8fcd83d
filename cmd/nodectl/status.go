package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/output/report"
)

func (a *app) statusCommand() *cobra.Command {
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the node at a glance",
		Long: `Show the run in force, the last check, drift, owed restarts, any hold, pause or
trial, when certificates expire, and the timer. It changes nothing.`,
		Args: noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			status, err := query.Status(cmd.Context(), e)
			if err != nil {
				return err
			}
			switch {
			case exitCode && len(status.Drift) > 0:
				a.exit = exitWork
			case exitCode && status.DriftUnknown:
				a.exit = exitRefused
			}
			return show(a, status, func(p *report.Printer) { p.Status(status, a.now()) })
		}),
	}
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit 3 if there is drift, and 1 if that cannot be told")
	return cmd
}
