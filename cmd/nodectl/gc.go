package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
	"nodectl/internal/output/report"
	"nodectl/state"
)

// collection is the result of gc.
type collection struct {
	Command string `json:"command"`
	state.Collected
}

func (a *app) gcCommand() *cobra.Command {
	var keep int
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Apply retention now",
		Long: `Drop the content that only old specs and runs need, and compact the database.
Every event stays, and so does all that was found before nodectl. Runs do this by
themselves from time to time, except that they do not compact.`,
		Example: `  nodectl gc
  nodectl gc --keep 1    # no earlier spec, or secret of one, is left; --to 0 still works`,
		Args: noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if keep < 1 && cmd.Flags().Changed("keep") {
				return errors.New("--keep is at least 1: the spec in force always stays")
			}
			result := collection{Command: cmd.Name()}
			if _, err := os.Stat(e.Reader.Dir()); errors.Is(err, fs.ErrNotExist) {
				return show(a, result, func(p *report.Printer) { p.Say("Nothing has been recorded yet.") })
			}
			var err error
			if result.Collected, err = runner.New(e).Collect(cmd.Context(), keep); err != nil {
				return err
			}
			return show(a, result, result.print)
		}),
	}
	cmd.Flags().IntVar(&keep, "keep", 0, "keep the last `N` specs (default: settings.keepSpecs, else 20)")
	return cmd
}

func (c collection) print(p *report.Printer) {
	p.Say(fmt.Sprintf("Specs kept: %d. Pieces of content dropped: %d (%s).", c.Specs, c.Dropped, byteSize(c.Freed)))
	p.Say(fmt.Sprintf("The database went from %s to %s.", byteSize(c.DatabaseBefore), byteSize(c.DatabaseAfter)))
}

func byteSize(n int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if scale := int64(1) << (30 - 10*i); n >= scale {
			return fmt.Sprintf("%.1f %s", float64(n)/float64(scale), unit)
		}
	}
	return fmt.Sprintf("%d B", n)
}
