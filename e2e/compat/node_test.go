//go:build compat

package compat

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// newNode boots a node on which today's binary is `nodectl` and the release is `released`.
func newNode(t *testing.T) *rig.Node {
	node := rig.NewNode(t, rig.Tags("crashpoints"))
	node.Put(rig.ReleasedBinary(t, "crashpoints"), "/usr/local/bin/released")
	return node
}

func TestAnUpgradeRestartsAndRewritesNothing(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	node.Write(rig.SpecPath, specOf("1"))
	node.Sh("released apply")
	const identities = `systemctl show -P InvocationID app.service mnt-scratch1.mount
		find /etc/app /etc/pki /etc/theirs /etc/sysctl.d /etc/systemd/system -printf '%p %i %C@\n' | sort`
	before := node.Sh(identities)

	node.Sh("nodectl plan --exit-code")
	assert.Equal(t, "unchanged", node.Nodectl("apply").Result)
	assert.Equal(t, "unchanged", node.Nodectl("reconcile").Result)
	assert.Equal(t, before, node.Sh(identities))

	node.Sh("nodectl rollback --to 0; nodectl verify")
	assert.Equal(t, "inactive", node.Sh("systemctl show -P ActiveState app.service"))
	assert.False(t, node.Exists("/etc/app"))
	assert.False(t, node.Exists("/mnt/scratch1"))
}

// The unit that reverts a trial runs its own copy of the release, which cannot read a newer journal.
func TestALiveTrialOfTheRelease(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	for _, version := range []string{"old", "new"} {
		node.Write("/"+version+".yaml", "{apiVersion: nodectl/v1, files: [{path: /etc/tried, content: "+version+"}]}")
	}
	startTrial := func(length string) {
		node.Sh("rm -rf /var/lib/nodectl/*; printf found >/etc/tried; released apply -f /old.yaml; released apply -f /new.yaml --try " + length)
	}
	endsWith := func(want, how string) {
		node.Eventually(time.Minute, "! test -e /etc/systemd/system/nodectl-trial.service && ! systemctl is-active nodectl-trial")
		require.Equal(t, want, node.Read("/etc/tried"), how)
		node.Sh("nodectl verify; nodectl status -o json | jq -e '.trial == null'; nodectl rollback --to 0")
		require.Equal(t, "found", node.Read("/etc/tried"), how)
	}
	const migrate = "nodectl pause; nodectl unpause; nodectl verify"

	startTrial("1h")
	const stateFolder = "find /var/lib/nodectl -type f -exec sha256sum {} + | sort"
	before := node.Sh(stateFolder)
	node.Sh("nodectl plan; nodectl history -p; nodectl status -o json | jq -e '.trial.run == 2'")
	require.Equal(t, before, node.Sh(stateFolder))
	node.Sh(migrate + "; nodectl confirm")
	endsWith("new", "confirmed")

	startTrial("1h")
	node.Sh(migrate + "; nodectl rollback")
	endsWith("old", "rolled back")

	startTrial("4s")
	node.Sh(migrate)
	endsWith("old", "at the deadline")

	// The unit is ready to revert wherever the migration is killed: its program can read the journal as it is then.
	const reverterReads = `program=$(systemctl show -P ExecStart nodectl-trial | sed -E 's/.*path=([^ ]+).*/\1/')
		systemctl is-active nodectl-trial; "$program" status -o json | jq -e '.trial.run == 2'`
	for point, finished := 1, false; !finished; point++ {
		startTrial("1h")
		result := node.Try(crashAt(point) + " nodectl pause || exit $?")
		require.Contains(t, []int{0, killed}, result.Code, result)
		finished = result.Code == 0
		node.Sh(reverterReads)
		node.Reboot()
		endsWith("old", fmt.Sprintf("at a boot after\n%s", result))
	}

	// If the new program cannot be copied, the journal stays as the release can read it.
	startTrial("1h")
	node.Sh("mount --bind -o ro /var/lib/nodectl/trial /var/lib/nodectl/trial")
	assert.Contains(t, node.Try("nodectl pause").Stderr, "the older nodectl still reverts it")
	node.Sh(reverterReads + "; umount /var/lib/nodectl/trial; released rollback")
	endsWith("old", "by the release")

	// On a noexec state folder the release's unit runs the release where it is installed.
	node.Sh("mkdir -p /var/lib/nodectl; mount -t tmpfs -o noexec,mode=700 tmpfs /var/lib/nodectl")
	startTrial("5s")
	node.Sh(migrate)
	endsWith("old", "from a noexec folder")
}
