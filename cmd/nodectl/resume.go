package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/engine"
)

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "Finish an interrupted run",
		Long: `Finish an interrupted run from the journal alone, with no spec and no network.
If it cannot be finished, it is undone.`,
		Args:        noArgs,
		Annotations: runAnnotations(),
		RunE:        a.with(func(cmd *cobra.Command, e *engine.Engine, _ []string) error { return a.finish(e.Resume(cmd.Context())) }),
	}
}
