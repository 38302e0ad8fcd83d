//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const accountFiles = "cd /etc; stat -c '%n %U %G %a' passwd group shadow gshadow; cat passwd group shadow gshadow; find /home -printf '%p %y %u %g %m\n' | sort"

// The system's tools are the oracle: each entry must leave the files as its command does.
// The password is * and not !, which some sshd setups take for a locked account.
func TestAccountsMatchUseradd(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh("useradd --create-home old; mkdir /saved; cp -a /etc/{passwd,group,shadow,gshadow} /home /saved")
	before := node.Sh(accountFiles)
	for entries, command := range map[string]string{
		"users: [ann]":                         "useradd --create-home -p '*' ann",
		"groups: [team]":                       "groupadd team",
		"groups: [{name: team, system: true}]": "groupadd --system team",
		"groups: [{name: team, gid: 4000}]":    "groupadd --gid 4000 team",
		"users: [{name: app, system: true}]":   "useradd --system -p '*' -d /nonexistent --shell /usr/sbin/nologin app",
		"users: [{name: ann, uid: 4000, comment: Ann Lee, shell: /bin/bash, groups: [adm, sudo], passwordHash: $6$x$y}]": "useradd -m -u 4000 -c 'Ann Lee' -s /bin/bash -G adm,sudo -p '$6$x$y' ann",
		"users: [{name: ann, group: users, home: /home/elsewhere}]":                                                      "useradd -m -p '*' -g users -d /home/elsewhere ann",
		"users: [{name: old, groups: [adm], shell: /bin/bash}]":                                                          "usermod -aG adm -s /bin/bash old",
		"users: [{name: old, state: absent}]":                                                                            "userdel old",
		"groups: [{name: floppy, state: absent}]":                                                                        "groupdel floppy",
	} {
		node.Apply(unitSpec() + entries)
		made := node.Sh(accountFiles)
		node.Sh("grpck -r")
		node.Nodectl("rollback", "--to", "0")
		require.Equal(t, before, node.Sh(accountFiles), entries)

		node.Sh(command)
		assert.Equal(t, node.Sh(accountFiles), made, entries)
		node.Sh("rm -r /home; cp -a /saved/home /; cp -a /saved/{passwd,group,shadow,gshadow} /etc")
	}
}

func TestAnUndoTakesBackOneAccount(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	report := node.TryApply(unitSpec() + "users: [{name: ours, groups: [adm]}]\nchecks: [{name: no, exec: [sh, -c, 'useradd -G adm theirs; false'], timeout: 1s}]")
	require.Equal(t, 4, report.Exit.Code, "%s", report)
	assert.Equal(t, "theirs adm", node.Sh("grpck -r; id -Gn theirs"))
	assert.NotContains(t, node.Sh(accountFiles), "ours")

	// vipw holds the tools' lock for as long as its editor runs.
	node.Write("/root/editor", "#!/bin/sh\ntouch /run/editing; while [ ! -e /run/go ]; do sleep 0.1; done; sleep 1; sed -i s/^theirs:x:[0-9]*/theirs:x:4000/ \"$1\"\n")
	node.Write("/root/spec.yaml", unitSpec()+"users: [ours]")
	node.Sh("chmod +x /root/editor; systemd-run --quiet --setenv=EDITOR=/root/editor vipw")
	node.Eventually(time.Minute, "test -e /run/editing")
	apply := node.Start("nodectl", "apply", "-f", "/root/spec.yaml")
	node.Eventually(time.Minute, "nodectl status -o json | jq -e .open")
	node.Sh("touch /run/go")
	require.NoError(t, apply.Wait().Err())
	assert.Equal(t, "4000 ours", node.Sh("echo $(id -u theirs) $(id -un ours)"))
}

func TestCommandsRunOnceAndAreTakenBack(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	spec := unitSpec() + `
commands:
  - {name: mark, user: worker, env: {WORD: s3cret-word}, unless: [test, -s, /home/worker/mark], run: [sh, -c, 'echo $(id -Gn) $WORD >~/mark'], undo: [rm, /home/worker/mark]}
  - {name: lasting, creates: /opt/lasting, run: [touch, /opt/lasting]}
users: [{name: worker, groups: [adm]}]
`
	failed := node.TryApply(spec + failingCheck)
	require.Equal(t, 4, failed.Exit.Code, "%s", failed)
	assert.Contains(t, failed.Exit.Stdout, "command:lasting")
	assert.False(t, node.Exists("/home/worker"))

	node.Apply(spec)
	assert.Equal(t, "worker adm s3cret-word\n", node.Read("/home/worker/mark"))
	assert.Equal(t, "unchanged", node.Apply(spec).Result)
	node.Sh("rm /home/worker/mark")
	assert.Equal(t, []string{"command:mark"}, node.Apply(spec).Drifted())
	assert.NotContains(t, node.Sh("nodectl history -p; nodectl render"), "s3cret-word")

	node.Nodectl("rollback", "--to", "0")
	assert.False(t, node.Exists("/home/worker"))
	assert.NotContains(t, node.Read("/etc/passwd"), "worker")
}
