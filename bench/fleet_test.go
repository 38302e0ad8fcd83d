//go:build bench

package bench

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// TestFleet runs the real binary as NODES nodes, each with a state folder and a file
// of its own on one machine, and counts their requests in the API server's audit log.
func TestFleet(t *testing.T) {
	size, err := strconv.Atoi(setting("NODES", "1000")[0])
	require.NoError(t, err)
	kube := rig.NewKube(t, rig.Audit())
	kube.Kubectl("apply", "-f", rig.Repo(t, "packaging/rbac/fleet.yaml"))
	registerNodes(t, kube, size)
	a := newArena(t, rig.InNetwork(kube.Network))
	a.Write("/srv/node.conf", kube.User("simulated", "nodectl:nodes").Kubeconfig())
	a.Write("/srv/operator.conf", kube.User("operator", "nodectl:operators").Kubeconfig())

	publish := func(version int) {
		text := fmt.Sprintf("{apiVersion: nodectl/v1, rollout: {maxUnavailable: 10%%}, files: [{path: '/srv/bench/${n}', content: v%d}]}", version)
		kube.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: spec, namespace: nodectl}, stringData: {spec.yaml: %q}}", text))
	}
	var counted int
	kubeconfig := "/srv/node.conf"
	everyNode := func(phase, result string) map[string]int {
		var results []string
		// In batches, to stay inside the rig's deadline for a command.
		for first := 1; first <= size; first += 250 {
			results = append(results, strings.Fields(a.Sh(fmt.Sprintf(`for n in $(seq %d %d); do
				nodectl reconcile -o json -f k8s://nodectl/spec --kubeconfig %s --node-name n$n --set n=$n --state-dir /srv/state/$n
			done | jq -r .result`, first, min(first+249, size), kubeconfig)))...)
		}
		require.Equal(t, slices.Repeat([]string{result}, size), results)
		requests, kinds := kube.Requests("simulated")[counted:], map[string]int{}
		counted += len(requests)
		for _, request := range requests {
			kinds[request.Verb+" "+request.Object.Resource]++
		}
		fmt.Printf("%s: %.2f requests a node and run:", phase, float64(len(requests))/float64(size))
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			fmt.Printf(" %s %.2f;", kind, float64(kinds[kind])/float64(size))
		}
		fmt.Println()
		return kinds
	}

	publish(1)
	everyNode("joining", "applied")
	require.Equal(t, map[string]int{"get secrets": size}, everyNode("nothing to do", "unchanged"))
	a.Sh(`sed -i 's|"nodectl/reported":"....|"nodectl/reported":"2020|' /srv/state/*/cache/reported.json`)
	require.Equal(t, map[string]int{"get secrets": size, "patch nodes": size}, everyNode("nothing to do, heartbeat due", "unchanged"))

	publish(2)
	kube.Apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease,
		metadata: {name: spec-turn-0, namespace: nodectl, labels: {nodectl/fleet: spec}, annotations: {nodectl/revision: %q}}, spec: {holderIdentity: dead}}`,
		a.Sh("nodectl fleet status --kubeconfig /srv/operator.conf -o json | jq -r '.fleets[0].revision'")))
	everyNode("starting to wait", "waiting")
	everyNode("waiting", "waiting")
	kube.Kubectl("-n", "nodectl", "delete", "lease", "spec-turn-0")
	everyNode("changing", "applied")

	var s samples
	before := len(kube.Requests("operator"))
	for range 5 {
		s[first] = append(s[first], a.measure("nodectl fleet status --wait --timeout 0s --kubeconfig /srv/operator.conf"))
	}
	require.Contains(t, a.Read("/srv/output"), fmt.Sprintf("Nodes: %d current.", size))
	fmt.Printf("fleet status of %d nodes: %s, %.0f MiB, %d requests\n", size, s.median(first).Round(time.Millisecond), s.peakMiB(first), (len(kube.Requests("operator"))-before)/5)

	strained := newStrainedServer(t, kube, "simulated", "nodectl:nodes")
	kubeconfig = "/srv/strained.conf"
	a.Write(kubeconfig, strained.kubeconfig)
	everyNode("under strain, with a new kubeconfig to report", "unchanged")
	require.LessOrEqual(t, strained.mostOfOneRun(), 3)
	require.Equal(t, map[string]int{"get secrets": size}, everyNode("under strain, nothing to do", "unchanged"))
	most := strained.mostOfOneRun()
	require.LessOrEqual(t, most, 3)
	fmt.Printf("under strain, the most requests of such a run, with those that were turned away: %d\n", most)
	publish(3)
	everyNode("under strain, changing", "applied")
	require.Contains(t, a.Sh("nodectl fleet status --wait --timeout 0s --kubeconfig "+kubeconfig), fmt.Sprintf("Nodes: %d current.", size))
	require.Equal(t, size > 500, strained.expired.Load() > 0)
}

// registerNodes makes Nodes about as large as a kubelet's, which lists up to 50 images.
func registerNodes(t *testing.T, kube *rig.Kube, size int) {
	var images []string
	for i := range 50 {
		images = append(images, fmt.Sprintf(`{"names": ["registry.example.com/team/app-%d@sha256:%064d", "registry.example.com/team/app-%[1]d:v1.2.3"], "sizeBytes": 123456789}`, i, i))
	}
	var nodes strings.Builder
	for n := 1; n <= size; n++ {
		fmt.Fprintf(&nodes, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n%d"}, "status": {"images": [%s]}}`+"\n", n, strings.Join(images, ","))
	}
	path := filepath.Join(t.TempDir(), "nodes.json")
	require.NoError(t, os.WriteFile(path, []byte(nodes.String()), 0o600))
	kube.Kubectl("create", "--validate=false", "-f", path)
}
