package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/control/join"
	"nodectl/internal/output/report"
)

func (a *app) fleetJoinCommand() *cobra.Command {
	options := join.Options{Timeout: 15 * time.Minute}
	var tokenFile, server, caFile string
	cmd := &cobra.Command{
		Use:   "join",
		Short: "Get this node a certificate of its own",
		Long: `Ask the cluster for a certificate for this node, wait until ` + "`nodectl fleet approve`" + `
has approved it, and write a kubeconfig. The key never leaves the node, and the
timer renews the certificate. It is safe to interrupt and to repeat.

It asks with the kubelet's credentials, which it finds in the usual places or
with --kubeconfig, or else with a bootstrap token.`,
		Example: `  nodectl fleet join
  nodectl fleet join --token-file token --server https://api.example.com:6443 --ca-file ca.crt`,
		Args: noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) (err error) {
			if cmd.Flags().Changed("out") {
				if options.Out == "" {
					return errors.New("--out is empty: give a path, or leave the flag out")
				}
				if options.Out, err = filepath.Abs(options.Out); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("token-file") || server+caFile != "" {
				if options.Token, err = a.readToken(tokenFile, server, caFile); err != nil {
					return err
				}
			}
			joined, err := join.Ask(cmd.Context(), e, options)
			if err != nil {
				return err
			}
			return show(a, joined, func(p *report.Printer) { p.Join(joined) })
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Out, "out", "", "write the kubeconfig to `FILE` (default: as the last join did, else "+join.DefaultKubeconfig+")")
	flags.StringVar(&tokenFile, "token-file", "", "ask with the bootstrap token in `FILE`, or - for standard input")
	flags.StringVar(&server, "server", "", "the API server's `URL`, for --token-file")
	flags.StringVar(&caFile, "ca-file", "", "the cluster's CA certificate `FILE`, for --token-file")
	flags.Var((*duration)(&options.Lifetime), "lifetime", "how long each certificate should last (default: the longest that the signer gives)")
	flags.BoolVar(&options.Renew, "renew", false, "ask for a new certificate even if the present one is not due")
	flags.BoolVar(&options.NoWait, "no-wait", false, "send the request and exit; the next join, apply or reconcile picks it up")
	flags.Var((*duration)(&options.Timeout), "timeout", "how long to wait for the certificate")
	return cmd
}

func (a *app) readToken(tokenFile, server, caFile string) (*join.Token, error) {
	switch {
	case tokenFile == "" || server == "" || caFile == "":
		return nil, errors.New("a bootstrap token needs all of --token-file, --server and --ca-file")
	case a.options.Kubeconfig != "":
		return nil, errors.New("give either --token-file or --kubeconfig to ask with; --out names the kubeconfig to write")
	}
	ca, err := spec.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	var token []byte
	if tokenFile == "-" {
		token, err = io.ReadAll(io.LimitReader(a.stdin, spec.MaxSize))
	} else {
		token, err = spec.ReadFile(tokenFile)
	}
	if err != nil {
		// The argument may be the token itself, so it is not repeated.
		return nil, errors.New("cannot read --token-file: give the path of a file that holds the token, or - for standard input")
	}
	return &join.Token{Token: string(token), Server: server, CA: ca}, nil
}

// renewCertificate comes before a run reads its spec, which may need the new certificate. It obeys
// no pause, since a node that is paused for long would be locked out.
func (a *app) renewCertificate(cmd *cobra.Command, e *env.Env) {
	a.warnings = join.Renew(cmd.Context(), e)
}

func (a *app) fleetApproveCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "approve [NODE|REQUEST...]",
		Short: "Approve the nodes' requests for their own certificates",
		Long: `Approve each pending request that asks for exactly one node's identity and comes
from that node, and say why any other is left alone. It is safe to run unattended,
and renewals need it too.

A bootstrap token proves no node, so such a request is approved only if you name
its node. With names, only those are looked at, and one with no request exits 1.`,
		Example: "  nodectl fleet approve\n  nodectl fleet approve worker-7",
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, names []string) error {
			approvals, err := join.Approver{Client: e.FleetClient(e.Kubeconfig), Names: names, DryRun: dryRun}.Run(cmd.Context())
			if err != nil {
				return err
			}
			if !a.quiet || a.json() || len(approvals.Requests) > 0 {
				err = show(a, approvals, func(p *report.Printer) { p.Approvals(approvals) })
			}
			for _, problem := range approvals.Errors {
				a.options.Log.Error().Msg(problem)
				a.exit = exitRefused
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be approved, and approve nothing")
	return cmd
}
