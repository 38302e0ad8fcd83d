package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
)

func (a *app) confirmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "confirm",
		Short: "Keep a change made with apply --try",
		Args:  noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			run, err := runner.New(e).Confirm(cmd.Context())
			if err != nil {
				return err
			}
			return a.say(cmd, fmt.Sprintf("Run %d is confirmed.", run))
		}),
	}
	a.addMessageFlag(cmd)
	return cmd
}

// awaitTrialCommand is what the trial's unit runs.
func (a *app) awaitTrialCommand() *cobra.Command {
	return &cobra.Command{
		Use:         "await-trial DEADLINE",
		Hidden:      true,
		Args:        cobra.ExactArgs(1),
		Annotations: runAnnotations(),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, args []string) error {
			deadline, err := time.Parse(time.RFC3339Nano, args[0])
			if err != nil {
				return err
			}
			return a.finish(runner.New(e).AwaitTrial(cmd.Context(), deadline, notifyReady))
		}),
	}
}
