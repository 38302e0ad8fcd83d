package main

import (
	"errors"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/output/report"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "diff A B",
		Short:   "Show what differs between the node after two runs",
		Long:    "Show what differs between the node after run A and after run B. Run 0 is the node before nodectl.",
		Example: "  nodectl diff 7 12",
		Args:    takes("two run numbers; for a spec against the node, use `nodectl plan`", cobra.ExactArgs(2)),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, args []string) error {
			from, fromErr := runNumber(args[0])
			to, toErr := runNumber(args[1])
			if err := errors.Join(fromErr, toErr); err != nil {
				return err
			}
			comparison, err := query.Diff(cmd.Context(), e, from, to)
			if err != nil {
				return err
			}
			return show(a, comparison, func(p *report.Printer) { p.Comparison(comparison) })
		}),
	}
}
