package executor_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"nodectl/executor"
	"nodectl/internal/storage/content"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
)

// value is both what a fake task wants and its state. The empty one is absent.
type value struct{ V string }

func (v *value) Content() []content.Digest   { return nil }
func (v *value) View() tasks.View            { return tasks.View{Absent: v.V == ""} }
func (v *value) Same(other tasks.State) bool { return *v == *other.(*value) }

func (v *value) Diff(s tasks.Situation) (tasks.Change, error) {
	if v.V == "impossible" {
		return tasks.Change{}, errors.New("it cannot be done")
	}
	if (v.Same(s.Observed) || v.V == "any" && s.Observed.(*value).V != "") && !s.Force {
		return tasks.Change{}, nil
	}
	return tasks.Change{Action: tasks.Update, To: v}, nil
}

// world is a kind whose node is a map. It traces its calls and injects faults.
type world struct {
	tasks.Codec[*value, *value]
	name string
	*bench
}

type remoteWorld struct{ *world }

func (remoteWorld) Remote() {}

func (w *world) Name() string { return w.name }

func (w *world) Release(s tasks.Situation) (tasks.Change, error) {
	if found := s.Past.Found(); !found.Same(s.Observed) {
		return tasks.Change{Action: tasks.Delete, To: found}, nil
	}
	return tasks.Change{}, nil
}

func (w *world) Observe(_ context.Context, subjects []tasks.Subject) []tasks.Observation {
	var seen []tasks.Observation
	for _, s := range subjects {
		seen = append(seen, tasks.Observation{State: &value{w.node[s.ID.Name()]}})
	}
	return seen
}

func (w *world) Vet(_ context.Context, op tasks.Op) error {
	if op.To.(*value).V == "invalid" {
		return errors.New("rejected")
	}
	return nil
}

func (w *world) Apply(_ context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		to := op.To.(*value).V
		if errs[i] = w.call(op.ID.Name() + "=" + to); errs[i] != nil {
			continue
		}
		if w.node[op.ID.Name()] = to; to == "" {
			delete(w.node, op.ID.Name())
		}
	}
	return errs
}

func (w *world) Foresee(p tasks.Payment) tasks.Forecast {
	if !p.Exposed.IsZero() && !p.Has(tasks.Refresh) {
		return tasks.Forecast{}
	}
	return tasks.Forecast{Action: tasks.Restarted, Silent: p.Has(tasks.Refresh)}
}

func (w *world) Pay(_ context.Context, p tasks.Payment, _ tasks.Action) error {
	return w.call(strings.TrimSpace(string(p.Verbs[0]) + " " + p.Target.Name()))
}

// bench is an executor, a journal and a fake node.
type bench struct {
	t     *testing.T
	x     *executor.Executor
	dir   string
	abort chan struct{}

	mu    sync.Mutex
	node  map[string]string
	trace []string
	// faults are used up in order by the call they are keyed by: fail, crash, abort or ok.
	faults map[string][]string
}

type crashed struct{}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, dir: t.TempDir(), node: map[string]string{}, faults: map[string][]string{}, abort: make(chan struct{})}
	b.x = &executor.Executor{
		Kinds: tasks.Kinds{&world{name: "t", bench: b}, remoteWorld{&world{name: "far", bench: b}}},
		Log:   zerolog.Nop(), Now: time.Now, Abort: b.abort,
	}
	return b
}

func (b *bench) call(what string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.trace = append(b.trace, what)
	if len(b.faults[what]) == 0 {
		return nil
	}
	fault := b.faults[what][0]
	b.faults[what] = b.faults[what][1:]
	switch fault {
	case "fail":
		return fmt.Errorf("%s failed", what)
	case "crash":
		panic(crashed{})
	case "abort":
		close(b.abort)
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

// parse reads tasks such as "a=1 after:b restarts:s keep".
func parse(t *testing.T, lines ...string) tasks.Set {
	id := func(name string) tasks.ID {
		if strings.HasPrefix(name, "addon") {
			return tasks.NewID("far", name)
		}
		return tasks.NewID("t", name)
	}
	set := tasks.Set{}
	for _, line := range lines {
		words := strings.Fields(line)
		name, want, _ := strings.Cut(words[0], "=")
		task := tasks.Task{ID: id(name), Want: &value{want}}
		for _, word := range words[1:] {
			switch key, other, _ := strings.Cut(word, ":"); key {
			case "after":
				task.After = append(task.After, id(other))
			case "restarts":
				task.Notify = append(task.Notify, tasks.Notice{Target: id(other), Verb: tasks.Restart})
			case "refresh":
				task.Notify = append(task.Notify, tasks.Notice{Target: id(""), Verb: tasks.Refresh})
			case "reboot":
				task.Notify = append(task.Notify, tasks.Notice{Target: tasks.Machine, Verb: tasks.Reboot})
			case "keep":
				task.Keep = true
			case "judge":
				task.Judge = true
			}
		}
		set = append(set, task)
	}
	set, err := planner.Order(set)
	require.NoError(t, err)
	return set
}

// locked runs use under the run lock. A crash returns no report.
func (b *bench) locked(use func(*state.Journal) (*executor.Report, error)) (report *executor.Report, err error) {
	journal, err := state.NewReader(b.dir).Lock(b.t.Context(), "test", 0)
	require.NoError(b.t, err)
	defer func() {
		require.NoError(b.t, journal.Close())
		if cause := recover(); cause != nil && cause != (crashed{}) {
			panic(cause)
		}
	}()
	b.trace = nil
	return use(journal)
}

func (b *bench) try(adjust func(*executor.Request), lines ...string) (*executor.Report, error) {
	return b.locked(func(journal *state.Journal) (*executor.Report, error) {
		request := executor.Request{Goal: parse(b.t, lines...)}
		encoded, err := request.Goal.Encode()
		require.NoError(b.t, err)
		digest := journal.Content().AddDocument(encoded)
		request.Began = state.Began{Mode: state.Change, Cluster: true, Spec: state.Spec{Identity: string(digest), Tasks: digest}}
		if fold := journal.Now(); fold.InForce.Same(request.Spec) && fold.Stray == nil {
			request.Mode = state.Repair
		}
		if adjust != nil {
			adjust(&request)
		}
		return b.x.Apply(b.t.Context(), journal, request)
	})
}

func (b *bench) apply(lines ...string) *executor.Report {
	report, err := b.try(nil, lines...)
	require.NoError(b.t, err)
	return report
}

func (b *bench) resume() *executor.Report {
	report, err := b.locked(func(journal *state.Journal) (*executor.Report, error) {
		return b.x.Resume(b.t.Context(), journal, state.Actor{}, nil)
	})
	require.NoError(b.t, err)
	return report
}

func (b *bench) rollBackTo(seq uint64) *executor.Report {
	report, err := b.locked(func(journal *state.Journal) (*executor.Report, error) {
		earlier, err := journal.At(seq)
		require.NoError(b.t, err)
		return b.x.Apply(b.t.Context(), journal, executor.Request{Began: state.Began{
			Mode: state.Rollback, Spec: earlier.InForce.Spec, Back: &state.Position{Seq: seq, InForce: earlier.InForce},
		}})
	})
	require.NoError(b.t, err)
	return report
}

func (b *bench) head() state.Head {
	head, err := state.NewReader(b.dir).Head()
	require.NoError(b.t, err)
	return head
}

func (b *bench) calls() string { return strings.Join(b.trace, ", ") }

func (b *bench) shows() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(b.node)) {
		pairs = append(pairs, name+"="+b.node[name])
	}
	return strings.Join(pairs, " ")
}
