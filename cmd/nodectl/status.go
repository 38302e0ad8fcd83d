package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/output/report"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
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
			return show(a, status, func(p *report.Printer) { p.Status(status, a.now()) })
		}),
	}
}
