package main

import (
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
)

func (a *app) rotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate cert:NAME...",
		Short: "Issue a certificate anew, with a new key",
		Long: `Issue certificates anew, with new keys. This is the only way that a CA's key
changes; the certificates it signs are then issued again too. It applies today's
spec as it does so. If that spec is held, paused, unreadable or cannot be planned,
it uses the spec in force instead, unless -f names other sources.`,
		Example:     "  nodectl rotate cert:app -m 'the key was exposed'",
		Args:        takes("certificates, as cert:NAME", cobra.MinimumNArgs(1)),
		Annotations: runAnnotations(),
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, ids []string) error {
			return a.finish(runner.New(e).Rotate(cmd.Context(), ids))
		}),
	}
	a.addMessageFlag(cmd)
	return cmd
}
