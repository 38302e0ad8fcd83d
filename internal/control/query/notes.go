package query

import (
	"slices"
	"strings"

	"nodectl/internal/output/report"
	"nodectl/state"
)

// Notes lists, newest first, the commands that were recorded without a run number.
func Notes(reader *state.Reader) ([]report.Note, error) {
	head, err := reader.Head()
	if err != nil {
		return nil, err
	}
	notes := []report.Note{}
	err = reader.Events(1, head.Seq, func(event *state.Event, _ string) error {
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
	case note == nil || event.ConcernsGuard():
		return state.Actor{}, ""
	case note.Pause != nil && !note.Pause.Until.IsZero():
		return note.Actor, "paused until " + report.Stamp(note.Pause.Until)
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
