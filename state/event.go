// Package state is the journal: a hash-chained log of events in bbolt, and the
// fold of those events, which says what nodectl owns, owes and found. A kind's
// payload is opaque here.
package state

import (
	"encoding/json"
	"time"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
)

// Event is one commit. Its parts are folded in the order they stand here.
type Event struct {
	Seq    uint64    `json:"seq"`
	Format int       `json:"format"`
	Prev   string    `json:"prev"`
	Time   time.Time `json:"time"`

	Began   *Began   `json:"began,omitempty"`
	Resumed *Resumed `json:"resumed,omitempty"`
	// Booted stands in place of Resumed once the boot has come that the run waited for.
	Booted   bool       `json:"booted,omitempty"`
	Evidence []Evidence `json:"evidence,omitempty"`
	// Effects are writes that are about to be made. Cancelled are the numbers, counted from the
	// run's first, of those that were not made after all.
	Effects   []effect.Effect `json:"effects,omitempty"`
	Cancelled []int           `json:"cancelled,omitempty"`
	Outcomes  []Outcome       `json:"outcomes,omitempty"`
	Restored  []Outcome       `json:"restored,omitempty"`
	Paid      []Receipt       `json:"paid,omitempty"`
	Undoing   *Failure        `json:"undoing,omitempty"`
	// Reinstated are the records that a rollback brings back, by task. An empty one means that there was none.
	Reinstated map[string]Record `json:"reinstated,omitempty"`
	// Concealed are tasks that have become secret, so that their earlier content must not be shown either.
	Concealed []string   `json:"concealed,omitempty"`
	Adopted   []Adoption `json:"adopted,omitempty"`
	Released  []Release  `json:"released,omitempty"`
	Left      *Left      `json:"left,omitempty"`
	// Committed ends the node's part of a run, and puts its spec in force.
	Committed bool     `json:"committed,omitempty"`
	Intents   []Intent `json:"intents,omitempty"`
	Owed      []Debt   `json:"owed,omitempty"`
	// Paying are the targets whose owed action is about to begin.
	Paying []string `json:"paying,omitempty"`
	// UndoOwed are the actions that an undo will owe because of those in Paying.
	UndoOwed []Debt `json:"undoOwed,omitempty"`
	// Boot identifies the present boot, in an event that bears on an owed reboot.
	Boot      string     `json:"boot,omitempty"`
	Rebooting *Rebooting `json:"rebooting,omitempty"`
	Ended     *Ended     `json:"ended,omitempty"`

	Note *Note `json:"note,omitempty"`
}

// Payload is a kind's state and the content it needs.
type Payload struct {
	Data    json.RawMessage  `json:"data"`
	Content []content.Digest `json:"content,omitempty"`
}

// Spec names a stored spec. The zero value is the empty spec.
type Spec struct {
	// Identity is the hash of its parsed documents, variables and local sources.
	Identity string `json:"identity,omitempty"`
	// Tasks is the resolved spec, and Inputs what is needed to read it again.
	Tasks  content.Digest `json:"tasks,omitempty"`
	Inputs content.Digest `json:"inputs,omitempty"`
	// The rest is for display: the sources, the variables' names, the paths of --vars, and a bundle's git commit.
	Sources   []string `json:"sources,omitempty"`
	Variables []string `json:"variables,omitempty"`
	VarsFiles []string `json:"varsFiles,omitempty"`
	Commit    string   `json:"commit,omitempty"`
}

// Same reports whether two specs are one, wherever each was read from.
func (s Spec) Same(other Spec) bool { return s.Identity == other.Identity && s.Tasks == other.Tasks }

// Actor says who did something, and why.
type Actor struct {
	Command string `json:"command"`
	User    string `json:"user"`
	Message string `json:"message,omitempty"`
	Version string `json:"version"`
	BootID  string `json:"bootID,omitempty"`
}

// Mode is how a run treats failure.
type Mode string

// A Change and a Rollback are all or nothing. In a Repair tasks fail alone.
const (
	Change   Mode = "change"
	Repair   Mode = "repair"
	Rollback Mode = "rollback"
)

// Began opens a run. It holds all that is needed to finish it.
type Began struct {
	// Number is 0 for a run that only records: it changes nothing on the node.
	Number int `json:"number,omitempty"`
	Actor
	Mode Mode `json:"mode"`
	Spec Spec `json:"spec"`
	// FromSources is set where Spec was read for this run, and not taken from the store.
	FromSources bool `json:"fromSources,omitempty"`
	// Back is where a rollback returns to.
	Back *Position `json:"back,omitempty"`
	// Force are tasks to do anew.
	Force []string `json:"force,omitempty"`
	// Cluster includes cluster work.
	Cluster    bool `json:"cluster,omitempty"`
	NoRollback bool `json:"noRollback,omitempty"`
	// MayUninstall lets a rollback's cluster work remove what its target does not have.
	MayUninstall bool `json:"mayUninstall,omitempty"`
	// MayReboot lets the run reboot the node. The executor clears it unless the plan calls for that.
	MayReboot bool `json:"mayReboot,omitempty"`
	// Persevere lets tasks fail alone in any mode: a revert must not be undone.
	Persevere bool `json:"persevere,omitempty"`
	// LiftsHolds is set when an operator applies.
	LiftsHolds bool `json:"liftsHolds,omitempty"`
	// Trial is when the run is to be reverted unless it is confirmed.
	Trial time.Time `json:"trial,omitzero"`
}

// Position is a point in the journal, and the spec in force there.
type Position struct {
	Seq     uint64  `json:"seq"`
	InForce InForce `json:"inForce"`
}

// Resumed counts an attempt to finish an interrupted run.
type Resumed struct{ Actor }

// Rebooting says that a run has done all that it can before a boot.
type Rebooting struct {
	Asked time.Time `json:"asked"`
	// Failing are the tasks that fail already, and so say nothing of the boot.
	Failing []string `json:"failing,omitempty"`
}

// Evidence is what a resumed step's subject looked like when it was neither
// the state before nor the state after.
type Evidence struct {
	Task string  `json:"task"`
	Seen Payload `json:"seen"`
}

// Adoption records a task's state without changing it.
type Adoption struct {
	Task string  `json:"task"`
	Seen Payload `json:"seen"`
}

// Release gives a task up, once its step, if it has one, has succeeded.
type Release struct {
	Task string `json:"task"`
	// Keep leaves it on the node, where a rollback can still undo it.
	Keep bool `json:"keep,omitempty"`
}

// Left names the tasks that the spec in force has and the run's has not. Those
// that stay on the node, or cannot be released yet, still need their declaration.
type Left struct {
	Spec  content.Digest `json:"spec"`
	Tasks []string       `json:"tasks"`
}

// Intent is a change about to be made.
type Intent struct {
	Task     string `json:"task"`
	PartOf   string `json:"partOf,omitempty"`
	Implicit bool   `json:"implicit,omitempty"`
	Action   string `json:"action"`
	Reason   string `json:"reason,omitempty"`
	Drift    bool   `json:"drift,omitempty"`
	// Repair marks a change that the spec in force asks for too: it fails alone.
	Repair  bool `json:"repair,omitempty"`
	Release bool `json:"release,omitempty"`
	// Reveals marks a change, such as a mount, to what the tasks after it see.
	Reveals bool `json:"reveals,omitempty"`
	// Restores marks a rollback's change to one place. It has no bearing on the task's record.
	Restores bool `json:"restores,omitempty"`

	Before Payload `json:"before"`
	After  Payload `json:"after"`
	// Found replaces what the task is to be put back to.
	Found *Payload `json:"found,omitempty"`
	// UndoOwes are the actions that going back to Before calls for.
	UndoOwes []Debt `json:"undoOwes,omitempty"`
}

// Outcome is how a step, or the restoring of one, ended.
type Outcome struct {
	// Step counts the run's intents from 0.
	Step int `json:"step"`
	// Took is the time of the batch that the step was part of.
	Took  time.Duration `json:"took,omitempty"`
	Error string        `json:"error,omitempty"`
	// Untouched means that the step was never begun.
	Untouched bool `json:"untouched,omitempty"`
	// Stale means that the node had changed since the step was planned, so the task was planned again.
	Stale bool `json:"stale,omitempty"`
	// Lasting says what the step did that cannot be taken back.
	Lasting string `json:"lasting,omitempty"`
}

// Debt is a restart, reload or command that is owed.
type Debt struct {
	Target string `json:"target"`
	Verb   string `json:"verb"`
	Cause  string `json:"cause"`
	// Repair means that it comes from a repair or from an earlier run, and so fails alone.
	Repair bool `json:"repair,omitempty"`
}

// Receipt is how an owed action ended. Without an error, nothing more is owed to the target.
type Receipt struct {
	Target string        `json:"target"`
	Action string        `json:"action,omitempty"`
	Reason string        `json:"reason,omitempty"`
	Silent bool          `json:"silent,omitempty"`
	Took   time.Duration `json:"took,omitempty"`
	Error  string        `json:"error,omitempty"`
	// Waived means that nothing stays owed in spite of the error.
	Waived bool `json:"waived,omitempty"`
	// Undo is set on actions carried out by an undo.
	Undo bool `json:"undo,omitempty"`
}

// Failure is what went wrong, and with which task.
type Failure struct {
	Task    string `json:"task,omitempty"`
	Message string `json:"message"`
}

// Result is how a run ended.
type Result string

// The results that a journal records.
const (
	Unchanged  Result = "unchanged"
	Applied    Result = "applied"
	RolledBack Result = "rolled-back"
	Failed     Result = "failed"
	// Partial means that the node's part is done and cluster work failed.
	Partial Result = "partial"
)

// Ended closes a run.
type Ended struct {
	Result   Result    `json:"result"`
	Failures []Failure `json:"failures,omitempty"`
	Skipped  []Skipped `json:"skipped,omitempty"`
	// Waiting are failing tasks that this run did not try again.
	Waiting []string `json:"waiting,omitempty"`
}

// Skipped is work that a run left out.
type Skipped struct {
	Task   string `json:"task"`
	Action string `json:"action"`
	Reason string `json:"reason"`
}

// Note is a command that is not a run.
type Note struct {
	Actor
	Forget []string `json:"forget,omitempty"`
	// Concealed are those of the forgotten tasks whose secrets stay on the node.
	Concealed []string `json:"concealed,omitempty"`
	Pause     *Pause   `json:"pause,omitempty"`
	Unpause   bool     `json:"unpause,omitempty"`
	Confirm   bool     `json:"confirm,omitempty"`
	// Follow makes its sources the default ones, though their spec has to wait.
	Follow *Spec `json:"follow,omitempty"`
	// Claim precedes the acquiring of a guard. EndsClaim is the ID of a claim whose guard was released.
	Claim     *Claim `json:"claim,omitempty"`
	EndsClaim uint64 `json:"endsClaim,omitempty"`
	// Recovery is written by verify --repair.
	Recovery *Recovery `json:"recovery,omitempty"`
}

// Pause stops reconcile.
type Pause struct {
	// Until is zero for a pause with no end.
	Until   time.Time `json:"until,omitzero"`
	User    string    `json:"user"`
	Message string    `json:"message,omitempty"`
	// FailedRun is set in place of Message where the cause is a run that failed and was left in place.
	FailedRun int `json:"failedRun,omitempty"`
}
