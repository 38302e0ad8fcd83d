package main

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"nodectl/internal/control/outcome"
	"nodectl/internal/output/report"
	"nodectl/state"
)

// The exit codes. 2 is left to Go's own crash.
const (
	exitOK        = 0
	exitRefused   = 1
	exitWork      = 3
	exitUndone    = 4
	exitFailed    = 5
	exitHeld      = 6
	exitPartial   = 7
	exitRebooting = 8
)

const exitCodes = `Exit codes:
  0  done, nothing to do, paused, or waiting for its turn
  1  an error before any change: usage, bad spec, failed download, lock is busy
  3  --exit-code found work or drift
  4  the run failed and was undone; the output names anything that was not taken back
  5  the run failed and the node matches neither spec, or a repair failed
  6  reconcile only: the spec is held
  7  the node's part is done, and cluster work failed
  8  the node reboots, and the run goes on after the boot`

func exitCodeOf(o *outcome.Outcome) int {
	switch o.Result {
	case outcome.RolledBack:
		return exitUndone
	case outcome.Failed, outcome.Interrupted:
		if o.Harmless {
			return exitRefused
		}
		return exitFailed
	case outcome.Held:
		return exitHeld
	case outcome.Partial:
		return exitPartial
	case outcome.Rebooting:
		return exitRebooting
	default:
		return exitOK
	}
}

func (a *app) json() bool { return a.output == "json" }

func printer(w io.Writer) *report.Printer {
	file, isFile := w.(*os.File)
	return report.NewPrinter(w, isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

// show prints a result: value as JSON, or else what text prints.
func show[T any](a *app, value T, text func(*report.Printer)) error {
	if a.json() {
		return report.JSON(a.stdout, value)
	}
	p := printer(a.stdout)
	text(p)
	return p.Flush()
}

// done is the result of a command that has only a sentence to say.
type done struct {
	Command string `json:"command"`
	Note    string `json:"note"`
}

func (a *app) say(cmd *cobra.Command, sentence string) error {
	return show(a, done{Command: cmd.Name(), Note: sentence}, func(p *report.Printer) { p.Say(sentence) })
}

// finish prints an outcome and sets the exit code. That code describes the node, so it stays the same
// if the output cannot be written. Only a plan fails then, since its output is all that it produces.
func (a *app) finish(o *outcome.Outcome) error {
	a.exit = exitCodeOf(o)
	o.Warn(a.warnings...)
	r := o.Report()
	notifyStatus(r.Command + ": " + string(r.Result))
	var err error
	if a.json() {
		err = report.JSON(a.stdout, r)
		a.problems(r)
	} else {
		out := printer(a.stdout)
		out.Outcome(r)
		_ = out.Flush()
		a.problems(r)
		out.Conclusion(r)
		err = out.Flush()
	}
	if o.Result != outcome.Planned {
		return nil
	}
	return err
}

func (a *app) problems(r *report.Report) {
	p := printer(a.stderr)
	p.Problems(r)
	_ = p.Flush()
}

func (a *app) warn(warnings []string) { a.problems(&report.Report{Warnings: warnings}) }

// fail reports an error that a command returned, or one in its arguments.
func (a *app) fail(cmd *cobra.Command, args []string, err error) {
	o := outcome.New(report.New(state.Actor{Command: cmd.Name(), User: caller(), Version: versionString()}, a.now()))
	o.Refuse(err)
	r := o.Report()
	if a.env == nil && cmd.Name() != "nodectl" {
		r.Failures[0].Output = "See `" + cmd.CommandPath() + " --help`."
	}
	// Parsing stops at the first bad flag, which may come before the one that asks for JSON.
	joined := " " + strings.Join(args, " ") + " "
	asked := func(form string) bool { return strings.Contains(joined, " "+form+" ") }
	if a.json() || slices.ContainsFunc([]string{"-o json", "-ojson", "-o=json", "--output json", "--output=json"}, asked) {
		_ = report.JSON(a.stdout, r)
	}
	a.problems(r)
	a.exit = exitRefused
}
