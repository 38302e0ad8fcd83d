//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

func mountSpec(mount string) string { return unitSpec() + "mounts: [" + mount + "]\n" }

// mountedAt returns a column, such as FSTYPE, of every filesystem at a path.
func mountedAt(node *rig.Node, path, column string) string {
	return node.Sh(fmt.Sprintf("findmnt -n -o %s --mountpoint %s || true", column, rig.Quote(path)))
}

func TestMounts(t *testing.T) {
	onOneNode(t, []unitStory{
		{"mount, remount, repair and release", func(t *testing.T, node *rig.Node) {
			const path = "/srv/my data/100%-full"
			spec := func(options string) string {
				return mountSpec(`{path: "`+path+`", type: tmpfs, options: [`+options+`]}`) + `files: [{path: "` + path + `/file", content: x}]`
			}
			require.Equal(t, []string{"create mount:" + path, "create file:" + path + "/file"}, node.Apply(spec("size=1m")).Actions())
			require.Equal(t, "unchanged", node.Apply(spec("size=1m")).Result)

			require.Equal(t, []string{"update mount:" + path}, node.Apply(spec("size=2m, noexec")).Actions())
			require.Regexp(t, "noexec.*size=2048k", mountedAt(node, path, "OPTIONS"))
			node.Sh("mount -o remount,exec " + rig.Quote(path))
			require.Equal(t, []string{"mount:" + path}, node.Apply(spec("size=2m, noexec")).Drifted())
			require.Contains(t, mountedAt(node, path, "OPTIONS"), "noexec")
			node.Nodectl("rollback")
			require.Regexp(t, "^rw,relatime,size=1024k", mountedAt(node, path, "OPTIONS"))

			node.Sh("umount " + rig.Quote(path))
			require.False(t, node.Exists(path+"/file"), "the file was written under the mount")
			require.Contains(t, node.Apply(spec("size=1m")).Drifted(), "mount:"+path)
			require.Equal(t, "x", node.Read(path+"/file"))

			node.Apply(unitSpec())
			require.False(t, node.Exists("/srv/my data"))
		}},
		{"what is mounted rightly is adopted, and stays", func(t *testing.T, node *rig.Node) {
			node.Sh("mkdir /mnt/found; mount -t tmpfs -o size=3m none /mnt/found; touch /mnt/found/data")
			refused := node.TryApply(mountSpec("{path: /mnt/found, type: ramfs}"))
			require.Equal(t, 1, refused.Exit.Code)
			require.Contains(t, refused.Error.Message, "tmpfs from none is mounted there")

			found := mountedAt(node, "/mnt/found", "OPTIONS")
			node.Apply(mountSpec("{path: /mnt/found, type: tmpfs, options: [size=4m, nosuid]}"))
			require.Regexp(t, "nosuid.*size=4096k", mountedAt(node, "/mnt/found", "OPTIONS"))
			node.Apply(unitSpec())
			require.Equal(t, found, mountedAt(node, "/mnt/found", "OPTIONS"))
			require.True(t, node.Exists("/mnt/found/data"))
		}},
		{"a busy mount is not forced", func(t *testing.T, node *rig.Node) {
			node.Apply(mountSpec("{path: /mnt/busy, type: tmpfs}"))
			node.Sh("systemd-run -q -u squatter -p Type=exec -p WorkingDirectory=/mnt/busy sleep infinity")
			report := node.TryApply(unitSpec())
			require.Equal(t, 4, report.Exit.Code)
			require.Contains(t, report.Error.Message, "in use")
			require.Equal(t, "active enabled", unitIs(node, "mnt-busy.mount"))
			node.Sh("systemctl is-active squatter; systemctl stop squatter")
		}},
		{"going back stops the units that wait for it, and starts them again", func(t *testing.T, node *rig.Node) {
			addVendorUnit(node, "client.service", loggingUnit("[Unit]", "Requires=app.service", "After=app.service"))
			const (
				inMount = "health: {settle: 0s, exec: [sh, -c, 'test $(readlink /proc/$(systemctl show app -P MainPID)/cwd) = /mnt/data']}"
				mount   = "mounts: [{path: /mnt/data, type: tmpfs, before: [app]}]\n"
			)
			moved := scriptedSpec("cd /mnt/data; "+goodScript, "", inMount) + mount
			asBefore := func() {
				t.Helper()
				require.Equal(t, "active\nactive", node.Sh("systemctl is-active app client"))
				require.False(t, node.Exists("/mnt/data"))
			}
			node.Apply(scriptedSpec(goodScript, "", noSettle))
			node.Sh("systemctl start client")
			require.Equal(t, 4, node.TryApply(moved+"checks: [{name: no, exec: [/bin/false], timeout: 10ms}]").Exit.Code)
			asBefore()

			node.Apply(moved)
			node.Sh("systemd-run -q -u lodger -p Type=exec -p WorkingDirectory=/mnt/data sleep infinity")
			require.Equal(t, 4, node.TryNodectl("rollback").Exit.Code)
			require.Equal(t, "active\nactive\nactive", node.Sh("systemctl is-active app client lodger; systemctl stop lodger"))
			require.Empty(t, node.Nodectl("rollback").Drifted())
			asBefore()
		}},
		{"an undo puts back what a new mount or symlink uncovered", func(t *testing.T, node *rig.Node) {
			node.Sh("mkdir -p /opt/{disk,old}/sub; echo theirs >/opt/disk/sub/conf")
			const (
				files = "files:\n  - {path: /mnt/over/sub/conf, content: ours}\n  - {path: /opt/link/sub/conf, content: ours}\n  - {path: /opt/link, type: symlink, target: %s}\n"
				fails = "checks: [{name: no, exec: [/bin/false], timeout: 10ms}]"
			)
			node.Apply(unitSpec() + fmt.Sprintf(files, "old"))
			mounted := mountSpec("{path: /mnt/over, type: none, source: /opt/disk, options: [bind]}") + fmt.Sprintf(files, "old")
			for _, spec := range []string{mounted, unitSpec() + fmt.Sprintf(files, "disk")} {
				for _, drift := range []string{"true", "echo edit | tee /mnt/over/sub/conf /opt/old/sub/conf"} {
					node.Sh(drift)
					require.Equal(t, 4, node.TryApply(spec+fails).Exit.Code)
					require.Equal(t, "theirs", node.Sh("cat /opt/disk/sub/conf"))
				}
			}

			node.Sh("echo underneath >/mnt/over/sub/conf")
			node.Apply(mounted)
			require.Equal(t, 4, node.TryApply(unitSpec()+fmt.Sprintf(files, "old")+fails).Exit.Code)
			require.Equal(t, "underneath", node.Sh("unshare -m sh -c 'umount /mnt/over; cat /mnt/over/sub/conf'"))
		}},
		{"the state folder is never hidden", func(t *testing.T, node *rig.Node) {
			for _, path := range []string{"/var/lib", "/var/lib/nodectl", "/var/lib/nodectl/content"} {
				refused := node.TryApply(mountSpec("{path: " + path + ", type: tmpfs}"))
				require.Equal(t, 1, refused.Exit.Code)
				require.Contains(t, refused.Error.Message, "would hide nodectl's state folder")
			}
			node.Apply(mountSpec("{path: /var/lib/nodectl-data, type: tmpfs}"))
		}},
		{"a bind mount changes its source, and a failure puts it back", func(t *testing.T, node *rig.Node) {
			node.Sh("mkdir -p /opt/{a,b}; touch /opt/a/a /opt/b/b")
			spec := func(source string) string {
				return mountSpec("{path: /mnt/bound, type: none, source: " + source + ", options: [bind, ro]}")
			}
			node.Apply(spec("/opt/a"))
			node.Apply(spec("/opt/b"))
			require.Equal(t, "unchanged", node.Apply(spec("/opt/b")).Result)
			require.Equal(t, 4, node.TryApply(mountSpec("{path: /mnt/bound, type: nosuchfs}")).Exit.Code)
			require.Equal(t, "b", node.Sh("ls /mnt/bound; ! touch /mnt/bound/new"))
			node.Nodectl("rollback")
			require.Equal(t, "a", node.Sh("ls /mnt/bound"))
		}},
		{"an entry of fstab needs no unit", func(t *testing.T, node *rig.Node) {
			node.Sh("mkdir /mnt/listed; echo 'tmpfs /mnt/listed tmpfs size=5m' >>/etc/fstab; systemctl daemon-reload; mount /mnt/listed")
			spec := mountSpec("{path: /mnt/listed, type: tmpfs}")
			require.Empty(t, node.Apply(spec).Actions())
			node.Sh("umount /mnt/listed")
			node.Apply(spec)
			require.Contains(t, mountedAt(node, "/mnt/listed", "OPTIONS"), "size=5120k")
		}},
		{"a private namespace and a symlink are refused", func(t *testing.T, node *rig.Node) {
			node.Write(rig.SpecPath, mountSpec("{path: /mnt/private, type: tmpfs}"))
			result := node.Try("systemd-run -q --wait --pipe --collect -p PrivateTmp=yes nodectl apply")
			require.Equal(t, 1, result.Code)
			require.Contains(t, result.Stderr, "private mount namespace")
			require.False(t, node.Exists("/mnt/private"))
			require.Contains(t, node.TryApply(mountSpec("{path: /var/run/x, type: tmpfs}")).Error.Message, "write /run/x")
			node.Apply(mountSpec("{path: /run/x, type: tmpfs}"))
		}},
	})
}

func TestBPFAndCgroupMounts(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const bpf = "/sys/fs/bpf"
	// The unit fails unless both are mounted by the time it starts.
	spec := unitSpec(loggingService("agent", "ExecStartPre=/bin/mountpoint /sys/fs/bpf", "ExecStartPre=/bin/mountpoint /run/cilium/cgroupv2", atBoot)) + `mounts:
  - {path: /sys/fs/bpf, type: bpf, before: [agent]}
  - {path: /run/cilium/cgroupv2, type: cgroup2, before: [agent]}
`
	converge := func() {
		t.Helper()
		node.Apply(spec)
		require.Equal(t, "unchanged", node.Apply(spec).Result)
		require.Equal(t, "cafe4a11\n63677270", node.Sh("stat -f -c %t /sys/fs/bpf /run/cilium/cgroupv2"))
		require.Equal(t, "bpf", mountedAt(node, bpf, "FSTYPE"), "it is stacked")
	}

	node.Sh("mount -t tmpfs none " + bpf)
	for range 2 {
		require.Contains(t, node.TryApply(spec).Error.Message, "tmpfs from none is mounted there")
	}

	node.Sh("umount " + bpf + "; mount -t bpf bpf " + bpf)
	converge()
	node.Apply(unitSpec())
	require.Equal(t, "bpf", mountedAt(node, bpf, "FSTYPE"), "one that was found was unmounted")

	node.Sh("umount " + bpf)
	converge()
	node.Sh("umount " + bpf)
	require.Equal(t, []string{"mount:" + bpf}, node.Apply(spec).Drifted())

	node.Reboot()
	require.Equal(t, "active enabled", unitIs(node, "agent"))
	require.Contains(t, node.Sh("systemctl show agent -P After"), "nodectl-mount-bpf.service")
	require.Equal(t, "unchanged", node.Apply(spec).Result)
	node.Apply(unitSpec())
	require.Empty(t, mountedAt(node, bpf, "FSTYPE"))

	converge()
	// A symlink is the one entry that can be made in a bpffs without loading a BPF object.
	node.Sh("mkdir /sys/fs/bpf/tc; ln -s map /sys/fs/bpf/tc/pin")
	node.Apply(unitSpec())
	require.True(t, node.Exists("/sys/fs/bpf/tc/pin"))
}
