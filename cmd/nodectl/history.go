package main

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/node/systemd"
	"nodectl/internal/output/report"
)

func (a *app) historyCommand() *cobra.Command {
	var options query.HistoryOptions
	var notes bool
	cmd := &cobra.Command{
		Use:   "history [RUN]",
		Short: "List the runs, or show one in full",
		Long: `List the runs, newest first, or show one in full: when, who, why, which spec, and
what became of each task. A run with nothing to do has no number and is not listed.`,
		Example: "  nodectl history --since 7d --failed\n  nodectl history 12 -p\n  nodectl history --task file:/etc/ssh/sshd_config -p",
		Args:    takes("one run number at most; to compare two, use `nodectl diff`", cobra.MaximumNArgs(1)),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, args []string) error {
			if cmd.Flags().Changed("task") {
				if err := a.chooseTask(cmd.Context(), e, &options); err != nil {
					return err
				}
			}
			switch {
			case cmd.Flags().Changed("user") && options.User == "":
				return errors.New("--user is empty: give a name, or timer")
			case options.Limit < 0:
				return errors.New("-n cannot be negative")
			case notes && len(args) > 0:
				return errors.New("notes have no run number: give --notes or a run, not both")
			case notes:
				list, err := query.Notes(e.Reader)
				if err != nil {
					return err
				}
				return show(a, list, func(p *report.Printer) { p.Notes(list) })
			case len(args) == 1:
				return a.showRun(cmd, e, args[0], options)
			}
			runs, err := query.History(cmd.Context(), e, options)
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
	flags.StringVar(&options.Task, "task", "", "only what was done to the task `ID`, or at and under a path")
	flags.StringVar(&options.User, "user", "", "only the runs of the user `NAME`, or of timer")
	flags.Var(moment{at: &options.Since, now: a.now}, "since", "only runs from a date or time on, or within a duration such as 7d")
	flags.Var(moment{at: &options.Until, now: a.now, wholeDay: true}, "until", "only runs up to a date or time, or a duration ago")
	flags.BoolVar(&options.Failed, "failed", false, "only runs that did not succeed")
	flags.IntVarP(&options.Limit, "limit", "n", 0, "at most `N` runs")
	flags.BoolVarP(&options.Diffs, "patch", "p", false, "add content diffs")
	flags.BoolVar(&notes, "notes", false, "list pauses, confirmations, forgets, and specs that needed no change")
	for _, filter := range []string{"task", "user", "since", "until", "failed", "limit", "patch"} {
		cmd.MarkFlagsMutuallyExclusive("notes", filter)
	}
	return cmd
}

// chooseTask takes a bare path, or the ID of a folder that holds other tasks, for all that is there.
func (a *app) chooseTask(ctx context.Context, e *env.Env, options *query.HistoryOptions) (err error) {
	isPath, id := path.IsAbs(options.Task), taskID(options.Task)
	holdsTasks := false
	if strings.HasPrefix(id, "file:") {
		if holdsTasks, err = query.HasTasksUnder(e, strings.TrimSuffix(id, "/")); err != nil {
			return err
		}
	}
	if options.Task = id; isPath || holdsTasks {
		options.Task, options.Folder = "", strings.TrimPrefix(id, "file:")
	}
	if holdsTasks {
		return nil
	}
	if isPath {
		// A task of another kind may have written there.
		if runs, err := query.History(ctx, e, query.HistoryOptions{Folder: options.Folder, Limit: 1}); err != nil || len(runs) > 0 {
			return err
		}
	}
	return a.checkTask(e, id)
}

// taskID spells an ID as the spec would, and takes a bare path or unit for its task.
func taskID(text string) string {
	switch name := strings.TrimPrefix(text, "file:"); {
	case path.IsAbs(name):
		return "file:" + path.Clean(name)
	case strings.HasPrefix(text, "service:"):
		if !systemd.ValidName(strings.TrimPrefix(text, "service:")) {
			return text + ".service"
		}
	case !strings.Contains(text, ":") && systemd.ValidName(text):
		return "service:" + text
	}
	return text
}

// checkTask warns of an unknown ID. Otherwise a misspelt one would look like a task that never changed.
func (a *app) checkTask(e *env.Env, id string) error {
	if id == "" {
		return errors.New("--task is empty: give an ID, such as file:/etc/hosts")
	}
	known, err := query.Knows(e, id)
	if err == nil && !known {
		a.warn([]string{"nodectl has no record of " + id + "; an ID reads like file:/etc/hosts, service:ssh.service or, for a certificate's files, cert:NAME"})
	}
	return err
}

func (a *app) showRun(cmd *cobra.Command, e *env.Env, arg string, options query.HistoryOptions) error {
	number, err := runNumber(arg)
	if err != nil {
		return err
	}
	r, err := query.Run(cmd.Context(), e, number, options)
	if err != nil {
		return err
	}
	return show(a, r, func(p *report.Printer) { p.Run(r) })
}
