package executor_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/executor"
	"nodectl/state"
	"nodectl/tasks"
)

// siftingWorld can settle all values but those that start with "live". It notes which it has to decode.
type siftingWorld struct {
	*world
	decoded []string
}

func (*siftingWorld) Outline(task *tasks.Task) (string, bool) {
	want := task.Want.(*value).V
	return task.ID.Name() + "=" + want, !strings.HasPrefix(want, "live")
}

func (w *siftingWorld) Settled(_ context.Context, outlines []string) (settled []bool) {
	for _, outline := range outlines {
		name, want, _ := strings.Cut(outline, "=")
		settled = append(settled, w.node[name] == want && !strings.HasPrefix(want, "live"))
	}
	return settled
}

func (w *siftingWorld) DecodeDesired(data []byte) (tasks.Desired, error) {
	want, err := w.world.DecodeDesired(data)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.decoded = append(w.decoded, want.(*value).V)
	return want, err
}

func newSiftingWorld(t *testing.T) *siftingWorld {
	b := newBench(t)
	w := &siftingWorld{world: b.x.Kinds[0].(*world)}
	b.x.Kinds[0], b.x.CacheDir = w, filepath.Join(b.dir, "cache")
	return w
}

// lookAfter runs the stored spec, and returns the values that were decoded for it.
func (w *siftingWorld) lookAfter(result state.Result, force ...string) string {
	w.t.Helper()
	w.decoded = nil
	report, err := w.locked(func(journal *state.Journal) (*executor.Report, error) {
		began := state.Began{Mode: state.Repair, Cluster: true, Spec: journal.Now().InForce.Spec, Force: force}
		return w.x.Apply(w.t.Context(), journal, executor.Request{Began: began})
	})
	require.NoError(w.t, err)
	require.Equal(w.t, result, report.Result)
	slices.Sort(w.decoded)
	return strings.Join(slices.Compact(w.decoded), " ")
}

func TestARunWithNothingToDoDecodesOnlyWhatCannotSettle(t *testing.T) {
	w := newSiftingWorld(t)
	w.apply("a=1", "b=2 after:a", "c=live after:b", "d=4 after:c", "addon=5")
	before := w.head()

	require.Equal(t, "4 live", w.lookAfter(state.Unchanged))
	require.Equal(t, before, w.head())
}

func TestAShortlistHidesNoDrift(t *testing.T) {
	for _, name := range []string{"a", "b", "c", "d", "addon"} {
		w := newSiftingWorld(t)
		w.apply("a=1", "b=2 after:a restarts:unit", "c=live after:b restarts:unit", "d=4 after:c", "addon=5")
		declared := w.shows()
		w.node[name] = "drifted"

		w.lookAfter(state.Applied)

		require.Equal(t, declared, w.shows(), name)
		require.Equal(t, name == "b" || name == "c", strings.Contains(w.calls(), "restart unit"), name)
		w.lookAfter(state.Unchanged)
	}
}

func TestARunWithWorkKnowsTheWholeSpec(t *testing.T) {
	w := newSiftingWorld(t)
	w.apply("a=1", "b=live")
	w.node["b"] = "drifted"
	require.Equal(t, "1 live", w.lookAfter(state.Applied))

	w.lookAfter(state.Applied, "t:a")
	require.Equal(t, "a=1", w.calls())
}

func TestAShortlistLearnsWhatNeverSettles(t *testing.T) {
	w := newSiftingWorld(t)
	w.node["b"] = "found"
	w.apply("a=1", "b=any")

	require.Equal(t, "1 any", w.lookAfter(state.Unchanged))
	require.Equal(t, "any", w.lookAfter(state.Unchanged))
}

func TestAShortlistEndsWithTheNextEvent(t *testing.T) {
	w := newSiftingWorld(t)
	w.apply("a=1")
	first := w.head().Seq
	w.apply("a=2")
	stale, err := os.ReadFile(filepath.Join(w.x.CacheDir, "shortlist"))
	require.NoError(t, err)
	w.rollBackTo(first)
	require.NoError(t, os.WriteFile(filepath.Join(w.x.CacheDir, "shortlist"), stale, 0o600))
	w.node["a"] = "2"

	w.lookAfter(state.Applied)

	require.Equal(t, "a=1", w.shows())
}

func TestNoShortlistIsMadeWhileAReleaseIsDue(t *testing.T) {
	w := newSiftingWorld(t)
	w.apply("a=1", "addon=2")
	_, err := w.try(func(request *executor.Request) { request.Cluster = false }, "a=1")
	require.NoError(t, err)

	w.lookAfter(state.Applied)

	require.Equal(t, "a=1", w.shows())
}
