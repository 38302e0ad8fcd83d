//go:build compat

package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/snapshot"
)

// released is a site on which the release has applied version 1, and the trees that it makes.
type released struct {
	site
	untouched, first, second snapshot.Tree
}

func newReleased(t *testing.T) released {
	r := released{site: newSite(t, rig.ReleasedBinary(t, "crashpoints"))}
	r.write("1.yaml", specOf("1"))
	r.write("2.yaml", specOf("2"))
	r.write("bad.yaml", failingSpec("2"))
	r.untouched = r.snapshot("root")
	r.must("apply -f 1.yaml")
	r.first = r.snapshot("root")
	ahead := r.clone()
	ahead.must("apply -f 2.yaml --allow-release")
	r.second = ahead.snapshot("root")
	return r
}

func crashAt(point int) string { return fmt.Sprint("NODECTL_CRASH_AT=", point) }

// withOpenRuns kills the release at every stride-th crash point of an apply. It hands each
// state folder that then has an open run to today's binary.
func (r released) withOpenRuns(spec string, stride int, use func(today site)) {
	opened := 0
	for point := 1; ; point += stride {
		s := r.clone()
		if s.try("apply --allow-release -f "+spec, crashAt(point)).Code != killed {
			break
		}
		if strings.Contains(s.must("status -o json"), `"open"`) {
			r.t.Logf("the release was killed at point %d", point)
			use(s.with(rig.Binary(r.t, "crashpoints")))
			opened++
		}
	}
	require.Positive(r.t, opened)
}

// readsWithoutWriting demands that looking leaves every byte of the state folder alone.
func (s site) readsWithoutWriting() {
	before := s.snapshot("state")
	for _, line := range []string{"plan -f 1.yaml --allow-release", "status", "history -p", "history 1"} {
		s.must(line)
		require.Empty(s.t, snapshot.Diff(before, s.snapshot("state")), line)
	}
}

func (s site) leaves(line string, want snapshot.Tree) {
	s.t.Helper()
	s.must(line)
	require.Empty(s.t, snapshot.Diff(want, s.snapshot("root")), line)
}

// resumes demands the tree that the release would have left. A unit that today's binary enables also gets a preset.
func (r released) resumes(today site) {
	today.t.Helper()
	today.must("resume")
	left := today.snapshot("root")
	delete(left, "/etc/systemd/system-preset")
	delete(left, "/etc/systemd/system-preset/00-nodectl.preset")
	require.Empty(today.t, snapshot.Diff(r.second, left))
}

func (r released) goesAllTheWayBack(today site) {
	today.must("verify")
	today.leaves("rollback --to 1", r.first)
	today.leaves("rollback --to 0", r.untouched)
	today.must("verify")
}

func TestAFinishedHistoryOfTheRelease(t *testing.T) {
	t.Parallel()
	r := newReleased(t)
	r.must("apply -f 2.yaml --allow-release")
	today := r.with(rig.Binary(t, "crashpoints"))
	today.readsWithoutWriting()
	today.must("plan --exit-code")
	assert.Equal(t, "unchanged", rig.Decode(t, today.try("apply -o json")).Result)
	assert.Equal(t, "unchanged", rig.Decode(t, today.try("reconcile -o json")).Result)
	today.leaves("gc", r.second)
	today.leaves("rollback", r.first)
	today.leaves("rollback --to 2", r.second)
	r.goesAllTheWayBack(today)
}

func TestAnOpenRunOfTheRelease(t *testing.T) {
	t.Parallel()
	t.Run("is resumed", func(t *testing.T) {
		r := newReleased(t)
		r.withOpenRuns("2.yaml", 3, func(today site) {
			today.readsWithoutWriting()
			today.must("verify")
			r.resumes(today)
			r.goesAllTheWayBack(today)
		})
	})
	t.Run("is rolled back", func(t *testing.T) {
		r := newReleased(t)
		r.withOpenRuns("2.yaml", 4, func(today site) {
			today.leaves("rollback", r.first)
			r.goesAllTheWayBack(today)
		})
	})
	t.Run("fails and is undone", func(t *testing.T) {
		r := newReleased(t)
		r.withOpenRuns("bad.yaml", 7, func(today site) {
			resumed := today.try("resume")
			require.Equal(t, 4, resumed.Code, resumed)
			require.Empty(t, snapshot.Diff(r.first, today.snapshot("root")))
			r.goesAllTheWayBack(today)
		})
	})
}

// pause takes the run lock, and so migrates, but does little else.
func TestAMigrationThatIsKilled(t *testing.T) {
	t.Parallel()
	r := newReleased(t)
	require.Equal(t, killed, r.try("apply --allow-release -f 2.yaml", crashAt(15)).Code)
	require.Contains(t, r.must("status -o json"), `"open"`)
	today := r.with(rig.Binary(t, "crashpoints"))
	carryOn := func(s site) {
		s.readsWithoutWriting()
		r.resumes(s)
		r.goesAllTheWayBack(s)
	}

	for point := 1; ; point++ {
		s := today.clone()
		result := s.try("pause", crashAt(point))
		if result.Code != killed {
			require.NoError(t, result.Err())
			require.Greater(t, point, 1)
			break
		}
		t.Log(result.Stderr)
		carryOn(s)
	}

	// A kill can also land between the crash points.
	const moments = 10
	timed, started := today.clone(), time.Now()
	timed.must("pause")
	took := time.Since(started)
	for moment := range moments {
		s := today.clone()
		cmd := s.command("pause")
		require.NoError(t, cmd.Start())
		time.Sleep(took / moments * time.Duration(moment))
		require.NoError(t, cmd.Process.Kill())
		t.Logf("killed at moment %d: %v", moment, cmd.Wait())
		carryOn(s)
	}
}
