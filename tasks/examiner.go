package tasks

import "context"

// Examiner is a Kind that can tell whether a task which is in place also works. It is asked after
// a reboot, and while a fleet watches a node. Its methods change nothing, and may run at the same time.
// Their Desired is nil for a target that the spec only names.
type Examiner interface {
	// Pulse takes a quick look, and starts no process. Its error says that the subject is down.
	Pulse(context.Context, ID, Desired) (Pulse, error)
	// Examine also runs the task's probe.
	Examine(context.Context, ID, Desired) error
}

// Pulse is a sign of life.
type Pulse struct {
	// Expected is true if the spec says that the subject must work.
	Expected bool `json:"expected,omitempty"`
	// Life changes each time that the subject is started. Crashes counts the times that nobody had asked for.
	Life    uint64 `json:"life,omitempty"`
	Crashes int    `json:"crashes,omitempty"`
}
