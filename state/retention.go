package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
)

const (
	defaultKeepSpecs = 20
	defaultKeepRuns  = 500
)

// Needs lists the content that a stored resolved spec names.
type Needs func(resolvedSpec content.Digest) ([]content.Digest, error)

// Retention says what Collect keeps. Whatever it says, all that was found before
// nodectl stays, and all that the present state, an open run or a trial needs.
type Retention struct {
	// KeepSpecs is how many of the specs last in force can be rolled back to. The default is 20.
	KeepSpecs int
	// KeepRuns is how many runs under those specs keep what they replaced, such
	// as hand edits and renewed certificates. The default is 500.
	KeepRuns int
	// Compact collects now, however little has aged, and then compacts the database.
	Compact bool
	Needs   Needs
}

// Collected is what Collect did.
type Collected struct {
	// Walked is false where too little had aged to be worth a look.
	Walked bool `json:"-"`
	// Specs counts the specs that can be rolled back to, the one in force included.
	Specs int `json:"specs"`
	// Dropped counts pieces of content, and Freed their bytes.
	Dropped int   `json:"dropped"`
	Freed   int64 `json:"freedBytes"`
	// DatabaseBefore and DatabaseAfter are its sizes around a compaction.
	DatabaseBefore int64 `json:"databaseBytesBefore"`
	DatabaseAfter  int64 `json:"databaseBytesAfter"`
}

// Collect drops old content, and never an event. Call it after every run: it
// mostly reads one small file, and goes through the journal only once enough has
// aged. It also stores again any lost content that the run came across.
func (j *Journal) Collect(ctx context.Context, keep Retention) (Collected, error) {
	keep.KeepSpecs, keep.KeepRuns = cmp.Or(keep.KeepSpecs, defaultKeepSpecs), cmp.Or(keep.KeepRuns, defaultKeepRuns)
	if keep.KeepSpecs < 0 || keep.KeepRuns < 0 {
		return Collected{}, errors.New("cannot keep fewer than one spec or run")
	}
	if j.broken != nil {
		return Collected{}, j.broken
	}
	h, err := j.readHorizon()
	if err == nil {
		err = j.updateHorizon(ctx, h)
	}
	if err != nil {
		return Collected{}, err
	}
	collected := Collected{Specs: len(h.Specs)}
	if keep.Compact || j.due(h, keep) {
		if collected, err = j.collect(ctx, h, keep); err != nil {
			return collected, err
		}
	}
	if j.written || collected.Walked {
		if err := errors.Join(durable.SweepTemp(j.Dir()), j.store.Tidy(ctx)); err != nil {
			return collected, err
		}
	}
	if keep.Compact {
		collected.DatabaseBefore, collected.DatabaseAfter, err = j.db.compact()
	}
	return collected, err
}

// updateHorizon counts a new spec in, and takes content that is stored again off the list of the lost.
func (j *Journal) updateHorizon(ctx context.Context, h *horizon) error {
	left, err := j.store.Restock(ctx, h.Lost)
	if err != nil {
		return err
	}
	if !h.addSpec(j.fold.InForce.Spec) && len(left) == len(h.Lost) {
		return nil
	}
	h.Lost = left
	return j.writeHorizon(h)
}

// due lets a quarter more specs gather than are asked for, so that one walk serves several changes.
func (j *Journal) due(h *horizon, keep Retention) bool {
	return len(h.Specs)-h.Spare >= keep.KeepSpecs+max(1, keep.KeepSpecs/4) || j.fold.Seq >= h.Seq+2*uint64(keep.KeepRuns)
}

func (j *Journal) collect(ctx context.Context, old *horizon, keep Retention) (Collected, error) {
	line, err := j.timeline(ctx)
	if err != nil {
		return Collected{}, err
	}
	h := line.horizon(old, j.fold, keep)
	live, err := j.live(ctx, j.fold.Seq, h, keep.Needs)
	if err != nil {
		return Collected{}, err
	}
	for _, spec := range live.unreadable {
		// What it names is unknown, and must not be dropped on a guess.
		if !slices.Contains(old.Lost, spec.digest) {
			return Collected{}, fmt.Errorf("cannot apply retention: %w", spec.err)
		}
	}
	h.Lost = slices.DeleteFunc(old.Lost, func(digest content.Digest) bool { return !live.has(digest) })
	if err := j.writeHorizon(h); err != nil {
		return Collected{}, err
	}
	crash.Point("retention recorded")
	swept, err := j.store.Sweep(ctx, live.has)
	return Collected{Walked: true, Specs: len(h.Specs), Dropped: swept.Pieces, Freed: swept.Bytes}, err
}

// period is a stretch of the journal under one spec. Both ends lie between runs.
type period struct {
	InForce
	first, last uint64
}

// timeline is the outline of the journal that retention decides by.
type timeline struct {
	periods []period
	// runEnds are the last events of the numbered runs.
	runEnds []uint64
}

func (j *Journal) timeline(ctx context.Context) (*timeline, error) {
	line := &timeline{periods: []period{{}}}
	_, err := j.replay(j.fold.Seq, func(p *replay, _ *Event, run *Run) error {
		if p.Open != nil || p.blind {
			return context.Cause(ctx)
		}
		if now := &line.periods[len(line.periods)-1]; now.Same(p.InForce.Spec) && now.Before == p.InForce.Before {
			now.last = p.Seq
		} else {
			line.periods = append(line.periods, period{InForce: p.InForce, first: p.Seq, last: p.Seq})
		}
		if run != nil && run.Number != 0 && run.Number <= p.LastRun {
			line.runEnds = append(line.runEnds, p.Seq)
		}
		return context.Cause(ctx)
	})
	return line, err
}

// at returns the period that an event lies in or, inside a run, follows.
func (t *timeline) at(seq uint64) period {
	i, found := slices.BinarySearchFunc(t.periods, seq, func(p period, seq uint64) int { return cmp.Compare(p.first, seq) })
	if !found {
		i--
	}
	return t.periods[i]
}

// horizon chooses what to keep. It never promises what the old one has let go.
func (t *timeline) horizon(old *horizon, now *Fold, keep Retention) *horizon {
	h := &horizon{Seq: now.Seq, Floor: old.Floor}
	if aged := len(t.runEnds) - keep.KeepRuns; aged > 0 {
		h.Floor = max(h.Floor, t.runEnds[aged-1])
	}
	anchor := func(seq uint64) bool {
		if old.covers(seq) {
			h.Anchors = append(h.Anchors, seq)
			h.addSpec(t.at(seq).Spec)
		}
		return old.covers(seq)
	}
	for i, p := range slices.Backward(t.periods) {
		if p.Tasks == "" || slices.ContainsFunc(h.Specs, p.Same) {
			continue
		}
		if len(h.Specs) == keep.KeepSpecs {
			h.Floor = max(h.Floor, t.periods[i+1].first)
			break
		}
		anchor(p.first)
		anchor(p.last)
	}
	// Where `rollback` leads, again and again.
	for back, steps := now.InForce.Before, 1; steps < keep.KeepSpecs && back != 0 && anchor(back); steps++ {
		back = t.at(back).Before
	}
	if now.Stray != nil {
		anchor(now.Stray.Before)
	}
	if now.Trial != nil {
		anchor(now.Trial.Before)
		// That is where it is reverted to, if it began between two specs.
		if now.InForce.Run == now.Trial.Run {
			anchor(now.InForce.Before)
		}
	}
	if now.Open != nil && now.Open.Back != nil {
		h.Anchors = append(h.Anchors, now.Open.Back.Seq)
	}
	h.addSpec(now.InForce.Spec)
	h.Anchors = slices.DeleteFunc(h.Anchors, func(seq uint64) bool { return seq >= h.Floor })
	slices.Sort(h.Anchors)
	h.Anchors, h.Spare = slices.Compact(h.Anchors), max(0, len(h.Specs)-keep.KeepSpecs)
	return h
}
