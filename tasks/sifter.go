package tasks

import "context"

// Sifter is a Kind that can tell which tasks are as declared, for much less than it costs to observe and diff them.
// A run leaves such tasks out of its plan, unless its changes can affect them.
type Sifter interface {
	// Outline returns all that Settled needs to know of a task. Outlines are cached, so that a run with nothing
	// to do need not decode the tasks. Only the same build reads them, and they must hold no secret.
	// A task with an empty outline is left out of Settled.
	Outline(*Task) (outline string, canSettle bool)
	// Settled answers in the order asked, and changes nothing. It is given all of the spec's tasks of its kind.
	// True promises that Observe would succeed, and that a diff against the same declaration would return an
	// empty Change. False is always safe.
	Settled(ctx context.Context, outlines []string) []bool
}
