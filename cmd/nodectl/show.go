package main

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
)

func (a *app) showCommand() *cobra.Command {
	var options query.ShowOptions
	cmd := &cobra.Command{
		Use:   "show RUN PATH",
		Short: "Print the bytes that a run left at a path, or those it replaced",
		Long: "Print the bytes that a run left at a path. With --before, print those that it overwrote or deleted there,\n" +
			"such as an edit by hand. The output is the file itself, whatever --output says.",
		Example: "  nodectl show 7 /etc/app.conf\n  nodectl show 7 /etc/app.conf --before > app.conf.edited",
		Args:    takes("a run's number and an absolute path", cobra.ExactArgs(2)),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, args []string) (err error) {
			if options.Run, err = runNumber(args[0]); err != nil {
				return err
			}
			options.Path = path.Clean(strings.TrimPrefix(args[1], "file:"))
			switch {
			case !path.IsAbs(options.Path):
				return fmt.Errorf("%q is not an absolute path: give the path as the node has it", args[1])
			case cmd.Flags().Changed("nth") && (!options.Before || options.Nth < 1):
				return errors.New("--nth needs --before, and counts from 1")
			}
			replaced, err := query.Show(cmd.Context(), e, options, a.stdout)
			if options.Before && replaced > 1 && !cmd.Flags().Changed("nth") {
				a.warn([]string{fmt.Sprintf("this is the first of %d contents that the run replaced there; --nth picks another", replaced)})
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Before, "before", false, "print what the run replaced")
	flags.IntVar(&options.Nth, "nth", 1, "with --before, print the `N`th content that the run replaced there")
	flags.BoolVar(&options.ShowSecrets, "show-secrets", false, "print a secret too")
	return cmd
}
