//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const failingCheck = "checks: [{name: no, exec: [/bin/false], timeout: 10ms}]\n"

func warningsOf(report rig.Report) string { return strings.Join(report.Warnings, "\n") }

func TestMountOptions(t *testing.T) {
	onOneNode(t, []unitStory{
		{"noauto leaves mounting to others", func(t *testing.T, node *rig.Node) {
			spec := func(options string) string {
				return mountSpec("{path: /mnt/late, type: tmpfs, options: [" + options + "]}")
			}
			node.Apply(spec("noauto"))
			require.Equal(t, "inactive static", unitIs(node, "mnt-late.mount"))

			node.Apply(spec("auto"))
			require.Equal(t, "active enabled", unitIs(node, "mnt-late.mount"))
			node.Nodectl("rollback")
			require.Equal(t, "inactive static", unitIs(node, "mnt-late.mount"))
			require.Equal(t, 4, node.TryApply(spec("auto")+failingCheck).Exit.Code)
			require.Equal(t, "inactive static", unitIs(node, "mnt-late.mount"))

			node.Sh("systemctl start mnt-late.mount; touch /mnt/late/data")
			require.Empty(t, node.Apply(spec("noauto")).Actions())
			require.Empty(t, node.Apply(spec("noauto, noexec")).Drifted())
			require.Contains(t, mountedAt(node, "/mnt/late", "OPTIONS"), "noexec")
			require.True(t, node.Exists("/mnt/late/data"))
			node.Sh("umount /mnt/late")
			require.Empty(t, node.Apply(spec("noauto, noexec")).Actions())

			node.Apply(spec("noauto, noexec") + "files: [{path: /mnt/late/file, content: x}]")
			require.Equal(t, "/mnt/late", node.Sh("findmnt -no TARGET -T /mnt/late/file"))
		}},
		{"a unit that it requires starts first", func(t *testing.T, node *rig.Node) {
			const unit = "[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/mkdir /run/unlocked\n"
			node.Apply(unitSpec(fmt.Sprintf("{name: unlock, passive: true, unit: %q}", unit)) +
				"mounts: [{path: /mnt/locked, type: none, source: /run/unlocked, options: [bind, x-systemd.requires=unlock.service]}]")
			require.Equal(t, "active\nactive", node.Sh("systemctl is-active unlock mnt-locked.mount"))
		}},
		{"an option that can have no effect is refused or reported", func(t *testing.T, node *rig.Node) {
			for _, option := range []string{"x-systemd.requires=docker", "x-systemd.mount-timeout=soon", "x-systemd.requires-mounts-for=var"} {
				refused := node.TryApply(mountSpec("{path: /mnt/x, type: tmpfs, options: [" + option + "]}"))
				require.Equal(t, 1, refused.Exit.Code)
				require.Contains(t, refused.String(), option+": expected")
			}
			warnings := warningsOf(node.Apply(mountSpec("{path: /mnt/x, type: tmpfs, options: 'x-systemd.growfs,x-systemd.autmount,x-systemd.device-timeout=5'}")))
			for _, option := range []string{"growfs", "autmount", "device-timeout"} {
				require.Contains(t, warnings, "x-systemd."+option+" has no effect")
			}
			warnings = warningsOf(node.Apply(mountSpec("{path: /mnt/x, type: tmpfs, options: x-systemd.wants-mounts-for=/var}")))
			require.Equal(t, node.SystemdVersion() < 256, strings.Contains(warnings, "needs systemd 256"))
		}},
		{"an image's presets leave it enabled", func(t *testing.T, node *rig.Node) {
			node.Write("/image/usr/lib/systemd/system-preset/99-default.preset", "disable *\n")
			enabledAfterPresets := func(spec string) string {
				node.Apply(spec, "--root", "/image", "-f", rig.SpecPath)
				require.Empty(t, node.Apply(spec, "--root", "/image", "-f", rig.SpecPath).Actions())
				return node.Sh("systemctl -q --root /image preset-all; find /image -type l -printf '%f'")
			}
			node.Apply(unitSpec())
			for _, step := range []struct{ options, unit string }{
				{"auto", "data.mount"}, {"x-systemd.automount", "data.automount"}, {"noauto", ""}, {"auto", "data.mount"},
			} {
				require.Equal(t, step.unit, enabledAfterPresets(mountSpec("{path: /data, type: tmpfs, options: "+step.options+"}")))
			}
			require.Empty(t, enabledAfterPresets(unitSpec()))
			require.False(t, node.Exists("/image/etc/systemd/system-preset"))
		}},
		{"a remount is read back", func(t *testing.T, node *rig.Node) {
			spec := func(options string) string {
				return mountSpec("{path: /mnt/back, type: tmpfs, options: [" + options + "]}")
			}
			node.Apply(spec("size=1m, mode=0700, noatime, noexec"))
			node.Sh("touch /mnt/back/data")
			require.Empty(t, node.Apply(spec("size=2m, mode=700, exec")).Warnings)
			require.Regexp(t, "^rw,relatime,size=2048k,mode=700", mountedAt(node, "/mnt/back", "OPTIONS"))

			node.Sh("mount -o remount,noexec /mnt/back")
			require.Equal(t, []string{"mount:/mnt/back"}, node.Apply(spec("size=2m, mode=700, exec")).Drifted())
			require.Contains(t, warningsOf(node.Apply(spec("mode=755"))), "a remount did not change size, mode")
			require.True(t, node.Exists("/mnt/back/data"))
		}},
		{"an overlay follows its layers", func(t *testing.T, node *rig.Node) {
			spec := func(lower, flags string) string {
				return unitSpec() + `mounts:
  - {path: /mnt/a-merged, type: overlay, options: "lowerdir=` + lower + `,upperdir=/mnt/z/upper,workdir=/mnt/z/work` + flags + `"}
  - {path: /mnt/z, type: tmpfs}
files:
  - {path: /mnt/z/upper, type: directory, onRemove: keep}
  - {path: /mnt/z/work, type: directory, onRemove: keep}
  - {path: /opt/one/name, content: one}
  - {path: /opt/the two/name, content: two}
`
			}
			node.Apply(spec("/opt/one", ""))
			node.Sh("echo mine >/mnt/a-merged/written")
			require.Contains(t, node.Sh(`systemctl show 'mnt-a\x2dmerged.mount' -P After`), "mnt-z.mount")

			require.Equal(t, 4, node.TryApply(spec("/opt/the two", "")+failingCheck).Exit.Code)
			require.Equal(t, "one", node.Read("/mnt/a-merged/name"))
			node.Apply(spec("/opt/the two/:/opt/one", ""))
			require.Equal(t, "twomine", node.Sh("cat /mnt/a-merged/{name,written}"))
			require.Empty(t, node.Apply(spec("/opt/the two/:/opt/one", "")).Actions())

			node.Sh("systemd-run -q -u reader -p Type=exec -p WorkingDirectory=/mnt/a-merged sleep infinity")
			node.Apply(spec("/opt/the two/:/opt/one", ",noexec"))
			require.Contains(t, mountedAt(node, "/mnt/a-merged", "OPTIONS"), "noexec")
			busy := node.TryApply(spec("/opt/one", ""))
			require.Equal(t, 4, busy.Exit.Code)
			require.Contains(t, busy.Error.Message, "in use")
			node.Sh("systemctl stop reader")

			node.Nodectl("rollback", "--to", "1")
			require.Equal(t, "onemine", node.Sh("cat /mnt/a-merged/{name,written}"))
			node.Sh("rm -r /mnt/a-merged/written /mnt/z/work/*")
		}},
		{"a helper may mount under another type and source", func(t *testing.T, node *rig.Node) {
			addMountHelper(node)
			spec := func(source, options string) string {
				return mountSpec("{path: /mnt/share, type: helperfs, source: '" + source + "', options: [" + options + "]}")
			}
			mounted := func() string { return node.Sh("tail -1 /run/helper-calls; findmnt -no FSTYPE /mnt/share") }
			require.Equal(t, 4, node.TryApply(spec("fs-1:/", "tls")+failingCheck).Exit.Code)
			require.False(t, node.Exists("/mnt/share"))

			node.Apply(spec("fs-1:/", "tls"))
			node.Sh("touch /mnt/share/first")
			require.Empty(t, node.Apply(spec("fs-1:/", "tls")).Actions())
			node.Apply(spec("fs-1:/", "tls, noexec"))
			require.Contains(t, mountedAt(node, "/mnt/share", "OPTIONS"), "noexec")
			require.True(t, node.Exists("/mnt/share/first"))

			require.Equal(t, 4, node.TryApply(spec("fs-2:/", "tls")+failingCheck).Exit.Code)
			require.Equal(t, "fs-1:/\ntmpfs", mounted())
			node.Apply(spec("fs-2:/", "tls"))
			require.Equal(t, "fs-2:/\ntmpfs", mounted())
			node.Apply(unitSpec())
			require.False(t, node.Exists("/mnt/share"))

			node.Sh("mkdir /mnt/share; mount -t tmpfs other /mnt/share")
			require.Contains(t, node.TryApply(spec("fs-1:/", "tls")).Error.Message, "tmpfs from other is mounted there")
		}},
	})
}
