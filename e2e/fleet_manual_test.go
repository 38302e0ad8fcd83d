//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// TestTheFleetManualWorksWordForWord runs every shell block of docs/fleet.md. No machine has the cluster's CA key.
func TestTheFleetManualWorksWordForWord(t *testing.T) {
	t.Parallel()
	kube := rig.NewKube(t, rig.ControllerManager("--controllers=csrsigning"))
	workstation := rig.NewNode(t, rig.Named("workstation"), rig.InNetwork(kube.Network), rig.OwnRelease())
	workstation.Write("/root/.kube/config", kube.Admin.Kubeconfig())
	workstation.Put(rig.Tool(t, "kubectl"), "/usr/local/bin/kubectl")
	workstation.Put(rig.Repo(t, "packaging/rbac"), "/root/packaging/rbac")
	var nodes []*rig.Node
	for _, name := range []string{"n0", "n1"} {
		kube.Apply(`{apiVersion: v1, kind: Node, metadata: {name: ` + name + `}, status: {conditions: [{type: Ready, status: "True"}]}}`)
		node := rig.NewNode(t, rig.Named(name), rig.InNetwork(kube.Network))
		kube.GiveKubelet(node, name)
		// This only spares the test the five minutes between two runs.
		node.Write("/etc/systemd/system/nodectl.timer.d/quick.conf", "[Timer]\nOnUnitInactiveSec=1s\nRandomizedDelaySec=0\n")
		nodes = append(nodes, node)
	}

	manual, err := os.ReadFile(rig.Repo(t, "docs/fleet.md"))
	require.NoError(t, err)
	var script, said string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		script += block[1]
	}
	for _, step := range strings.Split(script, "# On ")[1:] {
		switch where, commands, _ := strings.Cut(step, "\n"); where {
		case "your workstation:":
			said += workstation.Sh("cd /root\n" + commands)
		case "each node:":
			for _, node := range nodes {
				node.Sh(commands)
			}
		default:
			t.Fatalf("the manual has commands to run on %s", where)
		}
	}

	assert.Equal(t, 3, strings.Count(said, "Nodes: 2 current."), said)
	assert.Regexp(t, `2 +[0-9a-f]{12} .* current, proven +root as admin +friendlier motd`, said)
	for _, node := range nodes {
		assert.Equal(t, "Managed by nodectl.\n", node.Read("/etc/motd"))
		assert.Contains(t, node.Sh("nodectl show 2 /etc/motd"), "Looked after by nodectl.")
		node.Sh("rm /etc/motd")
		node.Eventually(time.Minute, "test -e /etc/motd")
	}
}

func TestAFleetMayMixReleases(t *testing.T) {
	t.Parallel()
	s := newFleetSiteOf(t, 3, nil)
	// The nodes have only the rights that the release gave them.
	s.kube.Kubectl("replace", "-f", rig.ReleasedSource(t)+"/packaging/rbac/fleet.yaml")
	old := s.nodes[0]
	old.Put(rig.ReleasedBinary(t), "/usr/local/bin/nodectl")
	s.kube.Kubectl("create", "clusterrolebinding", "ann", "--clusterrole=cluster-admin", "--user=ann")
	push := func(script string) {
		require.NoError(t, s.tryPush(strings.Replace(safetySpec(script, ""), "maxUnavailable: 3", "maxUnavailable: 50%", 1)).Err())
	}
	push(healthyScript("1"))
	for _, node := range s.nodes {
		assert.Empty(t, node.Nodectl(fleetApply...).Warnings)
	}

	push(fatalScript)
	assert.Equal(t, "rolled-back held held", s.reconcile(0, 1, 2))
	push(fatalScript + " # again")
	assert.Equal(t, "rolled-back held", s.reconcile(1, 0))
	push("sleep 1.5; exit 3")
	assert.Equal(t, "applied waiting", s.reconcile(1, 0), "it does not pass a turn that is kept")

	push(healthyScript("2"))
	assert.Equal(t, "applied applied", s.reconcile(1, 0))
	s.setReady(0, "False")
	assert.Equal(t, "waiting", s.reconcile(2))
	s.setReady(0, "True")
	assert.Equal(t, "applied", s.reconcile(2))

	assert.Regexp(t, "knows no pause.*: n0\n", s.asPublisher("", "pause").Stderr)
	push(healthyScript("3"))
	assert.Equal(t, "waiting applied", s.reconcile(1, 0))
	require.NoError(t, s.asPublisher("", "unpause").Err())
	s.push(healthyScript("4"), "soak: 0s")
	assert.Equal(t, "failed applied", s.reconcile(0, 1))
	assert.Equal(t, healthyScript("3"), old.Read("/etc/app.conf"))
}
