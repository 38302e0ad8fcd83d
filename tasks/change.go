package tasks

import "nodectl/internal/storage/content"

// Desired is what a spec asks of one task. It is stored as JSON.
type Desired interface {
	// Diff says what must change. It is pure. An error means that the task
	// cannot be done as declared, and says what to do about it.
	Diff(Situation) (Change, error)
	// Content is what must be stored for the task to be done with no sources at hand.
	Content() []content.Digest
}

// State is what a task's subject looks like, or is to look like. It is stored
// as JSON in the database, so it names content and never holds any.
type State interface {
	// Same reports whether nothing that the kind manages differs.
	Same(State) bool
	// Content is what must be stored for Apply to bring this state back.
	Content() []content.Digest
	View() View
}

// Past is what the journal knows of a task. Each method returns nil where it knows nothing.
type Past interface {
	// Found is the state before nodectl began to manage the task. Release goes back to it.
	Found() State
	// Last is the state in which nodectl left it.
	Last() State
	// Earlier is, in a rollback, the state at the point being returned to. It
	// fills in what the spec leaves open.
	Earlier() State
}

// Since returns, in a rollback, the task's changes that are being taken back, oldest first.
// It returns none for a Past that has no method of this name.
func Since(past Past) []Op {
	if known, ok := past.(interface{ Since() []Op }); ok {
		return known.Since()
	}
	return nil
}

// Action is what is done to a task.
type Action string

// The actions. The empty one means nothing to do.
const (
	Create    Action = "create"
	Update    Action = "update"
	Delete    Action = "delete"
	Restarted Action = "restart"
	Reloaded  Action = "reload"
	Ran       Action = "run"
	Rebooted  Action = "reboot"
)

// Change is the answer of a diff. The zero value means nothing to do.
type Change struct {
	Action Action
	Reason string
	// To is the state to apply, or to hand to Prepare.
	To State
	// From replaces the observed state as the one to record, if set.
	From State
	// Found replaces Past.Found, if set: a task that comes to cover more paths
	// adds what it finds there.
	Found State

	// Owes lists actions that the change calls for besides the task's Notify. UndoOwes lists those for going back to From.
	Owes, UndoOwes []Notice
	// Quiet changes do not fire the task's Notify.
	Quiet bool
	// Reveals means that the change can alter what later tasks see, as a mount does. They are observed again.
	Reveals bool
	// Encloses, in the answer of Release, means that a folder goes which later tasks may have
	// written in, as a user's home does. A rollback takes their files back first.
	Encloses bool
	// Deferred means that To cannot be known until earlier work is done. The
	// task is diffed again, as late as possible, with Situation.Final set.
	Deferred bool
	// Retain, in the answer of Release, keeps the task owned for now.
	Retain bool
	// Remains, in the answer of Release, means that something is left which only a rollback takes back.
	// In a rollback, it means that the task's files are to stay as they are.
	Remains bool

	// Skipped is work that was left out because it needs a running system or a privilege.
	Skipped  []Skip
	Warnings []string
}

// Skip is work that was left out.
type Skip struct {
	Action Action
	Reason string
}

// View is a state as people are shown it.
type View struct {
	// Absent is true where there is nothing.
	Absent bool
	Fields []Field
	Texts  []Text
}

// Field is one attribute, such as a mode. It holds no secret.
type Field struct{ Name, Value string }

// Text is content that can be shown as a diff against the text of the same name.
type Text struct {
	Name    string
	Digest  content.Digest
	Secrecy Secrecy
	// Path is the file that the text is a part of, if it is only a part. A secret part makes the whole file secret.
	Path string
}

// Secrecy says whether a text may be shown.
type Secrecy string

// A diff is hidden if either side is Secret, unless the newer side is Public.
const (
	Secret Secrecy = "secret"
	Public Secrecy = "public"
)
