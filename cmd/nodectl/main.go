// Command nodectl makes a Linux node match a spec, all or nothing.
package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
)

func main() {
	tuneCollector()
	os.Exit(run(context.Background(), hideArguments(os.Args[1:]), os.Stdin, os.Stdout, os.Stderr))
}

// run is main with its surroundings passed in. It returns the exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, now: time.Now}
	defer a.close()
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if cmd, err := root.ExecuteContextC(ctx); err != nil {
		a.fail(cmd, args, err)
	}
	return a.exit
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "nodectl",
		Short: "Transactions for a Linux node",
		Long: `nodectl makes a node's files, services, mounts and certificates match a spec.
It changes only what differs, undoes a change that fails, resumes one that was
cut off, and keeps a history that can be audited and rolled back.

` + exitCodes,
		Example: `  nodectl plan -f node.yaml
  nodectl apply -f node.yaml -m "raise the worker count"
  nodectl history
  nodectl rollback`,
		Version:           versionString(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return a.checkFlags() },
	}
	a.addGlobalFlags(root)
	root.SetFlagErrorFunc(suggestForFlag)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Write a spec:", []*cobra.Command{a.validateCommand(), a.renderCommand(), a.importCommand(), a.bundleCommand(), a.schemaCommand()}},
		{"Change the node:", []*cobra.Command{
			a.planCommand(), a.applyCommand(), a.confirmCommand(), a.rollbackCommand(), a.resumeCommand(), a.rotateCommand(), a.forgetCommand(),
		}},
		{"Run unattended:", []*cobra.Command{
			a.installCommand(), a.uninstallCommand(), a.reconcileCommand(), a.pauseCommand(), a.unpauseCommand(), a.fleetCommand(),
		}},
		{"Look and audit:", []*cobra.Command{a.statusCommand(), a.historyCommand(), a.diffCommand(), a.showCommand(), a.verifyCommand(), a.gcCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand(), a.awaitTrialCommand())
	return root
}
