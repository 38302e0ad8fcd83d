package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"nodectl/internal/control/admission"
	"nodectl/internal/control/outcome"
	"nodectl/internal/output/report"
	"nodectl/state"
	"nodectl/tasks"
)

// record carries out a command that changes the journal and not the node. If decide returns no note, nothing is recorded.
func (r *Runner) record(ctx context.Context, decide func(*state.Fold) (*state.Note, error)) error {
	e := r.env
	return r.locked(ctx, func(s *session) error {
		note, err := decide(s.fold)
		if note == nil || err != nil {
			return err
		}
		note.Actor = e.Actor
		if err := s.journal.Append(state.Event{Time: e.Now(), Note: note}); err != nil {
			return err
		}
		o := e.NothingToDo()
		o.WarnOf(s.releaseGuards(ctx))
		o.Warn(e.Diagnostics.TakeWarnings()...)
		s.publish(ctx, o, outcome.ReadLastCheck(e.StateDir))
		for _, warning := range o.Report().Warnings {
			e.Log.Warn().Msg(warning)
		}
		return nil
	})
}

// Pause stops reconcile. A length of 0 means until Unpause.
func (r *Runner) Pause(ctx context.Context, length time.Duration) (*state.Pause, error) {
	pause := &state.Pause{User: r.env.Actor.User, Message: r.env.Actor.Message}
	if length > 0 {
		pause.Until = r.env.Now().Add(length).UTC()
	}
	return pause, r.record(ctx, func(*state.Fold) (*state.Note, error) { return &state.Note{Pause: pause}, nil })
}

// Unpause lets reconcile run again.
func (r *Runner) Unpause(ctx context.Context) (wasPaused bool, err error) {
	err = r.record(ctx, func(fold *state.Fold) (*state.Note, error) {
		wasPaused = admission.ActivePause(&fold.Head, r.env.Now()) != nil
		if !wasPaused {
			return nil, nil
		}
		return &state.Note{Unpause: true}, nil
	})
	return wasPaused, err
}

// Confirm keeps the run that is on trial, and returns its number.
func (r *Runner) Confirm(ctx context.Context) (run int, err error) {
	err = r.record(ctx, func(fold *state.Fold) (*state.Note, error) {
		switch {
		case fold.Trial == nil:
			return nil, errors.New("there is no trial to confirm: `nodectl history` shows whether it was reverted")
		case fold.Open != nil && fold.Open.Mode != state.Repair:
			return nil, fmt.Errorf("cannot confirm while run %d is unfinished: run `nodectl resume` first", fold.Open.Number)
		}
		run = fold.Trial.Run
		return &state.Note{Confirm: true}, nil
	})
	return run, err
}

// Forget gives tasks up, with their parts, and leaves the node as it is.
func (r *Runner) Forget(ctx context.Context, ids []string) error {
	return r.record(ctx, func(fold *state.Fold) (*state.Note, error) {
		if fold.Open != nil {
			return nil, fmt.Errorf("cannot forget while run %d is unfinished: run `nodectl resume` first", fold.Open.Number)
		}
		var problems []error
		for _, id := range ids {
			owed := slices.ContainsFunc(fold.Debts, func(debt state.Debt) bool { return debt.Target == id })
			if record, err := fold.Record(id); err == nil && len(record.Tenures) == 0 && !owed {
				problems = append(problems, fmt.Errorf("cannot forget %s: nodectl has no such task; an ID reads like file:/etc/hosts or service:ssh.service", id))
			}
		}
		inForce, err := r.env.Executor.Stored(ctx, r.env.Reader, fold.InForce.Spec)
		forget := slices.Clone(ids)
		for i := range inForce {
			if slices.Contains(ids, string(inForce[i].PartOf)) {
				forget = append(forget, string(inForce[i].ID))
			}
		}
		return &state.Note{Forget: forget, Concealed: r.holdingSecrets(fold, forget)}, errors.Join(append(problems, err)...)
	})
}

// holdingSecrets picks the tasks that have left a secret on the node.
func (r *Runner) holdingSecrets(fold *state.Fold, ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		record, err := fold.Record(id)
		if err != nil || slices.Contains(fold.Concealed, id) {
			return true
		}
		last := r.env.Builder(report.Brief).Decode(id, record.Last)
		return last == nil || !slices.ContainsFunc(last.View().Texts, func(text tasks.Text) bool { return text.Secrecy == tasks.Secret })
	})
}
