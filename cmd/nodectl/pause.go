package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
	"nodectl/internal/output/report"
)

func (a *app) pauseCommand() *cobra.Command {
	var length time.Duration
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop reconcile for a while",
		Long: `Stop reconcile, and so the timer, from changing anything: drift stays, and
certificates are not renewed. apply still works, and a trial is still reverted.`,
		Example: "  nodectl pause --for 2h -m 'debugging the proxy'",
		Args:    noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if length == 0 && cmd.Flags().Changed("for") {
				return errors.New("--for needs a time, such as 2h; leave it out to pause until `nodectl unpause`")
			}
			pause, err := runner.New(e).Pause(cmd.Context(), length)
			if err != nil {
				return err
			}
			return a.say(cmd, "Paused "+report.PauseText(pause))
		}),
	}
	cmd.Flags().Var((*duration)(&length), "for", "end the pause after this long (default: at unpause)")
	a.addMessageFlag(cmd)
	return cmd
}

func (a *app) unpauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unpause",
		Short: "Let reconcile run again",
		Args:  noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			switch was, err := runner.New(e).Unpause(cmd.Context()); {
			case err != nil:
				return err
			case was:
				return a.say(cmd, "The pause has ended.")
			}
			return a.say(cmd, "There was no pause.")
		}),
	}
	a.addMessageFlag(cmd)
	return cmd
}
