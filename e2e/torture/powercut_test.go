//go:build e2e

package torture

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// onLoops returns the folders that each have a filesystem of their own. On one, the
// journal's syncs would carry the others along and hide a missing sync.
func (s scenario) onLoops() string { return "/var/lib/nodectl " + strings.Join(s.disks, " ") }

// cut drops all that was not synced, with the shutdown ioctl and no log flush.
// The journal goes first, so that it records nothing of the dying machine.
func (s scenario) cut() string {
	return "xfs_io -x -c shutdown /var/lib/nodectl; " + killAll + "; for dir in " + strings.Join(s.disks, " ") + "; do xfs_io -x -c shutdown $dir; done"
}

// powerOn has systemd read the units that are on the disk, as at a boot.
func (s scenario) powerOn() string {
	return "for dir in " + s.onLoops() + `; do
		for try in $(seq 100); do umount $dir && break; sleep 0.1; done
		mount /dev/disk-${dir##*/} $dir
	done; systemctl daemon-reload`
}

func stageOnLoops(t *testing.T, filesystem string, play scenario, options ...rig.Option) *stage {
	for dir := range strings.FieldsSeq(play.onLoops()) {
		options = append(options, rig.Bind(loopDevice(t, filesystem, 320), "/dev/disk-"+path.Base(dir)))
	}
	node := rig.NewNode(t, options...)
	node.Sh("for dir in " + play.onLoops() + `; do
		mkdir -p $dir; cp -a $dir /before; mount /dev/disk-${dir##*/} $dir; cp -a /before/. $dir; rm -r /before
	done; chmod 700 /var/lib/nodectl`)
	return newStage(t, node, play)
}

func TestPowerCuts(t *testing.T) {
	cuts, _ := split(t, "TORTURE_CUTS")
	cutAtRandom(t, everyday, cuts)
}

func cutAtRandom(t *testing.T, play scenario, cuts int) {
	t.Parallel()
	for stream, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			s, random := stageOnLoops(t, filesystem, play), randomStream(uint64(stream+2))
			version, moved, total := 1, 0, (cuts+1)/2
			for round := range total {
				apply, acknowledged := applyLine(specPath(3-version)), false
				switch round % 3 {
				case 0:
					acknowledged = s.interrupt(random, apply, s.cut()) == 0
				case 1:
					// A kill keeps the page cache, so the resume finds work done that is not yet durable.
					s.interrupt(random, apply, kill)
					s.interrupt(random, "nodectl resume", s.cut())
				case 2:
					s.interrupt(random, apply, kill)
					acknowledged = s.Nodectl("resume").Result == "applied"
					s.Sh("true & pid=$!; " + s.cut())
				}
				s.Sh(s.powerOn())
				now := s.recover(fmt.Sprintf("round %d", round))
				require.False(t, acknowledged && now == version, "round %d: a finished run was lost", round)
				if now != version {
					moved++
				}
				version = now
			}
			t.Logf("%d cuts: %d ended old, %d new; %d were inside dpkg", total, total-moved, moved, s.insideDpkg)
		})
	}
}

// This shows that the test above can fail.
func TestAPowerCutIsNoticedWithoutTheFileSync(t *testing.T) {
	t.Parallel()
	s := stageOnLoops(t, "ext4", everyday, rig.Tags("nosync"))
	// A sync(2) on any other node of this machine saves these writes too, so one try may not do.
	var err error
	for try := 0; try < 10 && err == nil; try++ {
		s.Sh("sync -f /data; " + applyLine(specPath(2-try%2)))
		s.Sh("true & pid=$!; " + s.cut() + "; " + s.powerOn())
		s.Try("nodectl resume")
		_, err = s.whole()
	}
	require.Error(t, err)
}
