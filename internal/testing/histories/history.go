// Package histories draws random histories of a node, plays them through nodectl's command line, and holds
// snapshots of the whole tree against three promises: rollback is exact, no bytes are lost, and nothing
// else is touched. It shares no code with the product.
package histories

// Action is what a step does.
type Action int

// The actions.
const (
	Apply Action = iota
	// Repair applies the spec in force again.
	Repair
	Rollback
	RollbackTo
	EditByHand
	Forget
	Collect
)

// History is a node as it was found, and what then happens to it. It is plain data, so it can be shrunk.
type History struct {
	Found []Edit
	Steps []Step
}

// Step is one command, or one hand edit.
type Step struct {
	Action Action
	Spec   Spec
	// Pick chooses the run to roll back to, or the task to forget, among those that there are by then.
	Pick int
	// Keep is the flag of gc, or 0.
	Keep int

	// KillAt and StopAt are the crash point at which the command is killed, or stopped for a while.
	KillAt, StopAt int
	// Edit is the hand edit. In a command's step, it is made while the command is dead or stopped.
	Edit *Edit
	// KillResumeAt is the crash point at which the first resume is killed too.
	KillResumeAt int
	// TakeBack follows a killed apply with rollback, and not with resume.
	TakeBack bool
}

// Killed is the exit code of a command that was killed.
const Killed = 128 + 9

// Command is one call of nodectl.
type Command struct {
	Args []string
	// KillAt asks for the command to be killed. A site without crash points chooses a moment of its own.
	KillAt int
	// StopAt asks for the command to be stopped while Meanwhile runs. A site may ignore it.
	StopAt    int
	Meanwhile func()
}

// Result is how a command ended.
type Result struct {
	Exit           int
	Stdout, Stderr string
}

// Site is where a history is played. All that the history manages is below /m, but for one unit.
type Site struct {
	// Root is the folder of this machine that stands for the node's /. It is empty at first, but for /m.
	Root string
	// Specs is a folder that WriteSources has filled. The node sees it under the same path.
	Specs string
	Run   func(Command) Result
	// Sync, if set, makes hand edits durable.
	Sync func()
	// Mounted, if set, returns the folder that is mounted at MountPoint, or nothing.
	Mounted func() string
	// NoShow leaves out the check that needs `nodectl show`.
	NoShow bool
}

// Failure is a broken promise.
type Failure struct {
	// Kind is the same for all failures of one check.
	Kind, Detail string
	// Transcript is a shell script that leads to the failure.
	Transcript string
}
