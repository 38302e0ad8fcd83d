//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// fstabLine is a mount that can be written both in /etc/fstab and in a spec. In its fields, # stands for its number.
type fstabLine struct{ source, fsType, options string }

var fstabFilesystems = []fstabLine{
	{"tmpfs", "tmpfs", "size=1m,mode=0750"},
	{"label", "tmpfs", "defaults"},
	{"ramfs", "ramfs", "mode=700"},
	{"/opt/#/lower", "none", "bind"},
	{"/opt/#/lower", "none", "rbind"},
	{"overlay", "overlay", "lowerdir=/opt/#/lower:/opt/#/upper"},
	{"fs-#:/", "helperfs", "tls"},
}

// A line gets at most one choice from each group of options.
var fstabOptionGroups = [][]string{
	{"ro", "rw", "ro,rw", "rw,ro", "x-systemd.rw-only"},
	{"noexec", "noexec,exec", "nosuid,nodev", "user", "users,exec", "owner", "exec,suid,dev"},
	{"noatime", "nodiratime", "strictatime", "noatime,atime", "relatime"},
	{
		"noauto", "noauto,auto", "auto,noauto", "x-systemd.wanted-by=multi-user.target", "x-systemd.required-by=multi-user.target",
		"x-systemd.wanted-by=idle.service", "noauto,x-systemd.required-by=idle.service",
	},
	{"nofail", "_netdev", "_netdev,nofail", "x-note=a%b", "comment=text"},
	{"x-systemd.requires=first@#.service", "x-systemd.after=first@#.service", "x-systemd.requires=/srv/base", "x-systemd.requires-mounts-for=/srv/base/sub"},
	{"x-systemd.before=idle.service", "x-systemd.mount-timeout=17", "x-systemd.mount-timeout=2min", "x-systemd.mount-timeout=0"},
}

// generateFstab makes a line for each choice of options alone, and then as many with random mixes.
func generateFstab(filesystems []fstabLine, groups [][]string) (lines []fstabLine) {
	random := rand.New(rand.NewPCG(14, 1))
	add := func(options ...string) {
		line, number := filesystems[len(lines)%len(filesystems)], fmt.Sprint(len(lines))
		line.options = strings.ReplaceAll(strings.Join(append([]string{line.options}, options...), ","), "#", number)
		line.source = strings.ReplaceAll(line.source, "#", number)
		// An overlay with no upper folder cannot be written to.
		if line.fsType != "overlay" || !strings.Contains(line.options, "rw") {
			lines = append(lines, line)
		} else {
			lines = append(lines, fstabLine{"tmpfs", "tmpfs", strings.ReplaceAll(strings.Join(options, ","), "#", number)})
		}
	}
	for _, choice := range slices.Concat(groups...) {
		add(choice)
	}
	for range lines {
		var options []string
		for _, group := range groups {
			if random.IntN(2) == 0 {
				options = append(options, group[random.IntN(len(group))])
			}
		}
		add(options...)
	}
	return lines
}

// addMountHelper installs a helper that, like the one for efs, mounts under another type and source than it is given.
func addMountHelper(node *rig.Node) {
	node.Write("/sbin/mount.helperfs", `#!/bin/bash
options=$(sed -E 's/(^|,)tls//g' <<<"${*: -1}")
echo "$1" >>/run/helper-calls
[[ $options == *remount* ]] && exec mount -i -o "$options" "$2"
exec mount -i -t tmpfs -o "$options" 127.0.0.1:/ "$2"
`)
	node.Sh("chmod +x /sbin/mount.helperfs")
}

// describeMounts returns, for each line, what the kernel and systemd say of its mount point.
func describeMounts(node *rig.Node, count int) []map[string][]string {
	// Until a reload, systemd 247 may keep the order of a local filesystem for one that it saw before mount(8) noted _netdev.
	node.Sh("systemctl daemon-reload")
	described := make([]map[string][]string, count)
	var units []string
	for i := range described {
		described[i] = map[string][]string{}
		units = append(units, fmt.Sprintf("mnt-%d.mount mnt-%[1]d.automount first@%[1]d.service", i))
	}
	// Loop devices are numbered in the order in which they are asked for.
	const anyLoop = " | sed -E 's/loop[0-9]+/loopN/g'"
	for row := range strings.Lines(node.Sh("findmnt --raw -no TARGET,FSTYPE,SOURCE,OPTIONS | sed -E 's/(autofs) .*/\\1/'" + anyLoop)) {
		var i int
		if _, err := fmt.Sscanf(row, "/mnt/%d ", &i); err == nil {
			described[i]["mounted"] = append(described[i]["mounted"], strings.TrimSpace(row))
		}
	}
	const properties = "ActiveState,Requires,Wants,After,Before,WantedBy,RequiredBy,RequiresMountsFor,TimeoutUSec,TimeoutIdleUSec,ReadWriteOnly"
	for n, block := range strings.Split(node.Sh("systemctl show -p "+properties+" "+strings.Join(units, " ")+anyLoop), "\n\n") {
		about, unit := described[n/3], []string{"mount", "automount", "first"}[n%3]
		for line := range strings.Lines(block) {
			property, value, _ := strings.Cut(line, "=")
			for word := range strings.FieldsSeq(value) {
				key := property
				// The one difference by design: a mount of nodectl's that fails does not stop the boot.
				if key == "RequiredBy" && strings.HasSuffix(word, "-fs.target") {
					key = "WantedBy"
				}
				if unit != "first" || key == "ActiveState" {
					about[unit+" "+key] = slices.Sorted(slices.Values(append(about[unit+" "+key], word)))
				}
			}
		}
	}
	return described
}

// compareWithFstab boots a node with the lines in /etc/fstab, and expects the same of a spec: at once, and after a boot.
func compareWithFstab(t *testing.T, node *rig.Node, lines []fstabLine) {
	t.Helper()
	addMountHelper(node)
	node.Write("/etc/systemd/system/first@.service", "[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n")
	node.Write("/etc/systemd/system/idle.service", "[Service]\nExecStart=/bin/sleep infinity\n")
	node.Sh(fmt.Sprintf("mkdir -p /mnt/{0..%[1]d} /opt/{0..%[1]d}/{lower,upper}", len(lines)))
	const base = "tmpfs /srv/base tmpfs noauto\n"
	fstab, spec := base, unitSpec()+"mounts:\n"
	for i, line := range lines {
		fstab += fmt.Sprintf("%s /mnt/%d %s %s\n", line.source, i, line.fsType, line.options)
		spec += fmt.Sprintf("  - {source: %q, path: /mnt/%d, type: %s, options: %q}\n", line.source, i, line.fsType, line.options)
	}
	boot := func() {
		node.Reboot()
		// The boot does not wait for every mount.
		node.Sh("while systemctl list-jobs --no-legend | grep -q mount; do sleep 0.1; done")
	}
	node.Write("/etc/fstab", fstab)
	boot()
	require.Empty(t, node.Sh("systemctl --failed --no-legend"))
	expected := describeMounts(node, len(lines))
	compare := func(when string) {
		for i, actual := range describeMounts(node, len(lines)) {
			assert.Equal(t, expected[i], actual, "%s: %v", when, lines[i])
		}
		assert.Empty(t, node.Apply(spec).Actions(), when)
	}

	node.Write("/etc/fstab", base)
	boot()
	node.Apply(spec)
	compare("after the run")
	boot()
	compare("after a boot")

	node.Nodectl("rollback", "--to", "0")
	assert.Empty(t, node.Sh("grep ' /mnt/' /proc/mounts || true; find /etc/systemd/system -name '*mnt-*'"))
}

func TestMountsMatchFstab(t *testing.T) {
	t.Parallel()
	compareWithFstab(t, rig.NewNode(t), generateFstab(fstabFilesystems, fstabOptionGroups))
}
