package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/config/compile"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of the spec",
		Long:    "Print the JSON Schema of the spec, with which an editor completes and checks it.",
		Example: "  nodectl schema > nodectl.schema.json",
		Args:    noArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := a.stdout.Write(compile.Format().Schema())
			return err
		},
	}
}
