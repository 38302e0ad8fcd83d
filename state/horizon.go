package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/durable"
)

const horizonName = "retention"

// horizon says what content must be in the store. It is written before anything
// is dropped, and so tells what retention took from what is lost. It is a file
// beside the database because it describes the store, and outlives a repair.
type horizon struct {
	// Seq is the newest event at the last collection.
	Seq uint64 `json:"seq,omitempty"`
	// Floor is where the journal begins to be whole: the node can be returned to
	// it and to any later point, and all that later events name is kept.
	Floor uint64 `json:"floor,omitempty"`
	// Anchors are the earlier points that the node can be returned to.
	Anchors []uint64 `json:"anchors,omitempty"`
	// Specs are kept with all that they need. Spare counts those among them that
	// the last collection kept beyond the number asked for.
	Specs []Spec `json:"specs,omitempty"`
	Spare int    `json:"spare,omitempty"`
	// Lost is content that a repair found to be gone, and that has not turned up since.
	Lost []content.Digest `json:"lost,omitempty"`
}

func (h *horizon) covers(seq uint64) bool {
	return seq == 0 || seq >= h.Floor || slices.Contains(h.Anchors, seq)
}

// addSpec reports whether a spec is new to the horizon.
func (h *horizon) addSpec(spec Spec) bool {
	if spec.Tasks == "" || slices.ContainsFunc(h.Specs, spec.Same) {
		return false
	}
	h.Specs = append(h.Specs, Spec{Identity: spec.Identity, Tasks: spec.Tasks})
	return true
}

func (r *Reader) horizonPath() string { return filepath.Join(r.Dir(), horizonName) }

func (r *Reader) readHorizon() (*horizon, error) {
	stored, err := os.ReadFile(r.horizonPath())
	if errors.Is(err, fs.ErrNotExist) {
		return &horizon{}, nil
	} else if err != nil {
		return &horizon{}, fmt.Errorf("cannot read what retention has kept: %w", err)
	}
	var h horizon
	if err := unsealJSON([]byte(horizonName), stored, &h); err != nil {
		return &horizon{}, &DamageError{Path: r.horizonPath(), Err: err}
	}
	return &h, nil
}

func (r *Reader) writeHorizon(h *horizon) error {
	stored, err := sealJSON([]byte(horizonName), h)
	if err == nil {
		err = durable.WriteFile(r.horizonPath(), stored, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot record what retention keeps: %w", err)
	}
	return nil
}

// Retained reports whether retention has kept all that is needed to return the
// node to how the event seq left it.
func (r *Reader) Retained(seq uint64) (bool, error) {
	h, err := r.readHorizon()
	if err != nil || h.covers(seq) {
		return err == nil, err
	}
	// An old repair is no anchor, but most leave nothing that their spec does not need too.
	fold, err := r.At(seq)
	if err != nil {
		return false, err
	}
	if spec := fold.InForce.Spec; spec.Tasks != "" && !slices.ContainsFunc(h.Specs, spec.Same) {
		return false, nil
	}
	needed := []content.Digest{fold.InForce.Inputs}
	for _, task := range fold.Tasks() {
		record, err := fold.Record(task)
		if err != nil {
			return false, err
		}
		needed = append(needed, record.Last.Content...)
		for _, tenure := range record.Tenures {
			needed = append(needed, tenure.Found.Content...)
		}
	}
	for _, digest := range needed {
		if stored, err := r.store.Stored(digest); digest != "" && !stored {
			return false, err
		}
	}
	return true, nil
}
