package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/control/rollback"
	"nodectl/internal/control/runner"
)

func (a *app) rollbackCommand() *cobra.Command {
	var options rollback.Options
	var to string
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Return to an earlier spec",
		Long: `Return to the spec that was in force before the present one; again, to the one
before that. It needs no spec and no network. The spec that is left is held, so
that the timer does not bring it back.`,
		Example:     "  nodectl rollback --dry-run\n  nodectl rollback --to 12\n  nodectl rollback --to 0   # as the node was before nodectl",
		Args:        noArgs,
		Annotations: runAnnotations(),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if cmd.Flags().Changed("to") {
				number, err := runNumber(to)
				if err != nil {
					return err
				}
				options.To = &number
			}
			if dryRun {
				return a.finish(query.PlanRollback(cmd.Context(), e, options))
			}
			return a.finish(runner.New(e).Rollback(cmd.Context(), options))
		}),
	}
	cmd.Flags().StringVar(&to, "to", "", "go to the node as run `N` left it; 0 is before nodectl")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would be done")
	cmd.Flags().BoolVar(&options.Cluster, "cluster", false, "roll addons back too")
	cmd.Flags().BoolVar(&options.AllowRelease, "allow-release", false, "with --cluster, uninstall the addons that the earlier spec does not have")
	a.addRebootFlag(cmd)
	a.addDrainFlag(cmd)
	a.addMessageFlag(cmd)
	return cmd
}
