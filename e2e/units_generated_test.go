//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// podmanStandIn is what the real generator's units run. It notes the image and reports ready, as podman would.
const podmanStandIn = `#!/bin/bash
[[ $1 == run ]] || exit 0
[[ ${*: -1} != *broken ]] || { echo "no such image" >&2; exit 125; }
echo "${*: -1}" >/run/image
systemd-notify --ready
exec sleep infinity
`

func TestQuadlet(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.Systemd(257))
	node.Write("/usr/bin/podman", podmanStandIn)
	node.Sh("chmod +x /usr/bin/podman")
	quadlet := func(line, fields string) string {
		return fmt.Sprintf("files: [{path: /etc/containers/systemd/web.container, content: %q, %s}]\n", "[Container]\n"+line+"\n"+atBoot+"\n", fields)
	}
	declared := unitSpec("{name: web, state: running, enabled: true, " + noSettle + "}")
	requireRuns := func(image string) {
		t.Helper()
		require.Equal(t, "active generated", unitIs(node, "web"))
		require.Equal(t, image, node.Sh("cat /run/image"))
		require.Contains(t, node.Sh("systemctl show web -P ExecStart"), image)
	}
	requireGone := func() {
		t.Helper()
		require.Equal(t, "not-found inactive", node.Sh("echo $(systemctl show web -P LoadState) $(systemctl show web -P ActiveState)"))
	}

	require.Equal(t, 4, node.TryApply(declared+quadlet("Image=localhost/broken", "")).Exit.Code)
	requireGone()
	node.Plan(declared + quadlet("Image=localhost/one", ""))
	first := node.Apply(declared + quadlet("Image=localhost/one", ""))
	requireRuns("localhost/one")
	require.Equal(t, "unchanged", node.Nodectl("apply").Result)
	node.Apply(declared + quadlet("Image=localhost/two", "restarts: [web]"))
	requireRuns("localhost/two")

	for line, cause := range map[string]string{"Image=localhost/broken": "status 125", "Imge=localhost/three": "no generator made web.service"} {
		failed := node.TryApply(declared + quadlet(line, "restarts: [web]"))
		require.Equal(t, 4, failed.Exit.Code)
		require.Contains(t, failed.Error.Message, cause)
		requireRuns("localhost/two")
	}
	node.Nodectl("rollback", "--to", fmt.Sprint(first.Run))
	requireRuns("localhost/one")
	node.Apply(unitSpec())
	requireGone()
	node.Nodectl("rollback")
	requireRuns("localhost/one")
	node.Nodectl("rollback", "--to", "0")
	requireGone()

	// From here on the spec names the unit only in `restarts`.
	require.Contains(t, node.Apply(unitSpec()+quadlet("Image=localhost/one", "restarts: [web]")).Exit.String(), "it is not running")
	node.Sh("systemctl start web")
	node.Apply(unitSpec() + quadlet("Image=localhost/two", "restarts: [web]"))
	requireRuns("localhost/two")
	for _, line := range []string{"Image=localhost/broken", "Imge=localhost/three"} {
		require.Equal(t, 4, node.TryApply(unitSpec()+quadlet(line, "restarts: [web]")).Exit.Code)
		requireRuns("localhost/two")
	}
	node.Nodectl("rollback")
	requireRuns("localhost/one")
}

func TestGeneratedUnits(t *testing.T) {
	onOneNode(t, []unitStory{
		{"a missing unit is refused before any change where no generator could make it", func(t *testing.T, node *rig.Node) {
			node.Sh("rm -f /usr/lib/systemd/system-generators/podman-*")
			report := node.TryApply(unitSpec("{name: typo, state: running}") + "files: [{path: /etc/typo.conf, restarts: [typo]}]")
			require.Equal(t, 1, report.Exit.Code)
			node.Apply(unitSpec(loggingService("any")))
		}},
		{"a line of fstab", func(t *testing.T, node *rig.Node) {
			spec := func(size string) string {
				return unitSpec("{name: srv.mount, state: running}") +
					`files: [{path: /etc/fstab, content: "tmpfs /srv tmpfs size=` + size + ` 0 0\n", restarts: [srv.mount]}]`
			}
			const size = "findmnt -no SIZE /srv || true"
			node.Apply(spec("1m"))
			require.Equal(t, "1M", node.Sh(size))
			node.Apply(spec("2m"))
			require.Equal(t, "2M", node.Sh(size))
			require.Equal(t, 4, node.TryApply(spec("huge")).Exit.Code)
			require.Equal(t, "2M", node.Sh(size))
			node.Nodectl("rollback", "--to", "1")
			require.Equal(t, "1M", node.Sh(size))
			node.Nodectl("rollback", "--to", "0")
			require.Empty(t, node.Sh(size))
		}},
		{"a generator that nodectl does not know", func(t *testing.T, node *rig.Node) {
			const generator = "/etc/systemd/system-generators/site"
			node.Write(generator, "#!/bin/sh\ntest ! -e /etc/site.unit || cp /etc/site.unit $1/site.service\n")
			node.Sh("chmod +x " + generator)
			spec := func(nice string) string {
				return unitSpec("{name: site, state: running, "+noSettle+"}") +
					fmt.Sprintf("files: [{path: /etc/site.unit, content: %q, restarts: [site]}]", loggingUnit("Nice="+nice))
			}
			const nice = "ps -o nice= $(systemctl show site -P MainPID)"
			for _, value := range []string{"1", "2"} {
				node.Apply(spec(value))
				require.Equal(t, value, node.Sh(nice))
				require.Equal(t, "unchanged", node.Apply(spec(value)).Result)
			}
			node.Nodectl("rollback")
			require.Equal(t, "1", node.Sh(nice))
			node.Nodectl("rollback", "--to", "0")
			require.Equal(t, "inactive", unitIs(node, "site"))
		}},
	})
}

// The node builds an image of its own root folder, and then boots it as a new machine.
func TestTheFirstBootOfAnImageKeepsTheSpec(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	for _, name := range []string{"unwanted", "wanted", "each@", "bystander"} {
		node.Write("/lib/systemd/system/"+name+".service", loggingUnit(atBoot))
	}
	node.Write("/lib/systemd/system-preset/50-site.preset", "enable unwanted.service\nenable bystander.service\ndisable *\n")
	node.Write(rig.SpecPath, unitSpec("{name: unwanted, enabled: false}", "{name: wanted, enabled: true}", "{name: each@a, enabled: true}", loggingService("own", atBoot)))
	node.Sh("mkdir /run/image; mount --bind / /run/image; nodectl apply --root /run/image -f " + rig.SpecPath + "; nodectl install --root /run/image")
	const states = "echo $(systemctl is-enabled unwanted wanted each@a own nodectl.timer bystander)"

	node.Sh("rm /etc/machine-id 2>/dev/null || { umount /etc/machine-id; rm /etc/machine-id; }; rm -f /var/lib/dbus/machine-id")
	// The timer must not repair what the boot does.
	node.Sh("chmod -x /usr/local/bin/nodectl")
	node.Reboot()
	node.Eventually(time.Minute, "test -e /run/systemd/first-boot || systemctl is-enabled bystander")
	require.Equal(t, "disabled enabled enabled enabled enabled enabled", node.Sh(states))

	// Some distributions also disable units on the first boot, as this does.
	node.Sh("systemctl preset-all || true")
	require.Equal(t, "disabled enabled enabled enabled enabled enabled", node.Sh(states))
}
