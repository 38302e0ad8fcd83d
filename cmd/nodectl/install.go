package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/ownunits"
)

func (a *app) installCommand() *cobra.Command {
	interval := duration(5 * time.Minute)
	var repairOnly bool
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Set up the timer that runs reconcile",
		Long: `Put a service and a timer in place that run reconcile at boot and at intervals,
with a random spread of a tenth, and a service that finishes an interrupted run at
boot. The timer reads the sources that were last applied, or else /etc/nodectl.`,
		Example: "  nodectl apply -f /etc/nodectl && nodectl install --interval 10m",
		Args:    noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			switch o := &a.options; {
			case len(o.Sources)+len(o.Set)+len(a.vars)+len(a.trust) > 0 || o.Kubeconfig+o.NodeName+o.Identity != "":
				return errors.New("the timer follows the last apply: give -f, --set, --secret, --vars, --identity, --trust, --kubeconfig and --node-name to `nodectl apply`, not to install")
			case interval == 0 || interval%duration(time.Second) != 0:
				return errors.New("--interval is a whole number of seconds, at least 1s")
			}
			if err := ownunits.New(e.Parts.Host, e.Parts.Systemd).Install(cmd.Context(), time.Duration(interval), repairOnly); err != nil {
				return err
			}
			if repairOnly {
				return a.say(cmd, "nodectl.timer repairs the spec in force at boot and every "+interval.String()+". It starts no new one.")
			}
			return a.say(cmd, "nodectl.timer runs reconcile at boot and every "+interval.String()+".")
		}),
	}
	cmd.Flags().Var(&interval, "interval", "the time between runs")
	cmd.Flags().BoolVar(&repairOnly, "repair-only", false, "keep the spec in force, and start no new one")
	return cmd
}

func (a *app) uninstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "uninstall",
		Short: "Take the timer away",
		Long: `Stop the timer and remove the units that install wrote. The node and the journal
stay as they are; ` + "`nodectl rollback --to 0`" + ` takes nodectl's changes back.`,
		Args: noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if err := ownunits.New(e.Parts.Host, e.Parts.Systemd).Uninstall(cmd.Context()); err != nil {
				return err
			}
			return a.say(cmd, "The timer is gone.")
		}),
	}
}
