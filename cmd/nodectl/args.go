package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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

// suggestForFlag adds nodectl's way to the error for a flag that other tools have.
func suggestForFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	switch unknown.GetSpecifiedName() {
	case "check", "C", "dry-run", "dryrun", "noop", "diff", "plan", "n":
		if cmd.Flags().Lookup("dry-run") != nil {
			return fmt.Errorf("%w; use --dry-run to see what would change", err)
		}
		if cmd.Annotations[changesNode] != "" || cmd.Name() == "plan" {
			return fmt.Errorf("%w; `nodectl plan` shows what would change, with diffs, and changes nothing", err)
		}
	case "syntax-check":
		return fmt.Errorf("%w; use `nodectl validate`", err)
	case "extra-vars", "e", "var":
		return fmt.Errorf("%w; set a variable with --set NAME=VALUE", err)
	case "json":
		return fmt.Errorf("%w; use -o json", err)
	}
	return err
}
