package state

import "fmt"

// Recovery is what a repair adds to the journal.
type Recovery struct {
	// Gap marks an event that stands in for a lost one.
	Gap bool `json:"gap,omitempty"`
	// Hash is the lost event's, where it is known, so that the events after it stay as they are.
	Hash string `json:"hash,omitempty"`

	// Seal sums up every event before a rebuild, since no hash reaches across a gap.
	Seal string `json:"seal,omitempty"`
	// Head and Records replace the fold, which cannot be worked out across a gap.
	Head    *Head             `json:"head,omitempty"`
	Records map[string]Record `json:"records,omitempty"`
}

func (e *Event) recovery() Recovery {
	if e.Note == nil || e.Note.Recovery == nil {
		return Recovery{}
	}
	return *e.Note.Recovery
}

// replay folds events of which some may have been lost.
type replay struct {
	*Fold
	// blind is set from a gap until a repair replaces the fold. Whole runs are
	// still followed, for history's sake, but the fold is not to be believed.
	blind bool
}

func newReplay() *replay { return &replay{Fold: NewFold()} }

func (p *replay) add(e *Event, hash string) (*Run, error) {
	recovery := e.recovery()
	switch {
	case recovery.Gap:
		p.blind, p.Open, p.OpenAt = true, nil, 0
	case p.blind && p.Open == nil && e.Began == nil && e.Note == nil:
		// The rest of a run that a gap cut through only moves the chain on.
		e = &Event{Seq: e.Seq, Prev: e.Prev, Note: &Note{}}
	}
	run, err := p.Fold.add(e, hash)
	if err != nil || recovery.Head == nil {
		return run, err
	}
	return nil, p.replace(recovery)
}

func (p *replay) replace(recovery Recovery) error {
	head := *recovery.Head
	head.Seq, head.Hash = p.Seq, p.Hash
	if head.OpenAt == 0 {
		p.Open = nil
	} else if head.OpenAt != p.OpenAt {
		return fmt.Errorf("event %d names an open run that is not there", p.Seq)
	}
	p.Head, p.blind = head, false
	p.addWording()
	for task := range p.records {
		p.dirty[task] = true
	}
	clear(p.records)
	for task, record := range recovery.Records {
		encoded, err := encodeRecord(task, record)
		if err != nil {
			return err
		}
		p.setRecord(task, encoded)
	}
	return nil
}

// replay folds the events up to last, and calls visit after each.
func (r *Reader) replay(last uint64, visit func(*replay, *Event, *Run) error) (*replay, error) {
	p := newReplay()
	return p, r.Events(1, last, func(e *Event, hash string) error {
		run, err := p.add(e, hash)
		if err != nil {
			return r.db.damaged(err)
		}
		if visit == nil {
			return nil
		}
		return visit(p, e, run)
	})
}
