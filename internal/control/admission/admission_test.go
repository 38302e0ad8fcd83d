package admission

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"nodectl/state"
)

var (
	now = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

	old   = state.Spec{Identity: "old", Tasks: "1", Sources: []string{"/a"}}
	fresh = state.Spec{Identity: "new", Tasks: "2", Sources: []string{"/a"}}
	moved = state.Spec{Identity: "new", Tasks: "2", Sources: []string{"/b"}}

	rolledBack = []state.Hold{{Identity: "new"}}
	undone     = []state.Hold{{Identity: "new", Undone: true}}
	trial      = &state.Trial{Run: 3}
	pause      = &state.Pause{}
	failing    = &state.Streak{Of: "new", Count: 3, Last: now}
)

func TestWhatKeepsASpecFromStarting(t *testing.T) {
	for name, row := range map[string]struct {
		head    state.Head
		spec    state.Spec
		inFleet bool
		// The obstacles of apply, reconcile, rotate, and rotate with -f.
		want [4]Obstacle
	}{
		"a new spec":                      {spec: fresh},
		"the spec in force":               {spec: old},
		"a trial":                         {head: state.Head{Trial: trial}, spec: fresh, want: [4]Obstacle{OnTrial, OnTrial, OnTrial, OnTrial}},
		"the spec on trial":               {head: state.Head{Trial: trial}, spec: old},
		"a trial that failed in place":    {head: state.Head{Trial: trial, Stray: &state.Stray{}}, spec: old, want: [4]Obstacle{OnTrial, OnTrial}},
		"a spec that was rolled back":     {head: state.Head{Held: rolledBack}, spec: fresh, want: [4]Obstacle{None, Held, Held}},
		"the same in a fleet":             {head: state.Head{Held: rolledBack}, spec: fresh, inFleet: true, want: [4]Obstacle{None, Held, Held}},
		"a spec that was undone":          {head: state.Head{Held: undone}, spec: fresh, want: [4]Obstacle{None, Held, Held}},
		"a fleet decides on that":         {head: state.Head{Held: undone, Refused: failing}, spec: fresh, inFleet: true, want: [4]Obstacle{None, None, Held}},
		"a hold on another spec":          {head: state.Head{Held: []state.Hold{{Identity: "other"}}}, spec: fresh},
		"a hold and a trial":              {head: state.Head{Held: undone, Trial: trial}, spec: fresh, want: [4]Obstacle{OnTrial, Held, Held, OnTrial}},
		"a pause":                         {head: state.Head{Pause: pause}, spec: fresh, want: [4]Obstacle{None, Paused, Paused, Paused}},
		"a pause and other sources":       {head: state.Head{Pause: pause}, spec: moved, want: [4]Obstacle{None, Paused, Paused}},
		"a pause and the spec in force":   {head: state.Head{Pause: pause}, spec: old, want: [4]Obstacle{None, Paused}},
		"a pause that has ended":          {head: state.Head{Pause: &state.Pause{Until: now}}, spec: fresh},
		"a pause and a hold":              {head: state.Head{Pause: pause, Held: undone}, spec: fresh, want: [4]Obstacle{None, Paused, Paused, Paused}},
		"a third failure":                 {head: state.Head{Refused: failing}, spec: fresh, want: [4]Obstacle{None, BackingOff, BackingOff}},
		"the same, in a fleet":            {head: state.Head{Refused: failing}, spec: fresh, inFleet: true, want: [4]Obstacle{None, BackingOff, BackingOff}},
		"a second failure":                {head: state.Head{Refused: &state.Streak{Of: "new", Count: 2, Last: now}}, spec: fresh},
		"a third failure a minute ago":    {head: state.Head{Refused: &state.Streak{Of: "new", Count: 3, Last: now.Add(-time.Minute)}}, spec: fresh},
		"a failure dated in the future":   {head: state.Head{Refused: &state.Streak{Of: "new", Count: 9, Last: now.Add(time.Hour)}}, spec: fresh},
		"a third failure of another spec": {head: state.Head{Refused: &state.Streak{Of: "other", Count: 3, Last: now}}, spec: fresh},
	} {
		row.head.InForce.Spec = old
		var got [4]Obstacle
		for i, command := range []Command{Apply, Reconcile, Rotate, Rotate} {
			got[i] = Decide(Question{Command: command, Head: &row.head, Now: now, Spec: row.spec, InFleet: row.inFleet, SourcesNamed: i == 3}).Obstacle
		}
		assert.Equal(t, row.want, got, name)
	}
}

func TestHowASpecStarts(t *testing.T) {
	for name, row := range map[string]struct {
		question    Question
		halfChanged bool
		want        Decision
	}{
		"apply repairs the spec in force":        {question: Question{Command: Apply, Spec: old, InFleet: true}, want: Decision{Mode: state.Repair, LiftsHolds: true}},
		"unless a failure was left":              {question: Question{Command: Apply, Spec: old}, halfChanged: true, want: Decision{Mode: state.Change, LiftsHolds: true}},
		"apply trusts the same sources":          {question: Question{Command: Apply, Spec: fresh}, want: Decision{Mode: state.Change, LiftsHolds: true}},
		"and doubts others":                      {question: Question{Command: Apply, Spec: moved}, want: Decision{Mode: state.Change, LiftsHolds: true, LimitsRelease: true}},
		"unless it is told not to":               {question: Question{Command: Apply, Spec: moved, AllowRelease: true}, want: Decision{Mode: state.Change, LiftsHolds: true}},
		"apply takes a turn":                     {question: Question{Command: Apply, Spec: fresh, InFleet: true}, want: Decision{Mode: state.Change, LiftsHolds: true, NeedsTurn: true}},
		"the timer always doubts":                {question: Question{Command: Reconcile, Spec: fresh}, want: Decision{Mode: state.Change, LimitsRelease: true}},
		"the timer takes a turn":                 {question: Question{Command: Reconcile, Spec: fresh, InFleet: true, AllowRelease: true}, want: Decision{Mode: state.Change, NeedsTurn: true}},
		"but not to repair":                      {question: Question{Command: Reconcile, Spec: old, InFleet: true, AllowRelease: true}, want: Decision{Mode: state.Repair}},
		"a fleet may go back to a smaller spec":  {question: Question{Command: Reconcile, Spec: fresh, InFleet: true, WayBack: true}, want: Decision{Mode: state.Change, NeedsTurn: true}},
		"a proof spares no old machine its turn": {question: Question{Command: Reconcile, Spec: fresh, InFleet: true, Proven: true, AllowRelease: true}, want: Decision{Mode: state.Change, NeedsTurn: true}},
		"the spec lets a change reboot":          {question: Question{Command: Apply, Spec: fresh, SpecMayReboot: true}, want: Decision{Mode: state.Change, LiftsHolds: true, MayReboot: true}},
		"but no repair":                          {question: Question{Command: Apply, Spec: old, SpecMayReboot: true}, want: Decision{Mode: state.Repair, LiftsHolds: true}},
		"which the flag does":                    {question: Question{Command: Apply, Spec: old, RebootFlag: new(true)}, want: Decision{Mode: state.Repair, LiftsHolds: true, MayReboot: true}},
		"the flag can forbid it too":             {question: Question{Command: Apply, Spec: fresh, SpecMayReboot: true, RebootFlag: new(false)}, want: Decision{Mode: state.Change, LiftsHolds: true}},
		"a rotation is all or nothing":           {question: Question{Command: Rotate, Spec: old, InFleet: true}, want: Decision{Mode: state.Change, LimitsRelease: true}},
		"with a new spec it takes a turn":        {question: Question{Command: Rotate, Spec: fresh, InFleet: true}, want: Decision{Mode: state.Change, LimitsRelease: true, NeedsTurn: true}},
	} {
		row.question.Head = &state.Head{InForce: state.InForce{Spec: old}}
		if row.halfChanged {
			row.question.Head.Stray = &state.Stray{}
		}
		assert.Equal(t, row.want, Decide(row.question), name)
	}
}

func TestTheWaitBetweenTriesDoublesUpToAnHour(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: 0, 2: 0, 3: time.Minute, 4: 2 * time.Minute, 8: 32 * time.Minute, 9: time.Hour, 900: time.Hour} {
		assert.Equal(t, want, RetryAt(&state.Streak{Count: failures, Last: now}).Sub(now), failures)
	}
}

func TestANewMachineNeedsNoTurnForAProvenSpec(t *testing.T) {
	for _, proven := range []bool{false, true} {
		assert.Equal(t, !proven, Decide(Question{Command: Reconcile, Head: &state.Head{}, Spec: fresh, InFleet: true, Proven: proven}).NeedsTurn)
	}
}
