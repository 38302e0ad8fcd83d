//go:build e2e

package torture

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// The journal, the files and the units are on three filesystems. On one, the
// journal's syncs would carry the others along and hide a missing sync.
const (
	mountAll = "mount /dev/disk-state /var/lib/nodectl; mount /dev/disk-data /data; mount /dev/disk-units /etc/systemd/system"
	// The shutdown ioctl, without a log flush, drops all that was not synced.
	// The journal goes first, so that it records nothing of the dying machine.
	cut = "xfs_io -x -c shutdown /var/lib/nodectl; " + kill + "; xfs_io -x -c shutdown /data; xfs_io -x -c shutdown /etc/systemd/system"
	// As at a boot, systemd reads the units that are on the disk.
	powerOn = "for dir in /data /var/lib/nodectl /etc/systemd/system; do for try in $(seq 100); do umount $dir && break; sleep 0.1; done; done; " +
		mountAll + "; systemctl daemon-reload"
)

func stageOnLoops(t *testing.T, filesystem string, options ...rig.Option) *stage {
	for _, name := range []string{"state", "data", "units"} {
		options = append(options, rig.Bind(loopDevice(t, filesystem, 320), "/dev/disk-"+name))
	}
	node := rig.NewNode(t, options...)
	node.Sh("mkdir -p /data /var/lib/nodectl; cp -a /etc/systemd/system /units; " + mountAll +
		"; chmod 700 /var/lib/nodectl; cp -a /units/. /etc/systemd/system")
	return newStage(t, node, everyday)
}

func TestPowerCuts(t *testing.T) {
	t.Parallel()
	cuts, _ := split(t, "TORTURE_CUTS")
	for stream, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			s, random := stageOnLoops(t, filesystem), randomStream(uint64(stream+2))
			version, moved, total := 1, 0, (cuts+1)/2
			for round := range total {
				apply, acknowledged := applyLine(specPath(3-version)), false
				switch round % 3 {
				case 0:
					acknowledged = s.interrupt(random, apply, cut) == 0
				case 1:
					// A kill keeps the page cache, so the resume finds work done that is not yet durable.
					s.interrupt(random, apply, kill)
					s.interrupt(random, "nodectl resume", cut)
				case 2:
					s.interrupt(random, apply, kill)
					acknowledged = s.Nodectl("resume").Result == "applied"
					s.Sh("true & pid=$!; " + cut)
				}
				s.Sh(powerOn)
				now := s.recover(fmt.Sprintf("round %d", round))
				require.False(t, acknowledged && now == version, "round %d: a finished run was lost", round)
				if now != version {
					moved++
				}
				version = now
			}
			t.Logf("%d cuts: %d ended old, %d new", total, total-moved, moved)
		})
	}
}

// This shows that the test above can fail.
func TestAPowerCutIsNoticedWithoutTheFileSync(t *testing.T) {
	t.Parallel()
	s := stageOnLoops(t, "ext4", rig.Tags("nosync"))
	s.Sh("sync -f /data; " + applyLine(specPath(2)))
	s.Sh("true & pid=$!; " + cut + "; " + powerOn)
	s.Try("nodectl resume")
	_, err := s.whole()
	require.Error(t, err)
}
