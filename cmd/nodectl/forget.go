package main

import (
	"strings"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
)

func (a *app) forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget ID...",
		Short: "Give up tasks without touching the node",
		Long: `Give up tasks without touching the node: no later release or rollback removes or
restores them. Take them out of the spec too, or the next run takes them on again.`,
		Example: "  nodectl forget file:/etc/hosts service:app.service",
		Args:    takes("task IDs, such as file:/etc/hosts", cobra.MinimumNArgs(1)),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, ids []string) error {
			if err := runner.New(e).Forget(cmd.Context(), ids); err != nil {
				return err
			}
			return a.say(cmd, "Forgot "+strings.Join(ids, ", ")+". What the spec still declares is taken on again by the next run.")
		}),
	}
	a.addMessageFlag(cmd)
	return cmd
}
