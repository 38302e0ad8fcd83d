package tasks

import (
	"context"

	"nodectl/internal/storage/effect"
)

// Restorer is the Kind that looks after the node's filesystem as a whole. The undo log has every
// kind's writes by their real places, and an undo or a rollback asks this kind to put those back.
//
// Deprecated: It is internal to nodectl.
type Restorer interface {
	Kind
	// PlanRestore looks at places, and fills in the changes that a rollback needs there. It changes nothing.
	PlanRestore(context.Context, []Restoration)
	// Undo brings places back at once, and fills in what it could not do.
	Undo(context.Context, []Restoration)
	// DeriveEffects works out the effects of steps that have none in the journal. The steps are in
	// order, with other kinds' steps that reveal paths among them. Later is what the undo log has after them.
	DeriveEffects(ctx context.Context, steps []Op, later []effect.Target) [][]effect.Effect
	// ClearStaged removes the temporary files that a crash may have left beside some places.
	ClearStaged(context.Context, []effect.Place)
	// DropDisplaced gives up what the run has kept on some filesystems so that its undo needs no
	// free space. Unless the run is over, it spares what cannot be in the way of an unmount.
	DropDisplaced(ctx context.Context, filesystems []string, over bool) error
}

// Restoration is one place to bring back.
//
// Deprecated: It is internal to nodectl.
type Restoration struct {
	Target effect.Target
	// Want and Earlier are, if the goal has the task that wrote there, its declaration and the state it had.
	Want    Desired
	Earlier State
	// Former is what that task was last declared as, if that is known.
	Former Desired
	// Yields means that another kind has the last word, as long as the path still leads to the place.
	Yields bool
	// Vacated are other places that have been planned apart, and will be empty by then.
	Vacated map[effect.Place]bool

	// ID is the task under which Change is recorded.
	ID     ID
	Change Change
	// Vacates means that Change leaves the place empty.
	Vacates bool
	// Obstacle says why the place cannot be brought back as things are. Unlike Err, it does not fail the run.
	Obstacle string
	Err      error
}

// Restorer returns the kind that is one, or nil.
//
// Deprecated: It is internal to nodectl.
func (kinds Kinds) Restorer() Restorer {
	for _, kind := range kinds {
		if restorer, ok := kind.(Restorer); ok {
			return restorer
		}
	}
	return nil
}
