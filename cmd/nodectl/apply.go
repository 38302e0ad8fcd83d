package main

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
)

func (a *app) applyCommand() *cobra.Command {
	var options runner.ApplyOptions
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make the node match the spec, all or nothing",
		Long: `Make the node match the spec. If a step or a health check fails, the whole
change is undone. Ctrl-C undoes it too; after SIGTERM or a crash, the next run
finishes it. From now on the timer reads the same sources.

` + exitCodes,
		Example:     "  nodectl apply -f node.yaml -m 'open port 8443'\n  nodectl apply -f sshd.yaml --try 2m   # then, if you can still log in: nodectl confirm",
		Args:        noArgs,
		Annotations: runAnnotations(),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			switch trying := cmd.Flags().Changed("try"); {
			case trying && options.Try == 0:
				return errors.New("--try needs a time in which to confirm, such as 2m")
			case trying && a.options.Root != "":
				return errors.New("--try needs a running system to revert on: leave out --root, or use `nodectl rollback`")
			}
			if cmd.Flags().Changed("expect") && options.Expect == "" {
				// An unset shell variable must not apply what nobody has reviewed.
				return errors.New("--expect is empty: give the ID that `nodectl plan` prints")
			}
			if a.canAsk() {
				options.Ask = a.ask
			}
			a.renewCertificate(cmd, e)
			return a.finish(runner.New(e).Apply(cmd.Context(), options))
		}),
	}
	cmd.Flags().Var((*duration)(&options.Try), "try", "revert after this long, or at the next boot, unless confirmed")
	cmd.Flags().StringVar(&options.Expect, "expect", "", "change nothing unless the plan is still the one with this `PLANID`")
	cmd.Flags().BoolVar(&options.NoRollback, "no-rollback", false, "leave a failure in place, and pause the timer")
	cmd.Flags().BoolVar(&options.OutOfTurn, "out-of-turn", false, "with a k8s:// spec: take no Lease, and go on even if the spec failed elsewhere")
	a.addMessageFlag(cmd)
	a.addRebootFlag(cmd)
	a.addDrainFlag(cmd)
	a.addRunFlags(cmd, &options.AllowRelease)
	return cmd
}

// addRunFlags adds what plan, apply and reconcile share.
func (a *app) addRunFlags(cmd *cobra.Command, allowRelease *bool) {
	cmd.Flags().BoolVar(allowRelease, "allow-release", false, "go on without asking, even if more than half of the tasks would be released")
	cmd.Flags().BoolVar(&a.options.Rehash, "rehash", false, "read every file again instead of trusting its fingerprint")
}

// addRebootFlag leaves the option nil unless the flag is given, so that --reboot=false can overrule the spec.
func (a *app) addRebootFlag(cmd *cobra.Command) {
	cmd.Flags().BoolFunc("reboot", "let the run reboot the node if a change needs that (default: as settings.reboot says)", func(value string) error {
		allowed, err := strconv.ParseBool(value)
		a.options.Reboot = &allowed
		return err
	})
}

func (a *app) addDrainFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.options.NoDrain, "no-drain", false, "with a k8s:// spec: leave the pods where they are, whatever rollout.drain says")
}
