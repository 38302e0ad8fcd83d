package tasks

import "context"

// Joint is a Kind whose changes of one run are a single operation, as a package manager's are. The
// executor gives all of them, releases too, to one call of Apply, and undoes them in one call. A spec's
// tasks of such a kind must all have the same After.
type Joint interface {
	Kind
	// Join works out what the changes come to together, and rewrites them. It changes nothing on
	// the node. It is called only if there is a change, and only once none of them is Deferred.
	Join(context.Context, *Joining) error
}

// Joining is the question to Join.
type Joining struct {
	// Parts has every task of the kind that is declared or is leaving, with or without a change.
	Parts []Part
	// Since lists, in a rollback, the kind's operations that it goes back over, oldest first.
	Since    []Op
	Rollback bool
	// Preview means that the changes will only be shown. Otherwise, Join stores all that they and their undo need.
	Preview bool
}

// Part is one task's share of a joint operation.
type Part struct {
	ID   ID
	Past Past
	// Want is nil for a task that is leaving. Former is then its last declaration, if that is known.
	Want, Former Desired
	// Change is the answer of Diff or Release. Join may replace it, or set Err.
	Change Change
	Err    error
}
