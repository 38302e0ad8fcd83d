package planner_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/internal/storage/content"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// value is both what a fake task asks for and its state. The empty one is absent.
type value struct{ Text string }

func (v *value) Content() []content.Digest   { return nil }
func (v *value) View() tasks.View            { return tasks.View{Absent: v.Text == ""} }
func (v *value) Same(other tasks.State) bool { return v.Text == textOf(other) }

// Diff asks for its text. The text "any" accepts what is there, but for a rollback, and "bad" cannot be done.
func (v *value) Diff(s tasks.Situation) (tasks.Change, error) {
	to := v
	switch v.Text {
	case "bad":
		return tasks.Change{}, errors.New("cannot be done")
	case "any":
		to = cmp.Or(s.Past.Earlier(), s.Observed).(*value)
	}
	if to.Same(s.Observed) && !s.Force {
		return tasks.Change{}, nil
	}
	return tasks.Change{Action: tasks.Update, To: to, Reason: describe(s)}, nil
}

// describe puts what a kind was told into the reason of its change, where a test can read it.
func describe(s tasks.Situation) string {
	var words []string
	for _, upstream := range s.Upstream {
		words = append(words, "after "+upstream.ID.Name())
	}
	if s.Final {
		words = append(words, "final")
	}
	return strings.Join(words, ", ")
}

func textOf(s tasks.State) string {
	if s == nil {
		return "?"
	}
	return s.(*value).Text
}

// plainKind is the least that a kind can be. The planner must never ask it to observe or apply.
type plainKind struct {
	tasks.Codec[*value, *value]
	name string
}

func (k plainKind) Name() string { return k.name }

func (plainKind) Observe(context.Context, []tasks.Subject) []tasks.Observation {
	panic("the planner looked at the node")
}

func (plainKind) Apply(context.Context, []tasks.Op) []error { panic("the planner changed the node") }

func (plainKind) Release(s tasks.Situation) (tasks.Change, error) {
	found := s.Past.Found()
	if found == nil || found.Same(s.Observed) {
		return tasks.Change{}, nil
	}
	return tasks.Change{Action: tasks.Delete, To: found, Reason: describe(s)}, nil
}

// unitKind can be owed actions.
type unitKind struct{ plainKind }

func (unitKind) Foresee(p tasks.Payment) tasks.Forecast {
	if p.Has(tasks.Restart) {
		return tasks.Forecast{Action: tasks.Restarted}
	}
	return tasks.Forecast{Action: tasks.Reloaded}
}

func (unitKind) Pay(context.Context, tasks.Payment, tasks.Action) error {
	panic("the planner changed the node")
}

type clusterKind struct{ plainKind }

func (clusterKind) Remote() {}

var kinds = tasks.Kinds{unitKind{plainKind{name: "t"}}, plainKind{name: "plain"}, clusterKind{plainKind{name: "cluster"}}, filesKind{plainKind: plainKind{name: "files"}}}

// idOf gives a bare name the kind "t".
func idOf(name string) tasks.ID {
	if strings.Contains(name, ":") {
		return tasks.ID(name)
	}
	return tasks.NewID("t", name)
}

// parseSpec reads tasks such as "a=1 keep; b=2 after:a restarts:s". It returns them as they come back from the store.
func parseSpec(t *testing.T, text string) (*planner.Catalog, state.Spec) {
	var set tasks.Set
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		name, want, _ := strings.Cut(words[0], "=")
		task := tasks.Task{ID: idOf(name), Want: &value{want}}
		for _, word := range words[1:] {
			switch option, other, _ := strings.Cut(word, ":"); option {
			case "keep":
				task.Keep = true
			case "implicit":
				task.Implicit = true
			case "check":
				task.Judge = true
			case "partOf":
				task.PartOf = idOf(other)
			case "after":
				task.After = append(task.After, idOf(other))
			case "payAfter":
				task.PayAfter = append(task.PayAfter, idOf(other))
			case "precedes":
				task.Precedes = append(task.Precedes, idOf(other))
			case "succeeds":
				task.Succeeds = append(task.Succeeds, idOf(other))
			case "restarts":
				task.Notify = append(task.Notify, tasks.Notice{Target: idOf(other), Verb: tasks.Restart})
			default:
				t.Fatalf("unknown option %q", word)
			}
		}
		set = append(set, task)
	}
	data, err := set.Encode()
	require.NoError(t, err)
	digest := content.Sum(data)
	return planner.NewCatalog(set), state.Spec{Identity: string(digest), Tasks: digest}
}

func payload(text string) state.Payload {
	data, _ := json.Marshal(value{text})
	return state.Payload{Data: data}
}

// world is a real journal and a pretended node.
type world struct {
	t       *testing.T
	journal *state.Journal
	node    map[tasks.ID]string
	inForce *planner.Catalog
	specs   map[content.Digest]*planner.Catalog
	// ends has the last event of each run, from run 0.
	ends []uint64
}

var startOfRuns = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

func newWorld(t *testing.T) *world {
	journal, err := state.NewReader(t.TempDir()).Lock(t.Context(), "test", time.Second)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, journal.Close()) })
	return &world{
		t: t, journal: journal, node: map[tasks.ID]string{}, inForce: planner.NewCatalog(nil),
		specs: map[content.Digest]*planner.Catalog{}, ends: []uint64{0},
	}
}

// edit changes the node by hand, as in "a=1 b=".
func (w *world) edit(text string) {
	for word := range strings.FieldsSeq(text) {
		name, now, _ := strings.Cut(word, "=")
		w.node[idOf(name)] = now
	}
}

func (w *world) record(event state.Event) {
	event.Time = startOfRuns
	require.NoError(w.t, w.journal.Append(event))
}

// applied records a successful run. It does without the planner, so that the history does not depend on what is tested.
func (w *world) applied(text string) {
	goal, spec := parseSpec(w.t, text)
	begun := state.Event{Began: &state.Began{Number: len(w.ends), Mode: state.Change, Spec: spec}}
	ended := state.Event{Committed: true, Ended: &state.Ended{Result: state.Applied}}
	change := func(id tasks.ID, to string, release bool) {
		ended.Outcomes = append(ended.Outcomes, state.Outcome{Step: len(begun.Intents)})
		begun.Intents = append(begun.Intents, state.Intent{
			Task: string(id), Action: "update", Release: release, Before: payload(w.node[id]), After: payload(to),
		})
		w.node[id] = to
	}
	begun.Left = &state.Left{Spec: w.journal.Now().InForce.Tasks}
	for _, task := range w.inForce.Tasks {
		if goal.Task(task.ID) != nil {
			continue
		}
		begun.Left.Tasks = append(begun.Left.Tasks, string(task.ID))
		begun.Released = append(begun.Released, state.Release{Task: string(task.ID), Keep: task.Keep})
		if !task.Keep {
			change(task.ID, "", true)
		}
	}
	for _, task := range goal.Tasks {
		switch want := task.Want.(*value).Text; {
		case task.Judge:
		case want == "any":
			begun.Adopted = append(begun.Adopted, state.Adoption{Task: string(task.ID), Seen: payload(w.node[task.ID])})
		default:
			change(task.ID, want, false)
		}
	}
	w.record(begun)
	w.record(ended)
	w.inForce, w.specs[spec.Tasks], w.ends = goal, goal, append(w.ends, w.journal.Now().Seq)
}

// towards returns the planner's input for a change of spec.
func (w *world) towards(text string) *planner.Input {
	goal, spec := parseSpec(w.t, text)
	run := &state.Began{Number: len(w.ends), Mode: state.Change, Spec: spec}
	return w.withOthers(&planner.Input{Kinds: kinds, Run: run, Fold: w.journal.Now(), Goal: goal, InForce: w.inForce})
}

// backTo returns the planner's input for a rollback.
func (w *world) backTo(number int) *planner.Input {
	earlier, err := w.journal.At(w.ends[number])
	require.NoError(w.t, err)
	run := &state.Began{Mode: state.Rollback, Spec: earlier.InForce.Spec, Back: &state.Position{Seq: w.ends[number], InForce: earlier.InForce}}
	goal := cmp.Or(w.specs[earlier.InForce.Tasks], planner.NewCatalog(nil))
	return w.withOthers(&planner.Input{Kinds: kinds, Run: run, Fold: w.journal.Now(), Earlier: earlier, Goal: goal, InForce: w.inForce})
}

func (w *world) withOthers(in *planner.Input) *planner.Input {
	in.Others = map[content.Digest]*planner.Catalog{}
	for _, digest := range in.Unexplained() {
		in.Others[digest] = w.specs[digest]
	}
	return in
}

// observe shows the node. The text "unreadable" stands for a failed look.
func (w *world) observe(id tasks.ID) tasks.Observation {
	if w.node[id] == "unreadable" {
		return tasks.Observation{Err: errors.New("cannot look")}
	}
	return tasks.Observation{State: &value{w.node[id]}}
}

func (w *world) plan(in *planner.Input, part planner.Part) *planner.Plan {
	observed := planner.Observed{}
	for id := range w.node {
		observed[id] = w.observe(id)
	}
	for _, task := range in.Goal.Tasks {
		observed[task.ID] = w.observe(task.ID)
	}
	return in.Plan(in.Declared(part), in.Leaving(part), observed)
}

// summary puts a step in a few words, such as "a 1>2 drift repair restart:s".
func summary(step *planner.Step) string {
	words := []string{step.Task.ID.Name()}
	if step.Action != "" {
		words = append(words, textOf(step.Before())+">"+textOf(step.To))
	}
	for _, flag := range []struct {
		name string
		set  bool
	}{{"release", step.Release}, {"adopt", step.Adopt}, {"drift", step.Drift}, {"repair", step.Repair && (step.Action != "" || step.Err != nil)}} {
		if flag.set {
			words = append(words, flag.name)
		}
	}
	for _, debt := range step.Debts() {
		words = append(words, debt.Verb+":"+tasks.ID(debt.Target).Name())
	}
	if step.Reason != "" {
		words = append(words, "("+step.Reason+")")
	}
	if step.Err != nil {
		words = append(words, fmt.Sprintf("[%v]", step.Err))
	}
	return strings.Join(words, " ")
}

func summaries(plan *planner.Plan) string {
	var lines []string
	for _, step := range plan.All() {
		lines = append(lines, summary(step))
	}
	return strings.Join(lines, "; ")
}
