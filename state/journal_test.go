package state_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"nodectl/internal/testing/statetest"
	"nodectl/migrations"
	"nodectl/state"
)

func TestReadingAFreshNodeCreatesNothing(t *testing.T) {
	reader := state.NewReader(filepath.Join(t.TempDir(), "state"))
	fold, err := reader.Fold()
	require.NoError(t, err)
	assert.Zero(t, fold.Head)
	_, err = reader.Run(1)
	require.ErrorIs(t, err, state.ErrNoRun)
	assert.Empty(t, reader.Holder())
	assert.NoDirExists(t, reader.Dir())
}

func TestTheStateFolderIsPrivate(t *testing.T) {
	n := newNode(t, nil)
	n.apply(version(1))
	n.collect(state.Retention{Compact: true})
	tree := n.tree("")
	tree[n.dir], tree[n.path("content")] = "", ""
	for path := range tree {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, path)
	}
	assert.NotContains(t, tree[n.path("journal.db")], "conf <1>")
}

func TestHistoryAnswersDuringARun(t *testing.T) {
	n := newNode(t, nil)
	n.change(version(1)).start()
	run, err := n.reader().Run(1)
	require.NoError(t, err)
	assert.Empty(t, run.Result)
	assert.Len(t, run.Steps, 2)
	assert.Equal(t, "the test", n.reader().Holder())
}

func TestAReaderInAPagerBlocksNoRun(t *testing.T) {
	n := newNode(t, nil)
	last := n.apply(version(1))
	require.NoError(t, n.reader().Events(1, last, func(e *state.Event, _ string) error {
		n.apply(version(int(e.Seq) + 1))
		return nil
	}))
	assert.Equal(t, 3, n.Now().LastRun)
}

func TestReadersSeeWholeCommits(t *testing.T) {
	n := newNode(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		var err error
		for err == nil && ctx.Err() == nil {
			_, err = n.reader().Fold()
			time.Sleep(time.Millisecond)
		}
		failed <- err
	}()
	for i := range 15 {
		n.apply(files{"file:/conf": fmt.Sprint(i)})
		n.collect(state.Retention{KeepSpecs: 2, Compact: i%3 == 0})
	}
	stop()
	require.NoError(t, <-failed)
}

func TestASecondRunIsToldWhoHoldsTheLock(t *testing.T) {
	n := newNode(t, nil)
	_, err := n.reader().Lock(t.Context(), "another", 30*time.Millisecond)
	require.ErrorContains(t, err, "held by the test")
	require.NoError(t, n.Close())
	assert.Empty(t, n.reader().Holder())
}

func TestAFailedWriteStopsAllLaterOnes(t *testing.T) {
	n := newNode(t, nil)
	n.apply(version(1))
	var failure *state.WriteError
	require.ErrorAs(t, n.Append(state.Event{Committed: true}), &failure)
	require.ErrorAs(t, n.Append(state.Event{Note: &state.Note{}}), &failure)
	assert.Empty(t, n.verify("").Findings)
}

func TestTextThatIsNotUTF8FoldsAsItIsStored(t *testing.T) {
	n := newNode(t, nil)
	require.NoError(t, n.Append(state.Event{Note: &state.Note{Pause: &state.Pause{Message: "caf\xe9"}}}))
	assert.Empty(t, n.verify("").Findings)
}

func TestANewerFormatIsRefusedAndNotRepaired(t *testing.T) {
	n := newNode(t, nil)
	n.apply(version(1))
	n.tamper(func(tx *bolt.Tx) error {
		next := uint32(migrations.Current() + 1)
		return tx.Bucket([]byte("meta")).Put([]byte("format"), binary.BigEndian.AppendUint64(nil, uint64(next)<<32|uint64(^next)))
	})
	before, how := n.tree(""), state.Inspection{Needs: n.needs}
	_, headErr := n.reader().Head()
	_, lockErr := n.reader().Lock(t.Context(), "the test", 0)
	_, _, repairErr := n.reader().Repair(t.Context(), how, state.Actor{}, epoch)
	for _, err := range []error{headErr, lockErr, repairErr} {
		require.ErrorContains(t, err, "install a newer nodectl")
	}
	assert.True(t, maps.Equal(before, n.tree("")))
}

func withRuns(tb testing.TB, runs int) *node {
	n := newNode(tb, nil)
	n.apply(files{"file:/conf": "wanted"})
	n.disk["file:/conf"] = "edited"
	n.repair("file:/conf", "wanted")
	n.release()
	statetest.Grow(tb, n.dir, runs)
	return n
}

func TestRunsAreListedNewestFirst(t *testing.T) {
	n := withRuns(t, 600)
	runs, err := n.reader().Runs(state.Query{Task: "file:/conf", Limit: 2, Match: func(s *state.Summary) bool { return s.Number%2 == 1 }})
	require.NoError(t, err)
	require.Len(t, runs, 2)
	assert.Equal(t, []int{599, 597}, []int{runs[0].Number, runs[1].Number})
	runs, err = n.reader().Runs(state.Query{Task: "file:/other"})
	require.NoError(t, err)
	assert.Empty(t, runs)
	assert.Empty(t, n.verify("").Findings)
}

// glances are what status and history -n 20 read.
var glances = map[string]func(*state.Reader) error{
	"Head":   func(r *state.Reader) error { _, err := r.Head(); return err },
	"Fold":   func(r *state.Reader) error { _, err := r.Fold(); return err },
	"Runs20": func(r *state.Reader) error { _, err := r.Runs(state.Query{Limit: 20}); return err },
}

// Every page and value that is read costs an allocation, which unlike time can be counted.
func TestAGlanceDoesNotReadALongHistory(t *testing.T) {
	short, long := withRuns(t, 20), withRuns(t, 2000)
	for name, read := range glances {
		cost := func(n *node) float64 { return testing.AllocsPerRun(3, func() { require.NoError(t, read(n.reader())) }) }
		assert.Less(t, cost(long), 1.25*cost(short), name)
	}
}

func BenchmarkReading(b *testing.B) {
	for _, runs := range []int{10, 20, 10_000} {
		n := withRuns(b, runs)
		for name, read := range glances {
			b.Run(fmt.Sprintf("%s/runs=%d", name, runs), func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, read(n.reader()))
				}
			})
		}
	}
}
