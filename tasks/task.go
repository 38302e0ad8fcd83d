// Package tasks is the contract between the kinds of task and the planner and
// executor, which know no kind by name.
//
// A declared task is plain data: an ID, its links to other tasks, and a pure diff against an
// observed state. Its kind observes the node, and makes it match a state. A kind needs no undo
// method: an undo applies the state before the change, and a resume the state after it.
//
// docs/concepts.md defines the terms.
package tasks

import (
	"bytes"
	"strings"

	"nodectl/internal/storage/bytename"
)

// ID names a task as KIND:NAME. Bytes of the name that are not UTF-8 are escaped, so that it survives JSON.
type ID string

// NewID joins a kind and a name.
func NewID(kind, name string) ID { return ID(kind + ":" + bytename.Escape(name)) }

// String writes the ID for people.
func (id ID) String() string { return bytename.Display(string(id)) }

// Kind is the part before the first colon.
func (id ID) Kind() string {
	kind, _, _ := strings.Cut(string(id), ":")
	return kind
}

// Name is the part after the first colon.
func (id ID) Name() string {
	_, name, _ := strings.Cut(string(id), ":")
	return bytename.Unescape(name)
}

// Task is one thing that a spec declares.
//
// A task has finished once its change is made and the actions owed to it have been carried out.
type Task struct {
	ID   ID      `json:"id"`
	Want Desired `json:"-"`
	// Origin is the file and line that declared the task. It is not stored.
	Origin string `json:"-"`

	// After lists tasks that must finish before this one changes.
	After []ID `json:"after,omitempty"`
	// PayAfter lists tasks that must finish before the actions owed to this one, such as its restart.
	PayAfter []ID `json:"payAfter,omitempty"`
	// Notify lists the actions that a change to this task calls for. They are carried out once
	// it has finished. Their targets need not be declared.
	Notify []Notice `json:"notify,omitempty"`
	// Precedes lists units that must not start until this task has finished. They need not be declared.
	Precedes []ID `json:"precedes,omitempty"`

	// Keep leaves the node as it is when the task leaves the spec.
	Keep bool `json:"keep,omitempty"`
	// Succeeds lists old task IDs for the same resource. They leave the spec as if they had Keep.
	Succeeds []ID `json:"succeeds,omitempty"`
	// PartOf is the task under whose ID this one is reported, as a unit's file is under the unit's.
	PartOf ID `json:"partOf,omitempty"`
	// Implicit tasks, such as parent folders, were not asked for and are not reported.
	Implicit bool `json:"implicit,omitempty"`
	// Judge marks a check. It has no state, and runs at the end of any run that did something.
	Judge bool `json:"judge,omitempty"`

	// line is the task as it is stored, once its Set has been encoded or decoded.
	line []byte
}

// WantsSame reports whether two tasks of stored sets ask for the same.
func (t *Task) WantsSame(other *Task) bool {
	return other != nil && bytes.Equal(t.storedWant(), other.storedWant())
}

func (t *Task) storedWant() []byte {
	_, want, _ := bytes.Cut(t.line, []byte("\t"))
	return want
}

// Verb is the type of an owed action.
type Verb string

// The owed actions.
const (
	// Refresh makes a kind's manager read its configuration again. Its target
	// is the kind with no name. It runs alone, before any other owed action.
	Refresh Verb = "refresh"
	Run     Verb = "run"
	Reload  Verb = "reload"
	Start   Verb = "start"
	Restart Verb = "restart"
	// Revive starts a target that was up, if the change had to take it down.
	Revive Verb = "revive"
	// Reboot has the target Machine. The executor itself sees to it, after all other owed actions.
	Reboot Verb = "reboot"
)

// Machine is the target of a Reboot. It is no task, and has no kind.
const Machine ID = "machine"

// Notice asks for an action, such as a restart, to be owed because of a change.
type Notice struct {
	Target ID   `json:"target"`
	Verb   Verb `json:"verb"`
}
