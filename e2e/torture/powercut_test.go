//go:build e2e

package torture

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// The files and the journal are on filesystems of their own. On one, the
// journal's syncs would carry the files' along and hide a missing sync.
const (
	mountBoth = "mount /dev/disk-state /var/lib/nodectl; mount /dev/disk-data /data"
	// The shutdown ioctl, without a log flush, drops all that was not synced.
	// The journal goes first, so that it records nothing of the dying machine.
	cut     = "xfs_io -x -c shutdown /var/lib/nodectl; " + kill + "; xfs_io -x -c shutdown /data"
	powerOn = "for dir in /data /var/lib/nodectl; do for try in $(seq 100); do umount $dir && break; sleep 0.1; done; done; " + mountBoth
)

func loopDevice(t *testing.T, filesystem string) string {
	image := filepath.Join(t.TempDir(), "disk")
	require.NoError(t, os.WriteFile(image, nil, 0o600))
	require.NoError(t, os.Truncate(image, 320<<20))
	require.NoError(t, rig.Run(t, exec.CommandContext(t.Context(), rig.AptTool(t, "mkfs."+filesystem, map[string]string{"ext4": "e2fsprogs", "xfs": "xfsprogs"}[filesystem]), "-q", image)).Err())
	attached := rig.Run(t, exec.CommandContext(t.Context(), "losetup", "--find", "--show", image))
	require.NoError(t, attached.Err())
	device := strings.TrimSpace(attached.Stdout)
	t.Cleanup(func() { require.NoError(t, exec.Command("losetup", "--detach", device).Run()) }) //nolint:noctx // The test's context has ended.
	return device
}

func stageOnLoops(t *testing.T, filesystem string, options ...rig.Option) *stage {
	node := rig.NewNode(t, append(options,
		rig.Bind(loopDevice(t, filesystem), "/dev/disk-data"), rig.Bind(loopDevice(t, filesystem), "/dev/disk-state"))...)
	node.Sh("mkdir -p /data /var/lib/nodectl; " + mountBoth + "; chmod 700 /var/lib/nodectl")
	return newStage(t, node, everyday)
}

func TestPowerCuts(t *testing.T) {
	t.Parallel()
	for stream, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			s, random := stageOnLoops(t, filesystem), randomStream(uint64(stream+2))
			version, moved, total := 1, 0, rounds(t, 12)/2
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
