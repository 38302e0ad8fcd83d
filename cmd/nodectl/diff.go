package main

import (
	"errors"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/control/review"
	"nodectl/internal/output/report"
)

func (a *app) diffCommand() *cobra.Command {
	var specs bool
	var oldVars []string
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Show what differs between the node after two runs, or between two specs",
		Long: `Show what differs between the node after run A and after run B. Run 0 is the node
before nodectl.

With --specs, A and B are files, folders or bundles. They are compared for one host,
which --vars and --set describe. That needs no node and no privilege.`,
		Example: "  nodectl diff 7 12\n  nodectl diff --specs main/site site --vars hosts/web1.yaml",
		Args:    takes("two run numbers, or with --specs two specs; for a spec against the node, use `nodectl plan`", cobra.ExactArgs(2)),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, args []string) error {
			if specs {
				return a.diffSpecs(cmd, e, args[0], args[1], oldVars)
			} else if oldVars != nil {
				return errors.New("--old-vars needs --specs")
			}
			from, fromErr := runNumber(args[0])
			to, toErr := runNumber(args[1])
			if err := errors.Join(fromErr, toErr); err != nil {
				return err
			}
			comparison, err := query.Diff(cmd.Context(), e, from, to)
			if err != nil {
				return err
			}
			return show(a, comparison, func(p *report.Printer) { p.Comparison(comparison) })
		}),
	}
	cmd.Flags().BoolVar(&specs, "specs", false, "compare two specs")
	cmd.Flags().StringArrayVar(&oldVars, "old-vars", nil, "with --specs: a `FILE` for the first spec, in place of all --vars; may repeat")
	return cmd
}

func (a *app) diffSpecs(cmd *cobra.Command, e *env.Env, from, to string, oldVars []string) error {
	if len(e.Sources) > 0 || from == "" || to == "" || from == "-" || to == "-" {
		return errors.New("--specs takes two paths or URLs as its arguments, and no -f")
	}
	before, after := review.Side{Source: from, VarsFiles: e.VarsFiles}, review.Side{Source: to, VarsFiles: e.VarsFiles}
	if oldVars != nil {
		var err error
		if before.VarsFiles, err = readVarsFiles(oldVars); err != nil {
			return err
		}
	}
	comparison, warnings, err := review.CompareSpecs(cmd.Context(), e, before, after)
	if a.warn(warnings); err != nil {
		return err
	}
	return show(a, comparison, func(p *report.Printer) { p.SpecComparison(comparison) })
}
