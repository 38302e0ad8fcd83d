//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const fatalScript = "sleep 0.2; exit 3"

// Each story starts from the fleet that the one before left.
func TestFleet(t *testing.T) {
	t.Parallel()
	s := newFleetSite(t)
	s.tell(t, []fleetStory{
		{"nodes join by apply, and then change one first and two at a time", fleetJoins},
		{"a node reports on change, on its own Node alone", fleetReports},
		{"a waiting node still repairs", fleetWaits},
		{"a spec that kills a service touches one node", fleetStopsAtAFailure},
		{"a holder that is killed stops the rollout until it is back", fleetWaitsForTheDead},
		{"a holder that never comes back is got past", fleetGetsPastTheDead},
		{"the API server stops in mid-rollout", fleetOutlastsTheAPIServer},
		{"an outcome that is heard late counts", fleetHearsLate},
		{"an outcome that is lost opens the way for no one", fleetMissesAnOutcome},
		{"an operator overrules the fleet on one node", fleetIsOverruled},
		{"a condition follows the Node's labels", fleetFollowsLabels},
	})
}

func fleetJoins(t *testing.T, s *fleetSite) {
	assert.Contains(t, s.nodes[0].TryNodectl(fleetApply...).Error.Message, "there is no such Secret")

	s.publish(healthyScript("1"), "2")
	assert.Equal(t, "silent silent silent silent silent", s.states("-f", fleetSource))
	assert.Positive(t, s.tick(fleetApply...)["waiting"])
	s.converge(healthyScript("1"))
	nodes, atOnce := s.changes()
	require.Len(t, nodes, 5)
	assert.Equal(t, []int{1, 1}, atOnce[:2], "the first node is alone")

	// 50% of five is two, and both turns are used.
	s.publish(healthyScript("2"), "50%")
	assert.Equal(t, "waiting waiting waiting waiting waiting", s.states())
	assert.Equal(t, 1, s.fleet("status", "--wait", "--timeout", "0s").Code)
	s.nodes[0].Nodectl("reconcile")
	first, second := s.startUpToTheGate(1), s.startUpToTheGate(2)
	assert.Equal(t, "waiting", s.nodes[3].Nodectl("reconcile").Result)
	assert.Equal(t, "current changing changing waiting waiting", s.states())
	assert.Contains(t, s.fleet("retry").Stdout, "Nothing holds", "a living holder keeps its turn")
	s.openGate()
	require.NoError(t, first.Wait().Err())
	require.NoError(t, second.Wait().Err())
	s.converge(healthyScript("2"))
	_, atOnce = s.changes()
	assert.Equal(t, 2, slices.Max(atOnce))
}

func fleetReports(t *testing.T, s *fleetSite) {
	node := s.nodes[0]
	reconcile := func() { node.Nodectl("reconcile") }
	assert.Equal(t, []string{"get secrets"}, s.requests(0, reconcile))
	node.Sh("echo edited >/etc/steady")
	assert.Equal(t, []string{"get secrets", "patch nodes"}, s.requests(0, reconcile), "a repair needs no Lease")

	assert.Equal(t, "True", s.onNode(0, `.status.conditions[?(@.type=="NodectlReconciled")].status`))
	assert.Equal(t, "True", s.onNode(0, `.status.conditions[?(@.type=="Ready")].status`))
	assert.Equal(t, node.Sh("nodectl status -o json | jq -r '.certificates[0].notAfter'"), s.onNode(0, ".metadata.annotations.nodectl/certificate-expiry"))
	head := s.onNode(0, ".metadata.annotations.nodectl/head")
	assert.Equal(t, node.Sh("nodectl status -o json | jq -r .head"), head)
	node.Sh("nodectl verify --head " + head)

	node.Sh("nodectl pause")
	assert.Equal(t, "held current current current current", s.states())
	node.Sh("nodectl unpause; nodectl reconcile")
	assert.Equal(t, "silent silent silent silent silent", s.states("--silent-after", "1ms"))
	assert.Regexp(t, `n4 +current +[0-9a-f]{12} +applied .* ago +20\d\d-(?s:.*)Nodes: 5 current`, node.Sh("nodectl fleet status"))

	asNode := []string{"--kubeconfig", s.kube.User("nodectl:node:n0", "nodectl:nodes").File(), "--server=https://127.0.0.1:6443"}
	s.kube.Kubectl("create", "clusterrolebinding", "kubectl-reads-first", "--clusterrole=system:node-proxier", "--user=nodectl:node:n0")
	s.kube.Kubectl("create", "clusterrole", "status-reader", "--verb=get", "--resource=nodes/status")
	s.kube.Kubectl("create", "clusterrolebinding", "status-reader", "--clusterrole=status-reader", "--user=nodectl:node:n0")
	for refusal, patch := range map[string][2]string{
		"only on its own Node": {"n1", `{"metadata": {"annotations": {"nodectl/head": "x"}}}`},
		"only the annotations": {"n0", `{"metadata": {"labels": {"role": "x"}}}`},
		"only the condition":   {"n0", `{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`},
	} {
		assert.Contains(t, s.kube.TryKubectl(append(asNode, "patch", "node", patch[0], "--subresource=status", "-p", patch[1])...).Stderr, refusal)
	}
	s.kube.Kubectl("delete", "clusterrolebinding", "kubectl-reads-first", "status-reader")
}

func fleetWaits(t *testing.T, s *fleetSite) {
	s.publish(healthyScript("3"), "5")
	first := s.startUpToTheGate(0)
	waiter := s.nodes[1]
	waiter.Sh("echo edited >/etc/steady; rm /etc/ca.crt")
	report := waiter.Nodectl("reconcile")
	assert.Equal(t, "waiting", report.Result)
	assert.ElementsMatch(t, []string{"file:/etc/steady", "cert:ca"}, report.Drifted())
	assert.Equal(t, healthyScript("2"), waiter.Read("/etc/app.conf"))
	assert.Contains(t, waiter.Sh("nodectl status"), "a new spec goes to one node first, and n0 is changing")
	assert.Contains(t, waiter.Sh("nodectl plan 2>&1"), "waits for its turn")
	assert.Equal(t, "Waiting", s.onNode(1, `.status.conditions[?(@.type=="NodectlReconciled")].reason`))
	s.openGate()
	require.NoError(t, first.Wait().Err())
	s.converge(healthyScript("3"))
}

func fleetStopsAtAFailure(t *testing.T, s *fleetSite) {
	s.publish(fatalScript, "5")
	assert.Equal(t, 1, s.tick("reconcile")["rolled-back"])
	assert.Equal(t, map[string]int{"held": 5}, s.tick("reconcile"))
	require.Len(t, s.touched(), 1)
	canary := s.nodes[s.touched()[0][1]-'0']
	for _, node := range s.nodes {
		assert.Equal(t, healthyScript("3")+"\nactive", node.Sh("cat /etc/app.conf; echo; systemctl is-active app"))
	}
	assert.ElementsMatch(t, []string{"failed", "held", "held", "held", "held"}, strings.Fields(s.states()))
	waited := s.fleet("status", "--wait")
	assert.Equal(t, 4, waited.Code)
	assert.Contains(t, waited.Stdout, "failed on "+s.touched()[0])
	assert.Contains(t, canary.TryNodectl("apply").Error.Message, "nodectl fleet retry")

	assert.Equal(t, 1, s.fleet("retry", "-f", "k8s://nodectl/misspelt").Code)
	for _, node := range s.nodes {
		assert.Equal(t, "applied", node.TryNodectl("rotate", "cert:ca").Result)
	}
	assert.Len(t, s.touched(), 1, "a rotation does not bring a failed spec with it")

	// A retry reaches the node that failed too, and is again for one node only.
	assert.Contains(t, s.fleet("retry").Stdout, "Forgot that the spec failed")
	assert.Equal(t, "waiting waiting waiting waiting waiting", s.states())
	assert.Equal(t, "rolled-back", canary.TryNodectl("reconcile").Result)
	assert.Equal(t, map[string]int{"held": 5}, s.tick("reconcile"))

	// A failure stops a spec that was proven elsewhere.
	const picky = "test ! -e /run/fussy && exec sleep infinity"
	s.publish(picky, "1")
	s.nodes[1].Sh("touch /run/fussy")
	assert.Equal(t, "applied", s.nodes[0].Nodectl("reconcile").Result)
	assert.Equal(t, "rolled-back", s.nodes[1].TryNodectl("reconcile").Result)
	assert.Equal(t, map[string]int{"unchanged": 1, "held": 4}, s.tick("reconcile"))
	assert.Equal(t, "current failed held held held", s.states())
	s.nodes[1].Sh("rm /run/fussy")
	require.NoError(t, s.fleet("retry", "-f", fleetSource).Err())
	s.converge(picky)
}

func fleetWaitsForTheDead(t *testing.T, s *fleetSite) {
	s.publish(healthyScript("4"), "3")
	s.nodes[0].Nodectl("reconcile")
	holder := s.startUpToTheGate(1)
	holder.Signal(syscall.SIGKILL)
	holder.Wait()
	s.nodes[1].Cut()
	s.openGate()

	// Two turns are free, and the Lease has only just been renewed.
	assert.Equal(t, "waiting", s.nodes[2].Nodectl("reconcile").Result)
	assert.Contains(t, s.nodes[2].Sh("nodectl status"), "n1 stopped answering")
	s.ageTurns()
	assert.Equal(t, "waiting", s.nodes[3].Nodectl("reconcile").Result)
	assert.Equal(t, "current silent waiting waiting waiting", s.states())
	assert.Equal(t, []string{"n0", "n1"}, s.touched())
	assert.Equal(t, []string{"n1"}, s.holders())

	s.nodes[1].Boot()
	assert.Equal(t, "applied", s.nodes[1].Nodectl("resume").Result)
	assert.Empty(t, s.holders())
	s.converge(healthyScript("4"))
}

// ageTurns spares the test a minute's wait.
func (s *fleetSite) ageTurns() {
	longAgo := time.Now().Add(-time.Hour).UTC().Format("2006-01-02T15:04:05.000000Z")
	s.kube.Kubectl("-n", "nodectl", "patch", "lease", "spec-turn-0", "-p", `{"spec": {"renewTime": "`+longAgo+`"}}`)
}

func fleetGetsPastTheDead(t *testing.T, s *fleetSite) {
	die := func(i int) {
		holder := s.startUpToTheGate(i)
		holder.Signal(syscall.SIGKILL)
		holder.Wait()
		s.openGate()
		s.ageTurns()
	}
	s.publish(healthyScript("5"), "5")
	die(0)
	assert.Contains(t, s.fleet("status").Stdout, "n0 stopped answering while it changed")
	assert.Contains(t, s.fleet("retry").Stdout, "Freed the turn of n0")
	die(1)

	// A new spec may be the fix. When the dead come back they undo the old one, which fails nothing.
	s.publish(healthyScript("6"), "5")
	assert.Equal(t, "applied", s.nodes[2].Nodectl("reconcile").Result)
	s.converge(healthyScript("6"))
}

func fleetOutlastsTheAPIServer(t *testing.T, s *fleetSite) {
	for _, run := range []struct{ script, result, next string }{{fatalScript, "rolled-back", "held"}, {healthyScript("7"), "applied", "applied"}} {
		s.publish(run.script, "5")
		holder := s.startUpToTheGate(0)
		s.kube.Stop()
		s.openGate()
		finished := rig.Decode(t, holder.Wait())
		assert.Equal(t, run.result, finished.Result)
		assert.Contains(t, finished.Exit.Stderr, "cannot end this node's turn")

		s.nodes[1].Sh("systemctl stop app")
		away := s.nodes[1].TryNodectl("reconcile")
		assert.Equal(t, 1, away.Exit.Code)
		assert.Contains(t, away.Error.Message, "cannot reach the API server")
		assert.Equal(t, healthyScript("6")+"\nactive", s.nodes[1].Sh("cat /etc/app.conf; echo; systemctl is-active app"))

		s.kube.Start()
		assert.Equal(t, "waiting", s.nodes[1].Nodectl("reconcile").Result, "no one knows yet how the spec has fared")
		s.nodes[0].TryNodectl("reconcile")
		assert.Equal(t, []string{"n0"}, s.touched())
		assert.Equal(t, run.next, s.nodes[1].TryNodectl("reconcile").Result)
	}
	s.converge(healthyScript("7"))
}

func fleetIsOverruled(t *testing.T, s *fleetSite) {
	s.publish(healthyScript("8"), "5")
	assert.Equal(t, "applied", s.nodes[0].Nodectl("apply", "--out-of-turn").Result)
	assert.Contains(t, s.fleet("status", "-o", "json").Stdout, `"proven": false`)
	s.converge(healthyScript("8"))

	// A rollback is that node's own affair, and no retry lifts it.
	s.nodes[0].Nodectl("rollback")
	require.NoError(t, s.fleet("retry").Err())
	assert.Equal(t, map[string]int{"held": 1, "unchanged": 4}, s.tick("reconcile"))
	assert.Equal(t, "held current current current current", s.states())
	assert.Equal(t, "applied", s.nodes[0].Nodectl("apply").Result)

	s.kube.Apply("{apiVersion: v1, kind: Secret, metadata: {name: spec, namespace: nodectl}, stringData: {spec.yaml: 'fils: []'}}")
	assert.Contains(t, s.nodes[0].TryNodectl("reconcile").Error.Message, fleetSource+"/spec.yaml:1:1")
	assert.Equal(t, map[string]int{"failed": 5}, s.tick("reconcile"))
	assert.Equal(t, 5, s.fleet("status", "--wait").Code)
}

func fleetFollowsLabels(t *testing.T, s *fleetSite) {
	const spec = "files: [{path: /etc/gpu, content: x, when: {labels: {gpu: ''}}}, {path: /etc/steady, content: steady}]"
	s.kube.Apply("{apiVersion: v1, kind: Secret, metadata: {name: spec, namespace: nodectl}, stringData: {spec.yaml: \"" + spec + "\"}}")
	node := s.nodes[0]
	node.Nodectl("apply", "--out-of-turn", "--allow-release")
	assert.False(t, node.Exists("/etc/gpu"))
	s.kube.Kubectl("label", "node", node.Name, "gpu=")
	assert.Equal(t, []string{"create file:/etc/gpu"}, node.Nodectl("apply", "--out-of-turn").Actions())
}
