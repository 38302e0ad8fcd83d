package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/fleet"
	"nodectl/state"
)

// listener is a fleet that only hears how turns ended.
type listener struct {
	fleet.Coordinator
	heard string
	down  bool
}

func (l *listener) GiveBack(_ context.Context, _ fleet.Ticket, outcome fleet.Outcome) error {
	switch {
	case l.down:
		return errors.New("no answer")
	case outcome.Failure != nil:
		l.heard = fmt.Sprintf("failed in run %d at %q", outcome.Failure.Run, outcome.Failure.Task)
	case outcome.Proven:
		l.heard = "proven"
	default:
		l.heard = "nothing learned"
	}
	return nil
}

// eventsOf returns the events of one run or note. The turn is for the spec "new".
func eventsOf(word string, number int) []state.Event {
	payload := state.Payload{Data: json.RawMessage("{}")}
	began := state.Event{
		Began:   &state.Began{Number: number, Mode: state.Change, Spec: state.Spec{Identity: "new"}},
		Intents: []state.Intent{{Task: "t:a", Before: payload, After: payload}},
	}
	done, failure := []state.Outcome{{}}, state.Failure{Task: "t:a", Message: "broken"}
	ended := state.Event{Outcomes: done, Committed: true, Ended: &state.Ended{Result: state.Applied}}
	failed := func(result state.Result) *state.Ended {
		return &state.Ended{Result: result, Failures: []state.Failure{failure}}
	}
	switch word {
	case "tried":
		began.Began.Trial = time.Now()
	case "other":
		began.Began.Spec.Identity = "other"
	case "undone":
		ended = state.Event{Outcomes: done, Restored: done, Undoing: &failure, Ended: failed(state.RolledBack)}
	case "left":
		ended = state.Event{Outcomes: done, Ended: failed(state.Failed)}
	case "rejected":
		ended = state.Event{Outcomes: []state.Outcome{{Untouched: true}}, Ended: failed(state.Failed)}
	case "mended":
		return []state.Event{{Note: &state.Note{Recovery: &state.Recovery{}}}}
	case "outage":
		return nil
	}
	return []state.Event{began, ended}
}

func TestWhatTheFleetHearsOfATurn(t *testing.T) {
	for history, want := range map[string]string{
		"":               "nothing learned",
		"applied":        "proven",
		"tried":          "nothing learned",
		"rejected":       "nothing learned",
		"other":          "nothing learned",
		"undone":         `failed in run 1 at "t:a"`,
		"left":           `failed in run 1 at "t:a"`,
		"undone other":   `failed in run 1 at "t:a"`,
		"applied other":  `failed in run 1 at ""`,
		"mended applied": "given up",
		"applied outage": "still owed",
	} {
		journal, err := state.NewReader(t.TempDir()).Lock(t.Context(), "test", time.Second)
		require.NoError(t, err)
		data, err := json.Marshal(claim{Fleet: "k8s://ns/spec", Ticket: fleet.NewTicket("a", fleet.Rollout{}), Identity: "new"})
		require.NoError(t, err)
		require.NoError(t, journal.AddClaim(time.Now(), state.Actor{}, state.Claim{Guard: guardName, Data: data}))
		for i, word := range strings.Fields(history) {
			require.NoError(t, journal.Append(eventsOf(word, i+1)...))
		}
		l := &listener{down: strings.Contains(history, "outage")}
		keeper := &Keeper{Journal: journal, Connect: func(fleet.Name, string) fleet.Coordinator { return l }}
		keeper.Look = func(context.Context, bool) fleet.Health { return fleet.Health{} }
		switch done, err := keeper.Release(t.Context(), journal.Now().Claims[0]); {
		case !done:
			l.heard = "still owed"
		case err != nil:
			l.heard = "given up"
		}
		assert.Equal(t, want, l.heard, history)
		require.NoError(t, journal.Close())
	}
}
