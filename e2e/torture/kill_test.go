//go:build e2e

package torture

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// interrupt runs a command and, after a random while, the script blow, with the
// command's process in $pid. It returns the command's exit code.
func (s *stage) interrupt(random *rand.Rand, command, blow string) (code int) {
	delay := time.Duration(random.Int64N(int64(s.took)))
	return s.Try(fmt.Sprintf("%s & pid=$!; sleep %s; %s; wait $pid", command, seconds(delay), blow)).Code
}

const (
	kill = "kill -9 $pid || true"
	// killAll also ends the node's package manager, which otherwise outlives nodectl.
	killAll = kill + "; pkill -9 -x 'apt-get|dpkg|.*postinst' || true"
)

func TestKillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	wanted, _ := split(t, "TORTURE_KILLS")
	newStage(t, rig.NewNode(t), everyday).killAtRandom(wanted)
}

// killAtRandom counts only kills that hit a live process. Every fourth run is one that
// fails, so that undos are hit too, and every third resume is killed as well.
func (s *stage) killAtRandom(wanted int) {
	t, random := s.t, randomStream(1)
	version, kills, moved := 1, 0, 0
	for round := 0; kills < wanted; round++ {
		path, failing := specPath(3-version), round%4 == 3
		if failing {
			path = "/specs/bad.yaml"
			s.Write(path, s.spec(3-version, failingCheck))
			s.took *= 2
		}
		code := s.interrupt(random, applyLine(path), []string{killAll, killAll, kill}[random.IntN(3)])
		if failing {
			s.took /= 2
		}
		if round%3 == 2 {
			s.interrupt(random, "nodectl resume", killAll)
		}
		now := s.recover(fmt.Sprintf("round %d", round))
		require.False(t, failing && now != version, "round %d: a failing spec stayed", round)
		require.False(t, code == 0 && now == version, "round %d: a finished run was lost", round)
		if code == killed {
			if kills++; now != version {
				moved++
			}
		}
		version = now
	}
	t.Logf("%d kills: %d ended old, %d new; %d were inside dpkg", kills, kills-moved, moved, s.insideDpkg)
}
