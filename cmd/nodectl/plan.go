package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/query"
)

func (a *app) planCommand() *cobra.Command {
	var exitCode, summary, allowRelease bool
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would do, and why",
		Long: `Show what apply would do, and why, with content diffs. It leaves the node and
the state folder untouched, and does not wait for a run that is going on.`,
		Example: "  nodectl plan -f node.yaml\n  nodectl plan --exit-code   # exits 3 if there is work",
		Args:    noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			o := query.Plan(cmd.Context(), e, allowRelease)
			if summary {
				o.Report().Summarise()
			} else if !a.verbose && !a.json() {
				o.Report().Abridge()
			}
			err := a.finish(o)
			if exitCode && o.Result == outcome.Planned {
				a.exit = exitWork
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit 3 if there is work")
	cmd.Flags().BoolVar(&summary, "summary", false, "print one line for each change")
	a.addRebootFlag(cmd)
	a.addRunFlags(cmd, &allowRelease)
	return cmd
}
