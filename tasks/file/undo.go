package file

import (
	"context"
	"errors"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
)

// Undo implements tasks.Restorer.
func (k *kind) Undo(ctx context.Context, places []tasks.Restoration) {
	writes := make([]rootfs.Write, len(places))
	for i := range places {
		t := &places[i].Target
		writes[i] = rootfs.Write{Path: t.Path, At: t.Place, To: t.To, InPlace: t.InPlace, Task: t.Task}
	}
	for i, err := range k.fs.Restore(ctx, writes) {
		// A service may have written in a folder, or be writing to a file, that its failed run created. Its data stays.
		switch removal := !writes[i].To.Exists(); {
		case removal && errors.Is(err, rootfs.ErrNotEmpty):
			places[i].Obstacle = "the folder holds others' files"
		case removal && errors.Is(err, rootfs.ErrInUse):
			places[i].Obstacle = "something keeps writing to it"
		case errors.Is(err, rootfs.ErrOutOfReach) && writes[i].At.Volatile():
			// A reboot has taken it away, and all that the run wrote on it.
		default:
			places[i].Err = err
		}
	}
}

// ClearStaged implements tasks.Restorer.
func (k *kind) ClearStaged(ctx context.Context, places []effect.Place) { k.fs.ClearStaged(ctx, places) }

// DropDisplaced implements tasks.Restorer.
func (k *kind) DropDisplaced(ctx context.Context, filesystems []string, over bool) error {
	return k.fs.DropDisplaced(ctx, filesystems, !over)
}
