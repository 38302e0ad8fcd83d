//go:build e2e && matrix

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// These tests need what a container lacks: autofs, block devices, modules and swap.

func TestMatrixMountsMatchFstabOnAVM(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.VM())
	filesystems := []fstabLine{{"tmpfs", "tmpfs", "size=1m"}, {"/opt/#/lower", "none", "bind"}, {"/opt/#.img", "ext4", "loop"}}
	lines := generateFstab(filesystems, [][]string{
		{"x-systemd.automount", "noauto,x-systemd.automount", "comment=systemd.automount", "x-systemd.automount,x-systemd.idle-timeout=9min", "noauto"},
		{"nofail", "x-systemd.requires=first@#.service"},
		{"ro", "noatime,nodev"},
	})
	for _, line := range lines {
		if line.fsType == "ext4" {
			node.Sh("mkfs.ext4 -q " + line.source + " 4M")
		}
	}
	compareWithFstab(t, node, append(lines,
		fstabLine{"LABEL=no&disk", "ext4", "noauto,x-systemd.device-timeout=7"},
		fstabLine{"nas:/share", "nfs", "noauto,bg"},
	))
}

func TestMatrixKernel(t *testing.T) {
	t.Parallel()
	shared := rig.NewNode(t, rig.VM())
	for _, story := range []unitStory{
		{"an automount comes and goes", automountComesAndGoes},
		{"a missing device is waited for as long as asked", deviceTimeoutHolds},
		{"what a boot will take back is reported", bootMatchesTheWarnings},
	} {
		t.Run(story.name, func(t *testing.T) {
			node := shared.For(t)
			node.Sh("rm -rf /var/lib/nodectl")
			story.run(t, node)
		})
	}
}

func automountComesAndGoes(t *testing.T, node *rig.Node) {
	node.Sh("mkfs.ext4 -q /opt/disk.img 4M")
	spec := func(options string) string {
		return mountSpec("{path: /mnt/auto, type: ext4, source: /opt/disk.img, options: [" + options + "]}")
	}
	types := func() string { return node.Sh(`awk '$2 == "/mnt/auto" { print $3 }' /proc/mounts | xargs`) }
	const lazy = "x-systemd.automount"

	require.Equal(t, 4, node.TryApply(spec(lazy)+failingCheck).Exit.Code)
	require.False(t, node.Exists("/mnt/auto"))

	node.Apply(spec(lazy))
	require.Empty(t, node.Apply(spec(lazy)).Actions())
	require.Equal(t, "autofs", types(), "a run must not trigger it")
	node.Sh("touch /mnt/auto/data")
	require.Empty(t, node.Apply(spec(lazy)).Actions())
	require.Equal(t, "autofs ext4", types())

	node.Sh("systemctl stop mnt-auto.automount")
	require.Equal(t, []string{"mount:/mnt/auto"}, node.Apply(spec(lazy)).Drifted())
	node.Apply(spec(lazy + ", x-systemd.idle-timeout=1"))
	node.Sh("test -e /mnt/auto/data")
	node.Eventually(time.Minute, "! grep '/mnt/auto ext4' /proc/mounts")

	node.Apply(spec("auto"))
	require.Equal(t, "ext4", types())
	node.Nodectl("rollback", "--to", "2")
	require.Equal(t, "autofs", types())

	withFile := spec(lazy) + "files: [{path: /mnt/auto/sub/file, content: x}]"
	node.Apply(withFile)
	node.Sh("umount /mnt/auto")
	require.Empty(t, node.Apply(withFile).Actions())
	require.Equal(t, "x", node.Read("/mnt/auto/sub/file"))

	// A filesystem that is mounted stays so, whichever way the option changes.
	node.Apply(spec("auto"))
	require.Equal(t, "autofs ext4", types())
	node.Apply(unitSpec())
	require.Empty(t, types())
	node.Apply(spec("auto"))
	require.Contains(t, warningsOf(node.Apply(spec(lazy))), "at the next boot")
	require.Equal(t, "ext4", types())

	node.Nodectl("rollback", "--to", "0")
	require.Empty(t, node.Sh("find /mnt /etc/systemd/system -name '*auto' -o -name 'mnt-auto*'"))
}

func deviceTimeoutHolds(t *testing.T, node *rig.Node) {
	spec := func(options string) string {
		return mountSpec("{path: /mnt/disk, type: ext4, source: LABEL=gone, options: [x-systemd.device-timeout=2, " + options + "]}")
	}
	node.Apply(spec("noauto"))
	assert.Equal(t, "2s", node.Sh("systemctl show -P JobRunningTimeoutUSec /dev/disk/by-label/gone"))
	assert.Equal(t, 4, node.TryApply(spec("auto")).Exit.Code)
	node.Nodectl("rollback", "--to", "0")
	assert.Empty(t, node.Sh("find /etc/systemd/system -name '*gone*'"))
}

// bootMatchesTheWarnings checks that a real boot differs from the spec in just the modules and areas that were warned of.
func bootMatchesTheWarnings(t *testing.T, node *rig.Node) {
	node.Write("/etc/modprobe.d/local.conf", "blacklist dummy\n")
	node.Write("/etc/systemd/system/own.swap", "[Swap]\nWhat=/own\n[Install]\nWantedBy=multi-user.target\n")
	node.Sh(`for area in /own /listed; do fallocate -l 16M $area; chmod 600 $area; mkswap $area; done
		echo '/listed none swap defaults' >>/etc/fstab; systemctl enable --now own.swap; swapon -a`)
	const spec = `
apiVersion: nodectl/v1
swap: off
kernelModules: [dummy, veth, vxlan]
files: [{path: /etc/modprobe.d/spec.conf, content: "blacklist veth\n"}]
`
	const show = "echo $(grep -oE '^(dummy|veth|vxlan) ' /proc/modules | sort) $(swapon --noheadings --show=NAME)"
	for range 2 {
		warnings := node.Apply(spec).Warnings
		assert.Len(t, warnings, 3)
		for _, part := range []string{"module:dummy: it will not be loaded at boot", "module:veth: it will not", "{name: 'own.swap', masked: true}"} {
			assert.Contains(t, warningsOf(rig.Report{Warnings: warnings}), part)
		}
	}
	assert.Equal(t, "dummy veth vxlan", node.Sh(show))
	node.Reboot()
	assert.Equal(t, "vxlan /own", node.Sh(show))
}
