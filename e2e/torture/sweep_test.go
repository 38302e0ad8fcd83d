//go:build e2e

package torture

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const (
	killed = 128 + 9
	// fewestPoints tells a sweep from one that crashed nothing.
	fewestPoints = 5
)

// sweep crashes a run at each of its points in turn, in each direction on a node of its own.
func sweep(t *testing.T, newStage func(*testing.T) *stage) {
	t.Parallel()
	for name, direction := range map[string]func(*testing.T, *stage){"forward": sweepForward, "resuming": sweepResuming, "undoing": sweepUndoing} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direction(t, newStage(t))
		})
	}
}

func TestCrashesWithFilesUnitsMountsCertificatesAndSysctls(t *testing.T) {
	sweep(t, func(t *testing.T) *stage { return newStage(t, rig.NewNode(t, rig.Tags("crashpoints")), everyday) })
}

// dyingAt keeps the shell alive to tell of the signal, which ssh would not.
func dyingAt(n int, command string) string {
	return fmt.Sprintf("NODECTL_CRASH_AT=%d %s || exit $?", n, command)
}

// crashAt runs a command that dies at its nth crash point, and names the point. It is empty if there are fewer.
func (s *stage) crashAt(n int, command string) string {
	result := s.Try(dyingAt(n, command))
	_, point, _ := strings.Cut(result.Stderr, "crash point: ")
	point, _, _ = strings.Cut(point, "\n")
	require.Equal(s.t, point != "", result.Code == killed, result)
	return point
}

// firstPoint returns the first crash point by which a command has printed marker.
func (s *stage) firstPoint(command, marker string) int {
	for n := 1; ; n++ {
		result := s.Try(dyingAt(n, command))
		require.Equal(s.t, killed, result.Code, result)
		reached := strings.Contains(result.Stderr, marker)
		s.backToOld(s.recover(command))
		if reached {
			return n
		}
	}
}

// stride is 1 under make torture, and otherwise takes a share of a long scenario's points.
func (s *stage) stride() int {
	if s.long {
		return setting(s.t, "TORTURE_STRIDE", 7)
	}
	return 1
}

func (s *stage) backToOld(version int) {
	if version != 1 {
		s.Sh(s.reset)
	}
}

func sweepForward(t *testing.T, s *stage) {
	ends := map[int]int{}
	for n := 1; ; n += s.stride() {
		point := s.crashAt(n, applyLine(specPath(2)))
		version := s.recover(fmt.Sprintf("point %d: %s", n, point))
		if point == "" {
			break
		}
		require.False(t, version == 1 && ends[2] > 0, "point %d: a run that had begun was not finished", n)
		ends[version]++
		s.backToOld(version)
	}
	assert.Positive(t, ends[1])
	assert.Greater(t, ends[2], fewestPoints)
	t.Logf("%d points: %d ended old, %d new", ends[1]+ends[2], ends[1], ends[2])
}

func sweepResuming(t *testing.T, s *stage) {
	// After the first commit, a resume has all of the run still to do.
	begun := s.firstPoint(applyLine(specPath(2)), "crash point: after commit")
	for n := 1; ; n += s.stride() {
		require.NotEmpty(t, s.crashAt(begun, applyLine(specPath(2))))
		point := s.crashAt(n, "nodectl resume")
		require.Equal(t, 2, s.recover(fmt.Sprintf("point %d: %s", n, point)))
		if point == "" {
			assert.Greater(t, n, fewestPoints)
			t.Logf("%d points, all ended new", (n-1)/s.stride())
			return
		}
		s.backToOld(2)
	}
}

func sweepUndoing(t *testing.T, s *stage) {
	s.Write("/specs/bad.yaml", s.spec(2, failingCheck))
	// The points before the check are those of the sweep going forward.
	trace := s.Try("NODECTL_CRASH_AT=trace " + applyLine("/specs/bad.yaml"))
	require.Equal(t, 4, trace.Code, trace)
	forward, _, undone := strings.Cut(trace.Stderr, "undoing run")
	require.True(t, undone, trace)
	first := strings.Count(forward, "passed point: ") - 4
	for n := first; ; n += s.stride() {
		point := s.crashAt(n, applyLine("/specs/bad.yaml"))
		require.Equal(t, 1, s.recover(fmt.Sprintf("point %d: %s", n, point)))
		if point == "" {
			assert.Greater(t, n-first, fewestPoints)
			t.Logf("%d points, all ended old", (n-first)/s.stride())
			return
		}
	}
}

func TestTheReleasedBinaryHasNoCrashPoints(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Write("/spec.yaml", "{apiVersion: nodectl/v1, files: [{path: /etc/x, content: x}]}")
	node.Sh("NODECTL_CRASH_AT=1 nodectl apply -f /spec.yaml")
	assert.Equal(t, 1, node.Try("grep -q NODECTL_CRASH_AT /usr/local/bin/nodectl").Code)
}
