//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// TestFleetDrains has the cluster's real controllers own the pods, and keep their budget.
func TestFleetDrains(t *testing.T) {
	t.Parallel()
	s := newFleetSiteOf(t, 2, []rig.Option{rig.Tags("crashpoints")}, rig.ControllerManager("--controllers=deployment,replicaset,daemonset,disruption,serviceaccount"))
	s.kube.PlayKubelets()
	s.tell(t, []fleetStory{
		{"the pods go that kubectl drain would evict", drainMatchesKubectl},
		{"a budget makes the node wait", drainWaitsForABudget},
		{"the node is uncordoned however the run ends", drainAlwaysUncordons},
		{"a reboot keeps its turn", drainSpansAReboot},
		{"a node has no say over another", drainHasLeastRights},
	})
}

func (s *fleetSite) pushDraining(script, more string) {
	s.t.Helper()
	require.NoError(s.t, s.tryPush(safetySpec(script, "soak: 0s, drain: {for: [app], timeout: 2s}")+more).Err())
}

func podOn(node, name, metadata string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: c, image: i}]}}", name, metadata, node)
}

func (s *fleetSite) pods() string {
	return s.kube.Kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.name}")
}

func (s *fleetSite) cordon() string {
	return s.onNode(0, ".spec.unschedulable") + s.onNode(0, ".metadata.annotations.nodectl/cordoned")
}

func drainMatchesKubectl(t *testing.T, s *fleetSite) {
	s.pushDraining(healthyScript("1"), "")
	for _, node := range s.nodes {
		node.Nodectl(fleetApply...)
	}
	rig.Eventually(t, time.Minute, func() error { return s.kube.TryKubectl("get", "serviceaccount", "default").Err() })
	// No controller adopts or deletes these pods, since the DaemonSet is being deleted.
	s.kube.Apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, finalizers: [example.com/stay]},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {no: node}, containers: [{name: c, image: i}]}}}}`)
	s.kube.Kubectl("delete", "daemonset", "agent", "--wait=false")
	owned := fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true, uid: %s}]", s.kube.Kubectl("get", "daemonset", "agent", "-o", "jsonpath={.metadata.uid}"))
	populate := func() {
		s.kube.Apply(manifestOf(podOn("n0", "bare", ""), podOn("n0", "daemon", owned), podOn("n0", "daemon-done", owned), podOn("n0", "done", ""),
			podOn("n0", "mirror", "annotations: {kubernetes.io/config.mirror: x}"), podOn("n1", "elsewhere", "")))
		s.kube.Kubectl("wait", "--for=condition=Ready", "pods", "--all")
		for _, name := range []string{"done", "daemon-done"} {
			s.kube.Kubectl("patch", "pod", name, "--subresource=status", "-p", `{"status": {"phase": "Succeeded"}}`)
		}
	}
	populate()
	s.kube.Kubectl("drain", "n0", "--ignore-daemonsets", "--force")
	s.kube.Kubectl("uncordon", "n0")
	left := s.pods()
	require.Equal(t, "daemon elsewhere mirror", left)

	populate()
	s.pushDraining(healthyScript("1"), "sysctls: {net.ipv4.ip_forward: 1}")
	s.nodes[0].Sh("echo drift >>/etc/app.conf")
	assert.Equal(t, "applied", s.reconcile(0))
	assert.Contains(t, s.pods(), "bare", "neither another change nor a repair drains")

	s.pushDraining(healthyScript("2"), "")
	assert.Contains(t, strings.Join(s.nodes[0].Nodectl("reconcile").Warnings, "\n"), "default/bare, which no controller will start again")
	assert.Equal(t, left, s.pods())
	assert.Empty(t, s.cordon())
}

func drainWaitsForABudget(t *testing.T, s *fleetSite) {
	s.kube.Apply(manifestOf(podOn("n0", "guarded", "labels: {app: db}"),
		"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}"))
	s.kube.Kubectl("wait", "--for=jsonpath={.status.currentHealthy}=1", "pdb/db")
	s.pushDraining(healthyScript("3"), "")
	s.nodes[0].Sh("echo drift >>/etc/app.conf")
	for range 4 {
		report := s.nodes[0].Nodectl("reconcile")
		assert.Equal(t, "waiting", report.Result)
		assert.Contains(t, report.Note, "pod default/guarded: The disruption budget db needs 1 healthy pods")
	}
	assert.Equal(t, healthyScript("2"), s.nodes[0].Read("/etc/app.conf"))
	assert.Empty(t, s.cordon())
	assert.Empty(t, s.holders())
	assert.Contains(t, s.status(), "on n0, the drain cannot finish")
	assert.Contains(t, s.nodes[0].TryNodectl("rollback").Error.Message, "--no-drain")

	s.kube.Apply(podOn("n1", "second", "labels: {app: db}"))
	s.kube.Kubectl("wait", "--for=jsonpath={.status.disruptionsAllowed}=1", "pdb/db")
	assert.Equal(t, "applied", s.reconcile(0))
	assert.NotContains(t, s.pods(), "guarded")
	s.kube.Kubectl("delete", "pdb", "db")
}

func drainAlwaysUncordons(t *testing.T, s *fleetSite) {
	s.pushDraining(fatalScript, "")
	assert.Equal(t, "rolled-back", s.reconcile(0))
	assert.Empty(t, s.cordon())

	for i, point := range []string{"cordoned", "drained", "job done", "uncordoned"} {
		s.pushDraining(healthyScript(fmt.Sprint("crash ", i)), "")
		require.NotEqual(t, 0, s.nodes[0].Try("NODECTL_CRASH_AT='"+point+"' nodectl reconcile").Code, point)
		assert.Equal(t, point != "uncordoned", s.cordon() != "", point)
		s.nodes[0].Nodectl("resume")
		assert.Empty(t, s.cordon(), point)
		assert.Empty(t, s.holders(), point)
	}

	s.kube.Kubectl("cordon", "n0")
	s.pushDraining(healthyScript("4"), "")
	assert.Equal(t, "applied", s.reconcile(0))
	assert.Equal(t, "true", s.cordon(), "someone else has cordoned it")
	s.kube.Kubectl("uncordon", "n0")
}

func drainSpansAReboot(t *testing.T, s *fleetSite) {
	s.kube.Apply(podOn("n0", "bare", ""))
	s.pushDraining(healthyScript("4"), "settings: {reboot: true}\n---\n{apiVersion: nodectl/v1, files: [{path: /etc/boot.conf, content: x, reboot: true}]}")
	requireRebooting(t, s.nodes[0].TryNodectl("reconcile"))
	assert.NotContains(t, s.pods(), "bare")
	assert.Equal(t, "truetrue", s.cordon())
	assert.Equal(t, "waiting", s.reconcile(1))
	assert.Regexp(t, "n0 +changing .* rebooting", s.status())
	assert.Contains(t, s.fleet("retry").Stdout, "Nothing holds")

	assert.Equal(t, 1, s.nodes[0].FollowReboots(runIsOver))
	assert.Empty(t, s.cordon())
	assert.Empty(t, s.holders())
	assert.Contains(t, s.kube.Kubectl("get", "events"), "NodectlRebooting")
	assert.Contains(t, s.fleet("status", "-o", "json").Stdout, `"proven": true`)
}

func drainHasLeastRights(t *testing.T, s *fleetSite) {
	kubeconfig := s.kube.User("nodectl:node:n0", "nodectl:nodes").File()
	asNode := func(body string, args ...string) string {
		cmd := exec.Command(rig.Tool(t, "kubectl"), append([]string{"--kubeconfig", kubeconfig, "--cache-dir", t.TempDir()}, args...)...)
		cmd.Stdin = strings.NewReader(body)
		return rig.Run(t, cmd).Stderr
	}
	assert.Contains(t, asNode("", "cordon", "n1"), "only on its own Node")
	assert.Contains(t, asNode("", "taint", "node", "n0", "a=b:NoSchedule"), "only whether it is cordoned")
	assert.Contains(t, asNode("", "label", "node", "n0", "a=b"), "only the annotations")
	s.kube.Kubectl("cordon", "n0")
	assert.Contains(t, asNode("", "uncordon", "n0"), "only what it has cordoned")
	assert.Contains(t, asNode("", "annotate", "node", "n0", "nodectl/cordoned=true"), "only what it has cordoned")

	evict := func(pod string) string {
		return asNode(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+pod+`"}}`, "create", "--raw", "/api/v1/namespaces/default/pods/"+pod+"/eviction", "-f", "-")
	}
	assert.Contains(t, evict("elsewhere"), "only its own pods")
	assert.Empty(t, evict("daemon"))
	assert.Contains(t, asNode(`{"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": {"kind": "Node", "name": "n1"}}`,
		"create", "--raw", "/api/v1/namespaces/default/events", "-f", "-"), "only of its own Node")
}
