package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
)

// changesNode annotates a command that must outlive its terminal.
const changesNode = "changes-node"

func runAnnotations() map[string]string { return map[string]string{changesNode: "yes"} }

// catchSignals makes SIGINT undo the run and SIGTERM suspend it. A hang-up or a closed
// pipe must not stop the run. Those signals are caught and not ignored, since children would inherit the ignoring.
func (a *app) catchSignals(cmd *cobra.Command) {
	ctx, suspend := context.WithCancelCause(cmd.Context())
	abort, signals, log := make(chan struct{}), make(chan os.Signal, 8), a.options.Log
	cmd.SetContext(ctx)
	a.options.Abort = abort
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	closeAbort := sync.OnceFunc(func() { close(abort) })
	go func() {
		for received := range signals {
			switch received {
			case syscall.SIGINT:
				closeAbort()
				log.Warn().Msg("stopping, and undoing what was changed")
			case syscall.SIGTERM:
				suspend(errors.New("it was sent SIGTERM"))
			}
		}
	}()
	a.stopSignals = func() {
		signal.Stop(signals)
		close(signals)
	}
}
