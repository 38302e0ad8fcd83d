package runner

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/env"
	"nodectl/internal/control/outcome"
)

// site is a root, a spec file and a clock that only the test moves.
type site struct {
	tb   testing.TB
	root string
	spec string
	now  time.Time
}

func newSite(tb testing.TB, spec string) *site {
	s := &site{tb: tb, root: tb.TempDir(), spec: filepath.Join(tb.TempDir(), "spec.yaml"), now: time.Now()}
	s.write(spec)
	return s
}

func (s *site) write(spec string) {
	require.NoError(s.tb, os.WriteFile(s.spec, []byte("apiVersion: nodectl/v1\n"+spec), 0o600))
}

func (s *site) stateDir() string { return filepath.Join(s.root, "state") }

func (s *site) env() *env.Env {
	e := env.New(env.Options{Root: s.root, StateDir: s.stateDir(), Sources: []string{s.spec}, Log: zerolog.Nop(), Now: func() time.Time { return s.now }})
	s.tb.Cleanup(e.Close)
	return e
}

func (s *site) runner() *Runner { return New(s.env()) }

func (s *site) reconcile() *outcome.Outcome { return s.runner().Reconcile(s.tb.Context(), false) }

func (s *site) stateSize() (size int64) {
	require.NoError(s.tb, filepath.Walk(s.stateDir(), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}

func TestRunsWithNothingToDoLeaveTheStateFolderTheSameSize(t *testing.T) {
	s := newSite(t, "files: [{path: /a, content: a}]\ncertificates: [{name: ca, type: ca, commonName: ca, cert: /ca.crt, key: /ca.key}]")
	s.reconcile()
	// A hash is cached only once its file is old enough for the timestamps to be trusted.
	time.Sleep(2100 * time.Millisecond)
	s.reconcile()
	size := s.stateSize()
	for range 1000 {
		s.now = s.now.Add(5 * time.Minute)
		require.Equal(t, outcome.Unchanged, s.reconcile().Result)
	}
	assert.Equal(t, size, s.stateSize())
}

func TestAFailingRepairIsRetriedWithBackoffAndBlocksNoOther(t *testing.T) {
	s := newSite(t, "files: [{path: /a, content: a}, {path: /b, content: b}]")
	s.reconcile()
	blocked := filepath.Join(s.root, "a")
	require.NoError(t, os.Remove(blocked))
	require.NoError(t, os.MkdirAll(filepath.Join(blocked, "theirs"), 0o755))

	var triedAt []int
	for minute := range 20 {
		r := s.reconcile()
		require.Equal(t, outcome.Failed, r.Result)
		require.False(t, r.Harmless)
		if r.Run != nil {
			require.Equal(t, 2, r.Run.Number, "the same failure takes no new number")
			triedAt = append(triedAt, minute)
		}
		s.now = s.now.Add(time.Minute)
	}
	assert.Equal(t, []int{0, 1, 2, 3, 5, 9, 17}, triedAt)

	require.NoError(t, os.Remove(filepath.Join(s.root, "b")))
	s.reconcile()
	assert.FileExists(t, filepath.Join(s.root, "b"))

	require.NoError(t, os.RemoveAll(blocked))
	s.now = s.now.Add(-24 * time.Hour)
	assert.Equal(t, outcome.Applied, s.reconcile().Result, "a clock that was set back stalls no retry")
}

func TestWithNothingInForceAFailingSpecIsRetriedAndNotHeld(t *testing.T) {
	// That the symlink puts a folder in the first file's place shows only once that is written.
	s := newSite(t, "files: [{path: /a/file, content: a}, {path: /b/file/x, content: b, after: ['file:/a/file']}]")
	require.NoError(t, os.Mkdir(filepath.Join(s.root, "a"), 0o755))
	require.NoError(t, os.Symlink("a", filepath.Join(s.root, "b")))
	for range 3 {
		require.Equal(t, outcome.RolledBack, s.reconcile().Result)
	}
	assert.Contains(t, s.reconcile().Failure, "failed 3 times")

	require.NoError(t, os.Remove(filepath.Join(s.root, "b")))
	s.now = s.now.Add(time.Minute)
	assert.Equal(t, outcome.Applied, s.reconcile().Result)
}

func TestAnExporterCanReadTheMetricsWhateverTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	s := newSite(t, "settings: {metricsFile: /metrics/nodectl.prom}")
	s.reconcile()
	for name, want := range map[string]fs.FileMode{"metrics": 0o755, "metrics/nodectl.prom": 0o644} {
		info, err := os.Stat(filepath.Join(s.root, name))
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), name)
	}
}

func TestAPauseEnds(t *testing.T) {
	s := newSite(t, "files: [{path: /a, content: a}]")
	_, err := s.runner().Pause(t.Context(), time.Hour)
	require.NoError(t, err)
	assert.Equal(t, outcome.Paused, s.reconcile().Result)
	s.now = s.now.Add(time.Hour)
	assert.Equal(t, outcome.Applied, s.reconcile().Result)
}
