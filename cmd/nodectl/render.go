package main

import (
	"errors"

	"github.com/spf13/cobra"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
)

func (a *app) renderCommand() *cobra.Command {
	var showSecrets, manifests, explain bool
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Print a spec with its models, formats and variables expanded",
		Long: `Print the spec with cluster, kubeProxy, other formats and variables expanded.
Secrets carry a !masked tag, which the reader refuses. With --show-secrets the
output gives the same plan as the input.`,
		Example: "  nodectl render -f cluster.yaml -f node.yaml\n  nodectl render -f addons.yaml --manifests",
		Args:    noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) error {
			if manifests && a.json() {
				return errors.New("--manifests prints YAML: leave out -o json")
			}
			read, write := loader.New(e).Expanded, spec.Render
			if explain {
				read, write = loader.New(e).Written, spec.Explain
			}
			s, warnings, err := read(cmd.Context())
			a.warn(warnings)
			if err != nil {
				return err
			}
			if !manifests {
				return write(a.stdout, s, spec.RenderOptions{ShowSecrets: showSecrets, JSON: a.json()})
			}
			objects, err := compile.Manifests(cmd.Context(), e.Parts.Host, e.Parts.Fetch, s, showSecrets)
			if err == nil {
				_, err = a.stdout.Write(objects)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "print secrets too")
	cmd.Flags().BoolVar(&manifests, "manifests", false, "print the Kubernetes objects alone")
	cmd.Flags().BoolVar(&explain, "explain", false, "print each variable, with where its value came from")
	cmd.MarkFlagsMutuallyExclusive("manifests", "explain")
	return cmd
}
