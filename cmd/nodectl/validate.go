package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/internal/output/report"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate",
		Short: "Report every problem in a spec",
		Long: `Report every problem in the spec at once, each with its file, line and column.
It uses no network and does not look at the node; plan does both.`,
		Example: "  nodectl validate -f /etc/nodectl",
		Args:    noArgs,
		PreRun:  func(*cobra.Command, []string) { a.options.NoNetwork = true },
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			count, warnings, err := loader.New(e).Validate(cmd.Context())
			a.warn(warnings)
			if err != nil {
				return err
			}
			result := struct {
				Valid    bool     `json:"valid"`
				Tasks    int      `json:"tasks"`
				Warnings []string `json:"warnings,omitempty"`
			}{true, count, warnings}
			return show(a, result, func(p *report.Printer) { p.Say(fmt.Sprintf("The spec is valid. Tasks: %d.", count)) })
		}),
	}
}
