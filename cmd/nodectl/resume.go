package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
)

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "Finish an interrupted run",
		Long: `Finish an interrupted run from the journal alone, with no spec and no network.
If it cannot be finished, it is undone.`,
		Args:        noArgs,
		Annotations: runAnnotations(),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			return a.finish(runner.New(e).Resume(cmd.Context()))
		}),
	}
}
