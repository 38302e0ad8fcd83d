//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// endUnheard runs a command on n0 whose outcome the fleet does not hear of until the verdict's Lease is deleted.
// To the node that is an outage of the API server, and it is over sooner.
func (s *fleetSite) endUnheard(command ...string) rig.Report {
	s.t.Helper()
	run := s.startUpToTheGate(0, command...)
	s.kube.Kubectl("-n", "nodectl", "annotate", "--overwrite", "lease", "spec-verdict", "nodectl/verdict=damaged")
	s.openGate()
	report := rig.Decode(s.t, run.Wait())
	require.Contains(s.t, report.Exit.Stderr, "cannot end this node's turn")
	return report
}

func (s *fleetSite) deleteVerdict() {
	s.kube.Kubectl("-n", "nodectl", "delete", "lease", "spec-verdict")
}

func fleetHearsLate(t *testing.T, s *fleetSite) {
	canary, next := s.nodes[0], s.nodes[1]
	// The first is a spec that passes its health checks and cuts the node off.
	for script, result := range map[string]string{healthyScript("cuts off"): "applied", fatalScript: "failed"} {
		s.publish(script, "5")
		require.Equal(t, result, s.endUnheard("apply", "--no-rollback").Result)
		canary.Sh("nodectl rollback; nodectl unpause")
		s.deleteVerdict()
		assert.Equal(t, "held", canary.TryNodectl("reconcile").Result, script)
		assert.Equal(t, "held", next.TryNodectl("reconcile").Result, script)
		assert.NotContains(t, s.touched(), "n1", script)
	}

	// What is owed stands in the way of no emergency, and needs no kubeconfig that has since been replaced.
	s.publish(healthyScript("owed"), "5")
	canary.Sh("cp /etc/nodectl.kubeconfig /etc/old.kubeconfig")
	s.endUnheard("apply", "--kubeconfig", "/etc/old.kubeconfig")
	s.publish(healthyScript("urgent"), "5")
	assert.Equal(t, "applied", canary.TryNodectl("apply", "--out-of-turn", "--kubeconfig", "/etc/nodectl.kubeconfig").Result)
	s.deleteVerdict()
	canary.Sh("rm /etc/old.kubeconfig; nodectl reconcile")
	assert.Empty(t, s.holders())
	assert.Equal(t, "applied", next.TryNodectl("reconcile").Result)
}

func fleetMissesAnOutcome(t *testing.T, s *fleetSite) {
	canary := s.nodes[0]
	s.publish(healthyScript("unheard"), "5")
	s.endUnheard("reconcile")
	s.deleteVerdict()
	// This damages the event that began the turn's run, and every stale copy of it.
	canary.Sh(`cd /var/lib/nodectl; run=$(nodectl history -n 1 -o json | jq '.[0].run')
		LC_ALL=C sed -i "s/\"began\":{\"number\":$run,/\"BEGAN\":{\"number\":$run,/g" journal.db
		! nodectl verify; nodectl verify --repair; nodectl unpause 2>/run/told || true`)
	told := canary.Read("/run/told") + canary.TryNodectl("reconcile").Exit.Stderr
	assert.Contains(t, told, "nodectl fleet retry")
	assert.Equal(t, []string{"n0"}, s.holders(), "no one knows how the spec has fared")

	// That is what a retry does, after eight seconds.
	s.kube.Kubectl("-n", "nodectl", "delete", "lease", "spec-turn-0", "--ignore-not-found")
	require.Equal(t, "applied", s.nodes[1].Nodectl("reconcile").Result)
}
