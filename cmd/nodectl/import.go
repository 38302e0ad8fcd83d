package main

import (
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/control/importer"
)

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import PATH|UNIT|package:NAME|user:NAME|group:NAME...",
		Short: "Print a spec for files, units, packages and accounts as they are on this node",
		Long: `Print a spec for files, folders with all in them, units, packages and accounts,
such that applying it changes and restarts nothing. An argument with a slash is a path.

Secret, binary and large files are not printed: their source is the file itself.
Passwords are left out, and so is the version of a package that is not held.
Every entry has onRemove: keep, so taking it out of the spec leaves the node alone.`,
		Example: "  nodectl import /etc/ssh ssh.service package:openssh-server user:deploy > /etc/nodectl/ssh.yaml",
		Args:    takes("paths and units, such as /etc/ssh ssh.service", cobra.MinimumNArgs(1)),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, args []string) error {
			var output fs.FileInfo
			if file, ok := a.stdout.(*os.File); ok {
				output, _ = file.Stat()
			}
			s, err := importer.Import(cmd.Context(), e.Parts, args, output)
			a.warn(e.Diagnostics.TakeWarnings())
			if err != nil {
				return err
			}
			// The importer has left the secrets out, and a masked value could not be applied.
			return spec.Render(a.stdout, s, spec.RenderOptions{ShowSecrets: true, JSON: a.json()})
		}),
	}
}
