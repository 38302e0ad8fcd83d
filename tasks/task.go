// Package tasks is the contract between the kinds of task and the planner and
// executor, which know no kind by name.
//
// A declared task is pure: an ID, its links, and a diff against an observed
// state. A kind's driver observes and makes it so. There is no undo verb: undo
// applies the state before, and resume the state after.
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
// A task is done when its change is made and the debts owed to it are paid.
type Task struct {
	ID   ID      `json:"id"`
	Want Desired `json:"-"`
	// Origin is the file and line that declared the task. It is not stored.
	Origin string `json:"-"`

	// After are done before this task changes.
	After []ID `json:"after,omitempty"`
	// PayAfter are done before the debts owed to this task are paid.
	PayAfter []ID `json:"payAfter,omitempty"`
	// Notify are owed when this task changes, and are paid once it is done.
	// A target need not be declared.
	Notify []Notice `json:"notify,omitempty"`
	// Precedes are paid only once this task is done. They need not be declared.
	Precedes []ID `json:"precedes,omitempty"`

	// Keep leaves the node as it is when the task leaves the spec.
	Keep bool `json:"keep,omitempty"`
	// Succeeds are tasks of other specs whose subject this one takes over. They leave as if they had Keep.
	Succeeds []ID `json:"succeeds,omitempty"`
	// PartOf is the task under whose ID this one is reported, as a unit's file is.
	PartOf ID `json:"partOf,omitempty"`
	// Implicit tasks, such as parent folders, were not asked for and are not reported.
	Implicit bool `json:"implicit,omitempty"`
	// Judge marks a check: it has no state, and is paid at the end of any run that did something.
	Judge bool `json:"judge,omitempty"`

	// encoded is Want as it is stored, once its Set has been encoded or decoded.
	encoded []byte
	// line is the whole task, once its Set has been encoded.
	line []byte
}

// WantsSame reports whether two tasks of stored sets ask for the same.
func (t *Task) WantsSame(other *Task) bool {
	return other != nil && bytes.Equal(t.encoded, other.encoded)
}

// Verb is what a debt asks of its target.
type Verb string

// The verbs of debts.
const (
	// Refresh makes a kind's manager read its configuration again. Its target
	// is the kind with no name. It is paid alone, before any other debt.
	Refresh Verb = "refresh"
	Run     Verb = "run"
	Reload  Verb = "reload"
	Start   Verb = "start"
	Restart Verb = "restart"
	// Revive starts a target that was up, if the change had to take it down.
	Revive Verb = "revive"
)

// Notice is a debt that a change brings with it.
type Notice struct {
	Target ID   `json:"target"`
	Verb   Verb `json:"verb"`
}
