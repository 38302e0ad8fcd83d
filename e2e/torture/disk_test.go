//go:build e2e

package torture

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodectl/e2e/rig"
)

// loopDevice returns a device with a new filesystem. XFS needs 300 MiB.
func loopDevice(t *testing.T, filesystem string, mebibytes int64) string {
	image := filepath.Join(memoryDir(t), "disk")
	require.NoError(t, os.WriteFile(image, nil, 0o600))
	require.NoError(t, os.Truncate(image, mebibytes<<20))
	require.NoError(t, rig.Run(t, exec.CommandContext(t.Context(), rig.Tool(t, "mkfs."+filesystem), "-q", image)).Err())
	attached := rig.Run(t, exec.CommandContext(t.Context(), "losetup", "--find", "--show", image))
	require.NoError(t, attached.Err())
	device := strings.TrimSpace(attached.Stdout)
	t.Cleanup(func() { require.NoError(t, exec.Command("losetup", "--detach", device).Run()) }) //nolint:noctx // The test's context has ended.
	return device
}

// keepMountsPrivate gives the calling goroutine, and the processes that it starts, a mount namespace
// of their own. Otherwise a node that boots meanwhile would copy its mounts, and keep them alive.
func keepMountsPrivate(t *testing.T) {
	// The thread is never unlocked, so it ends with the goroutine.
	runtime.LockOSThread()
	require.NoError(t, unix.Unshare(unix.CLONE_NEWNS))
	require.NoError(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
}

// disk is a loop device that is mounted on this machine. Call keepMountsPrivate first.
type disk struct {
	t                       *testing.T
	device, filesystem, dir string
}

func newDisk(t *testing.T, filesystem string, mebibytes int64) disk {
	d := disk{t: t, device: loopDevice(t, filesystem, mebibytes), filesystem: filesystem, dir: t.TempDir()}
	d.mount()
	t.Cleanup(func() { require.NoError(t, unix.Unmount(d.dir, unix.MNT_DETACH)) })
	return d
}

func (d disk) mount() { require.NoError(d.t, unix.Mount(d.device, d.dir, d.filesystem, 0, "")) }

// with hands over the mounted folder, after making sure that it is on the loop device and not on this machine's disk.
func (d disk) with(use func(fd int) error) {
	folder, err := os.Open(d.dir)
	require.NoError(d.t, err)
	defer folder.Close()
	var mounted, device unix.Stat_t
	require.NoError(d.t, unix.Fstat(int(folder.Fd()), &mounted))
	require.NoError(d.t, unix.Stat(d.device, &device))
	require.Equal(d.t, device.Rdev, mounted.Dev)
	require.NoError(d.t, use(int(folder.Fd())))
}

func (d disk) sync() { d.with(unix.Syncfs) }

// powerOff drops all that was not synced. ext4 and XFS share this ioctl.
func (d disk) powerOff() {
	const shutdown, withoutLogFlush = 0x8004587d, 2
	d.with(func(fd int) error { return unix.IoctlSetPointerInt(fd, shutdown, withoutLogFlush) })
}

func (d disk) powerOn() {
	rig.Eventually(d.t, time.Minute, func() error { return unix.Unmount(d.dir, 0) })
	d.mount()
}
