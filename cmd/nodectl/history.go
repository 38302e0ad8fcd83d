package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"nodectl/internal/engine"
	"nodectl/internal/report"
)

func (a *app) historyCommand() *cobra.Command {
	var options engine.HistoryOptions
	var notes bool
	cmd := &cobra.Command{
		Use:   "history [RUN]",
		Short: "List the runs, or show one in full",
		Long: `List the runs, newest first, or show one in full: when, who, why, which spec, and
what became of each task. A run with nothing to do has no number and is not listed.`,
		Example: "  nodectl history --since 7d --failed\n  nodectl history 12 -p\n  nodectl history --task file:/etc/ssh/sshd_config -p",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.with(func(cmd *cobra.Command, e *engine.Engine, args []string) error {
			if strings.HasPrefix(options.Task, "/") {
				options.Task = "file:" + options.Task
			}
			switch {
			case options.Limit < 0:
				return errors.New("-n cannot be negative")
			case notes:
				list, err := e.Notes()
				if err != nil {
					return err
				}
				return show(a, list, func(p *report.Printer) { p.Notes(list) })
			case len(args) == 1:
				return a.showRun(cmd, e, args[0], options)
			}
			runs, err := e.History(cmd.Context(), options)
			if err != nil {
				return err
			}
			if options.InFull() {
				return show(a, runs, func(p *report.Printer) { p.Story(runs) })
			}
			return show(a, runs, func(p *report.Printer) { p.Runs(runs) })
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Task, "task", "", "only what was done to the task `ID`")
	flags.Var(moment{at: &options.Since, now: a.now}, "since", "only runs from a date or time on, or within a duration such as 7d")
	flags.Var(moment{at: &options.Until, now: a.now, wholeDay: true}, "until", "only runs up to a date or time, or a duration ago")
	flags.BoolVar(&options.Failed, "failed", false, "only runs that did not succeed")
	flags.IntVarP(&options.Limit, "limit", "n", 0, "at most `N` runs")
	flags.BoolVarP(&options.Diffs, "patch", "p", false, "add content diffs")
	flags.BoolVar(&notes, "notes", false, "list pauses, confirmations, forgets, and specs that needed no change")
	for _, filter := range []string{"task", "since", "until", "failed", "limit", "patch"} {
		cmd.MarkFlagsMutuallyExclusive("notes", filter)
	}
	return cmd
}

func (a *app) showRun(cmd *cobra.Command, e *engine.Engine, arg string, options engine.HistoryOptions) error {
	number, err := runNumber(arg)
	if err != nil {
		return err
	}
	r, err := e.Run(cmd.Context(), number, options)
	if err != nil {
		return err
	}
	return show(a, r, func(p *report.Printer) { p.Run(r) })
}
