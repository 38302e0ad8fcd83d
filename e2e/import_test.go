//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/e2e/rig"
)

func TestImportOfSSHChangesAndRestartsNothing(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Write("/etc/systemd/system/ssh.service.d/nice.conf", "[Service]\nNice=1\n")
	node.Sh("systemctl daemon-reload; systemctl enable --now ssh")
	const describe = `find /etc/ssh /etc/systemd/system -printf '%p %i %C@\n' | sort; systemctl show -p InvocationID -p ActiveState ssh`
	before := node.Sh(describe)

	spec := node.Sh("nodectl import /etc/ssh sshd.service") + "\n"
	assert.Contains(t, spec, "name: ssh.service")
	assert.Contains(t, spec, "Nice=1")
	assert.Contains(t, spec, "source: [/etc/ssh/ssh_host_ed25519_key]")
	assert.NotContains(t, spec, "PRIVATE KEY")
	assert.Empty(t, node.Plan(spec).Changes)
	assert.Empty(t, node.Apply(spec).Changes)
	assert.Equal(t, before, node.Sh(describe))

	node.Sh("echo 'Port 2222' >>/etc/ssh/sshd_config; systemctl stop ssh")
	assert.ElementsMatch(t, []string{"file:/etc/ssh/sshd_config", "service:ssh.service"}, node.Apply(spec).Drifted())

	before = node.Sh(describe)
	node.Apply("apiVersion: nodectl/v1", "--allow-release")
	assert.Equal(t, before, node.Sh(describe))
}

func TestImportOfEveryKindOfUnitChangesNothing(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh(`cd /etc/systemd/system
		daemon='[Service]\nExecStart=/bin/sleep 600\n[Install]\nWantedBy=multi-user.target\n'
		for name in up down secret many@; do printf "$daemon" >$name.service; done
		echo '# hunter2' >>secret.service; chmod 600 secret.service
		printf '[Service]\nType=oneshot\nExecStart=/bin/touch /tmp/ran\n' >job.service
		printf '[Timer]\nOnActiveSec=1d\n[Install]\nWantedBy=timers.target\n' >job.timer
		systemctl daemon-reload; systemctl enable --now up secret many@a job.timer; systemctl mask nginx`)
	const units = "up down secret many@.service many@a job job.timer nginx systemd-journald"
	const describe = `find /etc/systemd/system -printf '%p %i %C@\n' | sort; systemctl show -p InvocationID up down secret many@a job job.timer`
	before := node.Sh(describe)

	for _, args := range []string{units, units + " /etc/systemd/system"} {
		spec := node.Sh("nodectl import "+args) + "\n"
		assert.NotContains(t, spec, "hunter2")
		assert.Empty(t, node.Apply(spec).Changes, spec)
		assert.Equal(t, before, node.Sh(describe))
	}
	assert.False(t, node.Exists("/tmp/ran"))
	assert.Contains(t, node.Try("nodectl import nosuch").Stderr, "cannot import nosuch: there is no such unit")
}
