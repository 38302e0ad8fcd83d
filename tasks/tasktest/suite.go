// Package tasktest is the conformance suite that every kind of task must pass.
//
// The suite calls a kind as the planner and the executor do, and passes every
// state through JSON as the journal does. It does not take the kind's word for
// what happened: each Case describes the node with a Snapshot of its own.
package tasktest

import (
	"testing"

	"nodectl/tasks"
)

// Case is one task that has work to do, on a node of its own.
type Case struct {
	Kind tasks.Kind
	// Host is the one that Kind was made with. NewHost makes one.
	Host *tasks.Host
	ID   tasks.ID
	Want tasks.Desired
	// Snapshot describes the node without the kind's help. It is required, and
	// the task's change must show in it. Tree makes one for a folder.
	Snapshot func(t *testing.T) string

	// Each field below adds checks. Leave it nil if it does not apply to the kind.

	// Interrupt leaves the node as a crash in the middle of op could, which must show
	// in Snapshot. A kind whose change is one atomic effect has no such state.
	Interrupt func(t *testing.T, op tasks.Op)
	// NewKind makes the kind again, as a new process would after a crash.
	NewKind func() tasks.Kind
	// Withhold takes away something that the task needs and that an earlier step of a
	// run could provide, such as its owner. It returns a function that provides it.
	Withhold func(t *testing.T) (provide func())
	// Restart describes what the task can be owed, if Kind is a tasks.Payer.
	Restart *Restart
}

// Restart is a restart, reload or command that a task can be owed.
type Restart struct {
	Verb tasks.Verb
	// Count says how often it has happened so far, without the kind's help.
	// What it counts must not show in the case's Snapshot.
	Count func(t *testing.T) int
}

// check is one promise that a kind makes.
type check struct {
	name string
	run  func(*session)
	// applies is nil for a check that every case gets.
	applies func(Case) bool
}

var checks = []check{
	{name: "planning changes nothing and survives JSON", run: (*session).plan},
	{name: "after apply there is nothing to do", run: converges},
	{name: "applying twice equals applying once", run: isIdempotent},
	{name: "drift is seen and repaired", run: repairsDrift},
	{name: "an undo restores the node", run: undoes},
	{name: "undoing what was never done changes nothing", run: undoesWhatWasNeverDone},
	{name: "a release restores the node or says what remains", run: releases},
	{name: "a rollback restores the node", run: rollsBack},
	{name: "a release leaves what was already there", run: releasesWhatWasAdopted},
	{name: "a half-done apply can be finished", run: finishesHalfDone, applies: hasInterrupt},
	{name: "a half-done apply can be undone", run: undoesHalfDone, applies: hasInterrupt},
	{name: "a new process can finish and undo", run: needsNoMemory, applies: func(c Case) bool { return c.NewKind != nil }},
	{name: "a change waits for what it needs", run: defers, applies: func(c Case) bool { return c.Withhold != nil }},
	{name: "an owed restart happens when it is paid", run: restarts, applies: hasRestart},
	{name: "an undo restarts again", run: restartsInUndo, applies: hasRestart},
}

func hasInterrupt(c Case) bool { return c.Interrupt != nil }
func hasRestart(c Case) bool   { return c.Restart != nil }

// Run checks a kind's promises, each in a subtest. It calls setup for each
// check, and setup must return the same case on a new node every time.
func Run(t *testing.T, setup func(t *testing.T) Case) {
	t.Helper()
	// A sample tells which fields the case has, and so which checks apply.
	sample := setup(t)
	for _, check := range checks {
		if check.applies == nil || check.applies(sample) {
			t.Run(check.name, func(t *testing.T) { check.run(newSession(t, t, setup(t))) })
		}
	}
}
