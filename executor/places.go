package executor

import (
	"context"
	"slices"

	"nodectl/internal/storage/effect"
	"nodectl/state"
	"nodectl/tasks"
)

// This file reads the undo log for a rollback: which places were written since, and what each held before.

// stepID names a step by its run's first event and its number in that run.
type stepID struct {
	run  uint64
	step int
}

// placeReader makes one pass over the journal.
type placeReader struct {
	*survey
	targets   effect.Targets
	forgotten map[string]bool
	// ops are the steps that the restorer needs in order to derive effects, and opIDs their names.
	ops      []tasks.Op
	opIDs    []stepID
	unlogged bool
	// since are the operations that stand, of all kinds but the restorer.
	since []tasks.Op
	// derived is nil in the first pass.
	derived map[stepID][]effect.Effect
}

// readPlaces sets the places that a rollback has to bring back.
func (s *survey) readPlaces(ctx context.Context, reader *state.Reader) error {
	restorer, fold := s.Kinds.Restorer(), s.in.Fold
	if restorer == nil || s.in.Run.Back == nil {
		return nil
	}
	last := fold.Seq
	if fold.Open != nil {
		last = fold.Open.First - 1
	}
	pass := func(derived map[stepID][]effect.Effect) (*placeReader, error) {
		p := &placeReader{survey: s, forgotten: map[string]bool{}, derived: derived}
		return p, reader.Passages(s.in.Run.Back.Seq, last, p.add)
	}
	p, err := pass(nil)
	if err == nil && p.unlogged {
		// Effects are derived from the newest step backwards, and then have to be taken in order with the others.
		derived := map[stepID][]effect.Effect{}
		for i, effects := range restorer.DeriveEffects(ctx, p.ops, p.targets.List()) {
			derived[p.opIDs[i]] = effects
		}
		p, err = pass(derived)
	}
	s.places, s.forgotten, s.in.Since = p.targets.List(), p.forgotten, map[tasks.ID][]tasks.Op{}
	for _, op := range p.since {
		s.in.Since[op.ID] = append(s.in.Since[op.ID], op)
		if s.isJoint(op.ID) {
			s.jointOps = append(s.jointOps, op)
		}
	}
	return err
}

func (p *placeReader) add(passage state.Passage) {
	for _, task := range passage.Forgotten {
		p.targets.Forget(task)
		p.forgotten[task] = true
		p.since = slices.DeleteFunc(p.since, func(op tasks.Op) bool { return string(op.ID) == task })
	}
	run := passage.Run
	if run == nil {
		return
	}
	if passage.AfterGap {
		p.targets, p.ops, p.opIDs, p.since = effect.Targets{}, nil, nil, nil
	}
	for i := range run.Steps {
		p.addStep(run, i)
	}
	for e := range run.Lasting() {
		p.targets.Add(e, run.WriterOf(e.Step))
	}
}

func (p *placeReader) addStep(run *state.Run, i int) {
	step, name := &run.Steps[i], stepID{run: run.First, step: i}
	for _, e := range p.derived[name] {
		p.targets.Add(&e, run.WriterOf(i))
	}
	op := tasks.Op{ID: tasks.ID(step.Task)}
	isRestorers := p.isRestorers(op.ID)
	needsEffects, movesPaths := step.Unlogged && isRestorers, step.Reveals && !isRestorers
	derives := p.derived == nil && (needsEffects || movesPaths)
	if !step.Stands() || !derives && isRestorers {
		return
	}
	from, fromErr := p.in.Decode(op.ID, step.Before)
	to, toErr := p.in.Decode(op.ID, step.After)
	// Only a kind that this version lacks fails to decode, and the plan refuses that one's release.
	if op.From, op.To = from, to; fromErr != nil || toErr != nil {
		return
	}
	if derives {
		p.ops, p.opIDs, p.unlogged = append(p.ops, op), append(p.opIDs, name), p.unlogged || needsEffects
	}
	if !isRestorers {
		p.since = append(p.since, op)
	}
}

// isRestorers reports whether a task is of the kind that restores places.
func (x *Executor) isRestorers(id tasks.ID) bool {
	kind, _ := x.Kinds.Of(id)
	_, restores := kind.(tasks.Restorer)
	return restores
}

// strayWrites returns the effects that went through a path of some targets, and hit another place. A kind that
// goes back by its own rules writes to the path, wherever that leads by now. Such a write is taken back too.
func strayWrites(effects []effect.Effect, targets []effect.Target) []effect.Effect {
	paths, places := map[string]bool{}, map[effect.Place]bool{}
	for i := range targets {
		paths[targets[i].Path], places[targets[i].Place] = true, true
	}
	return slices.DeleteFunc(effects, func(e effect.Effect) bool { return e.Shared || !paths[e.Path()] || places[e.Place] })
}
