package tasks

import "time"

// Situation is all that a diff may look at.
type Situation struct {
	ID       ID
	Observed State
	Past     Past
	// Previous is what the task was last declared as, if that is known.
	Previous Desired
	// Upstream are the changes of this run to the tasks in After. In a release
	// they are the releases of the tasks that came after this one.
	Upstream []Upstream
	Now      time.Time
	// Offline is true under --root.
	Offline bool
	// Rollback is true in a rollback, which also puts back what a plain release would leave.
	Rollback bool
	// Requested is true if an operator has asked for this run, so that what failed before may be tried again.
	Requested bool
	// MayUninstall is true if the operator lets a rollback take shared things away, such as a cluster's addons.
	MayUninstall bool
	// Force asks for the task to be done anew, as by rotate.
	Force bool
	// Final forbids a Deferred change.
	Final bool
}

// Upstream is a change to a task that another one comes after.
type Upstream struct {
	ID     ID
	Action Action
	To     State
}
