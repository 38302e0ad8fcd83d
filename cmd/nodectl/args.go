package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// noArgs refuses an argument, and names the flag that it was probably meant for.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var hint string
	switch {
	case readsSpec(cmd):
		hint = "; name a spec with -f"
	case cmd.Flags().Lookup("to") != nil:
		hint = "; name a run with --to"
	case cmd.Flags().Lookup("for") != nil:
		hint = "; give a time with --for, and a reason with -m"
	}
	return fmt.Errorf("%s takes no arguments%s", cmd.Name(), hint)
}

// takes says what a command wants, where check refuses its arguments.
func takes(what string, check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return fmt.Errorf("%s takes %s", cmd.Name(), what)
		}
		return nil
	}
}
