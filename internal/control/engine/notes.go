package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"nodectl/internal/output/report"
	"nodectl/state"
)

// note records a command that changes the journal and not the node.
func (e *Engine) note(ctx context.Context, decide func(*state.Fold) (state.Note, error)) error {
	return e.Locked(ctx, func(journal *state.Journal) error {
		note, err := decide(journal.Now())
		if err != nil {
			return err
		}
		note.Actor = e.options.Actor
		if err := journal.Append(state.Event{Time: e.options.Now(), Note: &note}); err != nil {
			return err
		}
		s, r := &session{Engine: e, journal: journal, fold: journal.Now()}, e.blank()
		for _, problem := range s.publish(ctx, r, s.lastCheck()) {
			e.options.Log.Warn().Msg(problem.Error())
		}
		return nil
	})
}

// Pause stops reconcile, for good if length is 0.
func (e *Engine) Pause(ctx context.Context, length time.Duration) (*state.Pause, error) {
	pause := &state.Pause{User: e.options.Actor.User, Message: e.options.Actor.Message}
	if length > 0 {
		pause.Until = e.options.Now().Add(length).UTC()
	}
	return pause, e.note(ctx, func(*state.Fold) (state.Note, error) { return state.Note{Pause: pause}, nil })
}

var errNotPaused = errors.New("not paused")

// Unpause lets reconcile run again, and reports whether it was paused.
func (e *Engine) Unpause(ctx context.Context) (bool, error) {
	err := e.note(ctx, func(fold *state.Fold) (state.Note, error) {
		if activePause(&fold.Head, e.options.Now()) == nil {
			return state.Note{}, errNotPaused
		}
		return state.Note{Unpause: true}, nil
	})
	if errors.Is(err, errNotPaused) {
		return false, nil
	}
	return err == nil, err
}

// Forget gives tasks up, with their parts, and leaves the node as it is.
func (e *Engine) Forget(ctx context.Context, ids []string) error {
	return e.note(ctx, func(fold *state.Fold) (state.Note, error) {
		if fold.Open != nil {
			return state.Note{}, fmt.Errorf("cannot forget while run %d is unfinished: run `nodectl resume` first", fold.Open.Number)
		}
		var problems []error
		for _, id := range ids {
			if record, err := fold.Record(id); err == nil && len(record.Tenures) == 0 {
				problems = append(problems, fmt.Errorf("cannot forget %s: nodectl has no such task; an ID reads like file:/etc/hosts or service:ssh.service", id))
			}
		}
		set, err := e.executor.Stored(ctx, e.reader, fold.InForce.Spec)
		forget := slices.Clone(ids)
		for i := range set {
			if slices.Contains(ids, string(set[i].PartOf)) {
				forget = append(forget, string(set[i].ID))
			}
		}
		return state.Note{Forget: forget}, errors.Join(append(problems, err)...)
	})
}

// Notes lists, newest first, what was recorded without a run number.
func (e *Engine) Notes() ([]report.Note, error) {
	head, err := e.reader.Head()
	if err != nil {
		return nil, err
	}
	notes := []report.Note{}
	err = e.reader.Events(1, head.Seq, func(event *state.Event, _ string) error {
		if actor, what := describe(event); what != "" {
			notes = append(notes, report.Note{Time: event.Time, Command: actor.Command, User: actor.User, Message: actor.Message, What: what})
		}
		return nil
	})
	slices.Reverse(notes)
	return notes, err
}

func describe(event *state.Event) (state.Actor, string) {
	switch note := event.Note; {
	case event.Began != nil && event.Began.Number == 0 && event.Began.Spec.Identity == "":
		return event.Began.Actor, "no change on the node; no spec is in force"
	case event.Began != nil && event.Began.Number == 0:
		return event.Began.Actor, "no change on the node; in force is spec " + report.SpecOf(event.Began.Spec).String()
	case note == nil:
		return state.Actor{}, ""
	case note.Pause != nil && !note.Pause.Until.IsZero():
		return note.Actor, "paused until " + clock(note.Pause.Until)
	case note.Pause != nil:
		return note.Actor, "paused"
	case note.Unpause:
		return note.Actor, "unpaused"
	case note.Confirm:
		return note.Actor, "confirmed the trial"
	case note.Follow != nil:
		return note.Actor, "the timer follows " + strings.Join(note.Follow.Sources, ", ")
	case len(note.Forget) > 0:
		return note.Actor, "forgot " + strings.Join(note.Forget, ", ")
	default:
		return note.Actor, "repaired the journal"
	}
}
