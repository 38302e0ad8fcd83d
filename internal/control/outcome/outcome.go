// Package outcome says how a command ended. Exit codes and the runner's decisions
// depend on these types. The report is made from them, and is only printed.
package outcome

import (
	"nodectl/internal/output/report"
	"nodectl/state"
)

// Result is how a command ended. The values are stored, and are sent to the fleet.
type Result string

// The results.
const (
	Unchanged   = Result(state.Unchanged)
	Applied     = Result(state.Applied)
	RolledBack  = Result(state.RolledBack)
	Failed      = Result(state.Failed)
	Partial     = Result(state.Partial)
	Planned     = Result("planned")
	Interrupted = Result("interrupted")
	Held        = Result("held")
	Paused      = Result("paused")
	Waiting     = Result("waiting")
	Rebooting   = Result("rebooting")
)

// Succeeded is true if the node matches the spec that was asked for.
func (r Result) Succeeded() bool { return r == Unchanged || r == Applied }

// IsFailure is true if something on the node or in the cluster is left as no spec has it, or no spec could be read.
func (r Result) IsFailure() bool { return r == Failed || r == Partial }

// Outcome is the end of a run, or of a plan for one.
type Outcome struct {
	Result Result
	// Harmless marks a failure that came before the spec had changed anything.
	Harmless bool
	// Run is nil if the command made no numbered run.
	Run *state.Run
	// Failure is the message of the first failure, or empty if there was none.
	Failure string
	// Note explains the result, and names the next command.
	Note string
	// Earlier are the runs that the same command made first, such as a recovery.
	Earlier []*Outcome
	// Head is the hash of the newest event once the command was done.
	Head string

	details *report.Report
}

// New returns an outcome with nothing to do. Details describes the changes, if there were any.
func New(details *report.Report) *Outcome { return &Outcome{Result: Unchanged, details: details} }

// Fail adds a failure, and leaves the result as it is.
func (o *Outcome) Fail(failure report.Error) {
	if o.Failure == "" {
		o.Failure = failure.Message
	}
	o.details.Fail(failure)
}

// Refuse adds an error that came before the spec had changed anything.
func (o *Outcome) Refuse(err error) {
	if o.Result != Failed && o.Result != Interrupted {
		o.Result, o.Harmless = Failed, true
	}
	o.Fail(report.ErrorOf(err))
}

// Warn adds warnings.
func (o *Outcome) Warn(messages ...string) { o.details.Warn("", messages...) }

// WarnOf adds a warning for each error that is not nil.
func (o *Outcome) WarnOf(problems ...error) {
	for _, problem := range problems {
		if problem != nil {
			o.Warn(problem.Error())
		}
	}
}

// AddLasting adds what an undo or a rollback does not take back, or a warning if that is not known.
func (o *Outcome) AddLasting(lasting []report.Lasting, err error) {
	o.details.NotTakenBack = append(o.details.NotTakenBack, lasting...)
	o.WarnOf(err)
}

// Report returns the outcome as it is printed.
func (o *Outcome) Report() *report.Report {
	r := o.details
	r.Result, r.Harmless, r.Note, r.Head = report.Result(o.Result), o.Harmless, o.Note, o.Head
	r.Earlier = nil
	for _, earlier := range o.Earlier {
		r.Earlier = append(r.Earlier, earlier.Report())
	}
	return r
}
