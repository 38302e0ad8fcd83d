// Package report is what commands print. Text is rendered from the same values
// as JSON, so the two cannot disagree, and neither ever holds a secret.
package report

import (
	"time"

	"nodectl/state"
)

// Result is how a command ended.
type Result string

// The results.
const (
	Unchanged   Result = "unchanged"
	Planned     Result = "planned"
	Applied     Result = "applied"
	RolledBack  Result = "rolled-back"
	Failed      Result = "failed"
	Running     Result = "running"
	Interrupted Result = "interrupted"
	Held        Result = "held"
	Paused      Result = "paused"
	Waiting     Result = "waiting"
	Partial     Result = "partial"
	Rebooting   Result = "rebooting"
)

// Report is a run, or a plan for one.
type Report struct {
	Run      *int      `json:"run"`
	Command  string    `json:"command"`
	Result   Result    `json:"result"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	User     string    `json:"user"`
	Message  string    `json:"message"`
	Version  string    `json:"version,omitempty"`
	Spec     *Spec     `json:"spec,omitempty"`
	// PlanID is what `apply --expect` takes.
	PlanID string `json:"planId,omitempty"`

	// Changes is nil in a list of runs, which only has Changed.
	Changes []Change `json:"changes,omitzero"`
	Changed int      `json:"changed"`
	Skipped []Change `json:"skipped,omitempty"`

	// NotTakenBack is what an undo or a rollback has left on the node.
	NotTakenBack []Lasting `json:"notTakenBack,omitempty"`

	// Error is the first of Failures, or what kept the run from beginning.
	Error    *Error   `json:"error,omitempty"`
	Failures []Error  `json:"failures,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Note explains a result, and names the next command.
	Note string `json:"note,omitempty"`

	// Repeats counts later runs that failed the same way.
	Repeats    int       `json:"repeats,omitempty"`
	LastRepeat time.Time `json:"lastRepeat,omitzero"`
	// Resumes counts the attempts to finish it after an interruption.
	Resumes int `json:"resumes,omitempty"`
	// TrialDeadline is when the run is reverted unless it is confirmed.
	TrialDeadline time.Time `json:"trialDeadline,omitzero"`
	// Earlier are the runs that the same command made first, such as a recovery.
	Earlier []*Report `json:"earlier,omitempty"`
	// Head is the hash of the journal's newest event once the command was done.
	Head string `json:"head,omitempty"`

	// Harmless marks a failure that came before the spec had changed anything. It only affects the wording.
	Harmless bool `json:"-"`
}

// Spec says which spec a run was for.
type Spec struct {
	Identity  string   `json:"identity"`
	Sources   []string `json:"sources,omitempty"`
	Variables []string `json:"variables,omitempty"`
	VarsFiles []string `json:"varsFiles,omitempty"`
	Commit    string   `json:"commit,omitempty"`
}

// SpecOf returns nil for the empty spec.
func SpecOf(spec state.Spec) *Spec {
	if spec.Identity == "" {
		return nil
	}
	return &Spec{Identity: spec.Identity, Sources: spec.Sources, Variables: spec.Variables, VarsFiles: spec.VarsFiles, Commit: spec.Commit}
}

// Change is what is done to one task.
type Change struct {
	ID     string `json:"id"`
	Action string `json:"action"`
	Drift  bool   `json:"drift"`
	Reason string `json:"reason"`

	// Result is empty in a plan.
	Result  ChangeResult `json:"result,omitempty"`
	Seconds float64      `json:"seconds,omitempty"`
	Error   string       `json:"error,omitempty"`

	Fields []Field `json:"fields,omitempty"`
	Diffs  []Diff  `json:"diffs,omitempty"`
}

// Lasting is a task with an effect that going back does not remove.
type Lasting struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// ChangeResult is what became of a change.
type ChangeResult string

// The results of a change, from the least to the most in need of attention.
const (
	NotBegun   ChangeResult = "not-begun"
	Done       ChangeResult = "done"
	Undone     ChangeResult = "undone"
	Pending    ChangeResult = "pending"
	StepFailed ChangeResult = "failed"
	NotUndone  ChangeResult = "not-undone"
)

// Field is an attribute that differs.
type Field struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// Diff is content that differs: a unified diff, or the reason there is none to show.
type Diff struct {
	Name    string `json:"name"`
	Unified string `json:"unified,omitempty"`
	Omitted string `json:"omitted,omitempty"`
}

// Error is a failure.
type Error struct {
	Message string `json:"message"`
	Task    string `json:"task,omitempty"`
	// Output, such as a unit's last log lines, is shown once and never recorded.
	Output string `json:"output,omitempty"`
}

// New starts the report of a command that has no run yet.
func New(actor state.Actor, now time.Time) *Report {
	return &Report{
		Command: actor.Command, User: actor.User, Message: actor.Message, Version: actor.Version,
		Started: now.UTC().Truncate(time.Second), Result: Unchanged, Changes: []Change{},
	}
}

// Fail adds a failure.
func (r *Report) Fail(failure Error) {
	r.Failures = append(r.Failures, failure)
	if r.Error == nil {
		r.Error = &failure
	}
}

// DriftCount returns how many of the changes remove drift.
func (r *Report) DriftCount() (count int) {
	for i := range r.Changes {
		if r.Changes[i].Drift {
			count++
		}
	}
	return count
}
