package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/ownunits"
	"nodectl/internal/node/agefile"
)

// app is the flags that commands share, and where they print.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	now            func() time.Time

	options        env.Options
	set, secrets   []string
	vars, trust    []string
	output         string
	quiet, verbose bool

	env *env.Env
	// warnings come from before the run, and are shown with its own.
	warnings []string
	// stopSignals, if set, gives the signals back.
	stopSignals func()
	exit        int
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	flags, o := root.PersistentFlags(), &a.options
	flags.StringArrayVarP(&o.Sources, "file", "f", nil,
		"the spec: a `path` to a file or folder, -, or an https://, s3:// or k8s:// URL; may repeat (default: what was last applied, else /etc/nodectl)")
	flags.StringArrayVar(&a.set, "set", nil, "set a variable, as `NAME=VALUE`; may repeat; for a password use --secret")
	flags.StringArrayVar(&a.secrets, "secret", nil, "set a variable that is never shown, as `NAME=FILE` with its value in FILE; may repeat")
	flags.StringArrayVar(&a.vars, "vars", nil, "read variables from a YAML or JSON `FILE`; one that ends in .age is decrypted, and is secret; may repeat")
	flags.StringVar(&o.Identity, "identity", "", "the age or SSH key `FILE` to decrypt with (default: "+agefile.HostKey+")")
	flags.StringArrayVar(&a.trust, "trust", nil, "accept only a bundle that the minisign `PUBKEY` has signed, given as a file or as text; may repeat")
	flags.StringVar(&o.Root, "root", "", "manage `DIR` as if it were /, with no running system and as any user")
	flags.StringVar(&o.StateDir, "state-dir", "", "keep the journal in `DIR` (default: "+ownunits.DefaultStateDir+" under the root)")
	o.LockTimeout = time.Minute
	flags.Var((*duration)(&o.LockTimeout), "lock-timeout", "how long to wait for another run")
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&o.NodeName, "node-name", "", "this node's `NAME` in the cluster (default: the host name)")
	flags.StringVarP(&a.output, "output", "o", "text", "print results as `text` or json")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "log no progress")
	flags.BoolVar(&a.verbose, "verbose", false, "log every step; in a plan, show new content in full")
}

func (a *app) checkFlags() (err error) {
	if a.output != "text" && a.output != "json" {
		return fmt.Errorf("--output is text or json, not %q", a.output)
	}
	a.options.Set = map[string]string{}
	for i, pair := range a.set {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			// The argument may be a secret, so it is not repeated.
			return fmt.Errorf("--set number %d is not NAME=VALUE", i+1)
		}
		a.options.Set[name] = value
	}
	return a.readSecrets()
}

// open returns the environment for a command.
func (a *app) open(cmd *cobra.Command) (*env.Env, error) {
	o := &a.options
	if err := a.resolvePaths(cmd); err != nil {
		return nil, err
	}
	switch {
	case readsSpec(cmd):
		var varsErr error
		o.VarsFiles, varsErr = readVarsFiles(a.vars)
		if err := errors.Join(a.readStream(cmd), varsErr, a.readTrust()); err != nil {
			return nil, err
		}
	case cmd.Name() == "install" || cmd.Name() == "bundle":
	case len(a.trust)+len(a.vars) > 0:
		a.warn([]string{"--vars and --trust have no effect: " + cmd.Name() + " reads no spec"})
	case len(o.Sources) > 0 && cmd.Parent() == cmd.Root():
		// Otherwise `status -f new.yaml` and `verify -f new.yaml` would seem to approve of that spec.
		a.warn([]string{"-f has no effect: " + cmd.Name() + " reads no spec"})
	}
	o.Actor.Command, o.Actor.User, o.Actor.Version, o.Actor.BootID = cmd.Name(), caller(), versionString(), bootID()
	o.Log, o.Now = a.logger(), a.now
	if cmd.Annotations[changesNode] != "" {
		a.catchSignals(cmd)
	}
	a.env = env.New(*o)
	return a.env, nil
}

func (a *app) resolvePaths(cmd *cobra.Command) (err error) {
	o := &a.options
	for flag, path := range map[string]*string{"root": &o.Root, "state-dir": &o.StateDir, "kubeconfig": &o.Kubeconfig, "identity": &o.Identity} {
		if *path == "" && cmd.Flags().Changed(flag) {
			// An unset shell variable must not turn an experiment under --root into a run on this machine.
			return fmt.Errorf("--%s is empty: give a path, or leave the flag out", flag)
		}
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	if info, err := os.Stat(o.Root); err == nil && !info.IsDir() {
		return errors.New("--root " + o.Root + " is not a folder")
	}
	if o.StateDir == "" {
		o.StateDir, err = securejoin.SecureJoin(filepath.Join("/", o.Root), ownunits.DefaultStateDir)
	}
	return err
}

func (a *app) close() {
	if a.env != nil {
		a.env.Close()
	}
	if a.stopSignals != nil {
		a.stopSignals()
	}
}

// with adapts a command that needs the environment.
func (a *app) with(do func(cmd *cobra.Command, e *env.Env, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		e, err := a.open(cmd)
		if err != nil {
			return err
		}
		return do(cmd, e, args)
	}
}

func (a *app) addMessageFlag(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&a.options.Actor.Message, "message", "m", "", "record `TEXT` as the reason")
}
