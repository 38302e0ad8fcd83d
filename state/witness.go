package state

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"nodectl/internal/storage/durable"
)

const witnessName = "witness"

// witness is a note, outside the database, of how far the journal had got. A
// database that has lost its end, or was swapped for an older copy, is sound in
// itself: only this shows it. It is written after a commit and never synced, so
// it may lag behind and cannot run ahead.
type witness struct {
	Seq     uint64 `json:"seq"`
	Hash    string `json:"hash"`
	LastRun int    `json:"lastRun"`
}

// witness is zero where there is none, or it is torn.
func (d database) witness() witness {
	var w witness
	stored, _ := os.ReadFile(filepath.Join(d.dir, witnessName))
	if unsealJSON([]byte(witnessName), bytes.TrimRight(stored, " "), &w) != nil {
		return witness{}
	}
	return w
}

// writeHighWaterMark overwrites in place, at a fixed width. The commit stands whether or not it works.
func (d database) writeHighWaterMark(head *Head) {
	const width = 160
	stored, _ := sealJSON([]byte(witnessName), &witness{Seq: head.Seq, Hash: head.Hash, LastRun: head.LastRun})
	if file, err := os.OpenFile(filepath.Join(d.dir, witnessName), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(append(stored, bytes.Repeat([]byte(" "), max(0, width-len(stored)))...))
		_ = file.Close()
	}
}

// syncUnwitnessed makes the newest commit durable, unless the witness shows that it is. A run that was killed
// between writing a commit and syncing it has left it readable, and a power cut would still take it back.
func (d database) syncUnwitnessed(head *Head) error {
	if d.witness().Seq == head.Seq {
		return nil
	}
	if err := durable.Sync(d.path()); err != nil {
		return fmt.Errorf("cannot sync the journal: %w", err)
	}
	return nil
}

func (w witness) check(head *Head) error {
	switch {
	case w.Seq > head.Seq:
		return fmt.Errorf("it ends at event %d, and had reached event %d", head.Seq, w.Seq)
	case w.Seq == head.Seq && w.Hash != head.Hash:
		return fmt.Errorf("event %d is not the one that was recorded", w.Seq)
	}
	return nil
}
