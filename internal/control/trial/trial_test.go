package trial_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/executor"
	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/trial"
	"nodectl/state"
)

// reverter notes its calls, and what the tried file held at each.
type reverter struct {
	trial.Reverter
	file       string
	calls      []string
	failsToArm bool
}

func (r *reverter) note(call string) {
	text, _ := os.ReadFile(r.file)
	r.calls = append(r.calls, call+"@"+string(text))
}

func (r *reverter) Arm(context.Context, time.Time) error {
	if r.note("arm"); r.failsToArm {
		return errors.New("it cannot run")
	}
	return nil
}

func (r *reverter) Disarm(context.Context) error {
	r.note("disarm")
	return nil
}

// play runs steps such as "apply:old" on a real journal and a real root, and returns the reverter's calls and the end state.
func play(t *testing.T, steps string) string {
	root := t.TempDir()
	r := &reverter{file: filepath.Join(root, "f"), failsToArm: strings.Contains(steps, "unarmed")}
	var onTrial bool
	for step := range strings.FieldsSeq(steps) {
		verb, text, _ := strings.Cut(step, ":")
		spec := "files:\n- {path: /f, content: '" + text + "'}\n"
		if text == "bad" {
			spec += "- {path: /g, content: g, owner: nobody-at-all}\n"
		}
		e := env.New(env.Options{Root: root, StateDir: root + "/state", Sources: []string{"-"}, Stdin: []byte(spec), Now: time.Now})
		journal, err := e.Lock(t.Context(), nil)
		require.NoError(t, err)
		e.Executor.Keepers = []executor.GuardKeeper{trial.Keeper{Reverter: r, Journal: journal}}
		switch verb {
		case "edit":
			require.NoError(t, os.WriteFile(r.file, []byte(text), 0o644))
		case "confirm":
			require.NoError(t, journal.Append(state.Event{Time: time.Now(), Note: &state.Note{Confirm: true}}))
			require.NoError(t, e.Executor.ReleaseGuards(t.Context(), journal, e.Actor))
		case "revert":
			request, err := trial.RevertRequest(e.Reader, *journal.Now().Trial, e.Actor)
			require.NoError(t, err)
			_, err = e.Executor.Apply(t.Context(), journal, request)
			require.NoError(t, err)
		default:
			loaded, err := loader.New(e).Load(t.Context(), journal.Now())
			require.NoError(t, err)
			request := executor.Request{Began: state.Began{Mode: state.Change, Spec: loaded.Spec, NoRollback: verb == "leave"}, Goal: loaded.Goal}
			if verb == "try" || verb == "unarmed" {
				request.Guards = []executor.Guard{trial.Guard{Reverter: r, Length: time.Minute, Now: time.Now}}
			}
			_, err = e.Executor.Apply(t.Context(), journal, request)
			require.Equal(t, verb == "unarmed", err != nil, err)
		}
		onTrial = journal.Now().Trial != nil
		require.NoError(t, journal.Close())
		e.Close()
	}
	if onTrial {
		r.note("on trial")
	} else {
		r.note("end")
	}
	return strings.Join(r.calls, ", ")
}

func TestATrialIsArmedFromBeforeItsChangeUntilItsEnd(t *testing.T) {
	for steps, want := range map[string]string{
		"apply:old try:new":                  "arm@old, on trial@new",
		"apply:old try:new confirm":          "arm@old, disarm@new, end@new",
		"apply:old try:new revert":           "arm@old, disarm@old, end@old",
		"apply:old try:new edit:mine revert": "arm@old, disarm@old, end@old",
		"try:new revert":                     "arm@, disarm@, end@",
		"apply:old try:bad":                  "arm@old, disarm@old, end@old",
		"apply:old unarmed:new":              "arm@old, disarm@old, end@old",
		"apply:old try:old":                  "end@old",
		"apply:old edit:drift try:old":       "end@old",
		"apply:old leave:bad try:new revert": "arm@bad, disarm@old, end@old",
	} {
		assert.Equal(t, want, play(t, steps), steps)
	}
}
