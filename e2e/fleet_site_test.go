//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const fleetSource = "k8s://nodectl/spec"

// fleetSite is some nodes and an API server, under the shipped RBAC and admission policy.
type fleetSite struct {
	t     *testing.T
	kube  *rig.Kube
	nodes []*rig.Node
	// meeting is /meeting on every node.
	meeting  string
	operator string
}

func fleetNodeName(i int) string { return fmt.Sprintf("n%d", i) }

func newFleetSite(t *testing.T) *fleetSite { return newFleetSiteOf(t, 5, nil) }

func newFleetSiteOf(t *testing.T, size int, nodes []rig.Option, cluster ...rig.KubeOption) *fleetSite {
	s := &fleetSite{t: t, kube: rig.NewKube(t, append(cluster, rig.Audit())...), meeting: t.TempDir()}
	s.kube.Kubectl("apply", "-f", rig.Repo(t, "packaging/rbac/fleet.yaml"), "-f", rig.Repo(t, "packaging/rbac/fleet-policy.yaml"))
	s.operator = s.kube.User("operator", "nodectl:operators").File()
	for i := range size {
		name := fleetNodeName(i)
		s.kube.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {conditions: [{type: Ready, status: "True"}]}}`, name))
		node := rig.NewNode(t, append([]rig.Option{rig.Named(name), rig.InNetwork(s.kube.Network), rig.Bind(s.meeting, "/meeting")}, nodes...)...)
		node.Write("/etc/nodectl.kubeconfig", s.kube.User("nodectl:node:"+name, "nodectl:nodes").Kubeconfig())
		s.nodes = append(s.nodes, node)
	}
	return s
}

type fleetStory struct {
	name string
	tell func(*testing.T, *fleetSite)
}

// tell runs stories in order, and stops at the first that fails.
func (s *fleetSite) tell(t *testing.T, stories []fleetStory) {
	for _, story := range stories {
		passed := t.Run(story.name, func(inner *testing.T) {
			view := *s
			view.t, view.nodes = inner, nil
			for _, node := range s.nodes {
				view.nodes = append(view.nodes, node.For(inner))
			}
			story.tell(inner, &view)
		})
		require.True(t, passed)
	}
}

// fleetSpec has a service that runs a script. A node that changes logs that in /meeting/log, from its
// first effect to its health check, and stays in between for as long as /meeting/gate exists.
func fleetSpec(script, maxUnavailable string) string {
	return fmt.Sprintf(`apiVersion: nodectl/v1
rollout: {maxUnavailable: %q, soak: 0s}
files:
  - path: /etc/app.conf
    content: %q
    restarts: [app]
    onChange: [[sh, -c, "echo + $(uname -n) >>/meeting/log; while [ -e /meeting/gate ]; do sleep 0.05; done"]]
  - {path: /etc/steady, content: steady}
services:
  - name: app
    unit: "[Service]\nExecStart=/bin/sh /etc/app.conf\n[Install]\nWantedBy=multi-user.target\n"
    after: ["file:/etc/app.conf"]
    health: {settle: 1s, exec: [sh, -c, "echo - $(uname -n) >>/meeting/log"]}
certificates:
  - {name: ca, type: ca, commonName: ca, cert: /etc/ca.crt, key: /etc/ca.key}
`, maxUnavailable, script)
}

func healthyScript(version string) string { return "exec sleep infinity # " + version }

// publish puts a spec in the Secret, and starts the log afresh.
func (s *fleetSite) publish(script, maxUnavailable string) {
	s.t.Helper()
	s.kube.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: spec, namespace: nodectl}, stringData: {spec.yaml: %q}}", fleetSpec(script, maxUnavailable)))
	require.NoError(s.t, os.WriteFile(filepath.Join(s.meeting, "log"), nil, 0o644))
}

// tick runs a command on every node at once, and counts the results.
func (s *fleetSite) tick(command ...string) map[string]int {
	s.t.Helper()
	var runs []*rig.Process
	for _, node := range s.nodes {
		runs = append(runs, node.Start(append([]string{"nodectl", "-o", "json"}, command...)...))
	}
	results := map[string]int{}
	for _, run := range runs {
		report := rig.Decode(s.t, run.Wait())
		require.Equal(s.t, map[string]int{"rolled-back": 4, "held": 6, "failed": 1}[report.Result], report.Exit.Code, report)
		results[report.Result]++
	}
	return results
}

// converge ticks until no node has anything to do, and checks that all run a script.
func (s *fleetSite) converge(script string) {
	s.t.Helper()
	for ticks := 0; s.tick("reconcile")["unchanged"] < len(s.nodes); ticks++ {
		require.Less(s.t, ticks, 3*len(s.nodes), "the rollout does not end")
	}
	for _, node := range s.nodes {
		require.Equal(s.t, script+"\nactive", node.Sh("cat /etc/app.conf; echo; systemctl is-active app"))
	}
	require.Empty(s.t, s.holders())
	require.Equal(s.t, 0, s.fleet("status", "--wait", "--timeout", "0s").Code)
}

// startUpToTheGate returns a reconcile, or another command, that holds a turn and is in the middle of its change.
func (s *fleetSite) startUpToTheGate(i int, command ...string) *rig.Process {
	s.t.Helper()
	if command == nil {
		command = []string{"reconcile"}
	}
	s.nodes[i].Sh("touch /meeting/gate")
	run := s.nodes[i].Start(append([]string{"nodectl", "-o", "json"}, command...)...)
	s.nodes[i].Eventually(time.Minute, "grep -q '+ "+fleetNodeName(i)+"' /meeting/log")
	return run
}

func (s *fleetSite) openGate() { require.NoError(s.t, os.Remove(filepath.Join(s.meeting, "gate"))) }

// changes reads the log: which nodes began to change, in order, and how many were changing then, themselves included.
func (s *fleetSite) changes() (nodes []string, atOnce []int) {
	s.t.Helper()
	log, err := os.ReadFile(filepath.Join(s.meeting, "log"))
	require.NoError(s.t, err)
	changing := map[string]bool{}
	for line := range strings.Lines(string(log)) {
		sign, node, _ := strings.Cut(strings.TrimSpace(line), " ")
		if sign == "-" {
			delete(changing, node)
		} else if !changing[node] {
			changing[node] = true
			nodes, atOnce = append(nodes, node), append(atOnce, len(changing))
		}
	}
	return nodes, atOnce
}

func (s *fleetSite) touched() []string {
	nodes, _ := s.changes()
	return nodes
}

func (s *fleetSite) holders() []string {
	return strings.Fields(s.kube.Kubectl("-n", "nodectl", "get", "leases", "-o", "jsonpath={.items[*].spec.holderIdentity}"))
}

// fleet runs `nodectl fleet` away from the nodes, as an operator.
func (s *fleetSite) fleet(args ...string) rig.Result {
	s.t.Helper()
	return rig.Run(s.t, exec.Command(rig.Binary(s.t), append([]string{"fleet", "--root", s.t.TempDir(), "--kubeconfig", s.operator}, args...)...))
}

// states lists each node's state, in the order of their names.
func (s *fleetSite) states(args ...string) string {
	s.t.Helper()
	result := s.fleet(append([]string{"status", "-o", "json"}, args...)...)
	require.NoError(s.t, result.Err())
	var status struct {
		Nodes []struct {
			State string `json:"state"`
		} `json:"nodes"`
	}
	require.NoError(s.t, json.Unmarshal([]byte(result.Stdout), &status))
	var states []string
	for _, node := range status.Nodes {
		states = append(states, node.State)
	}
	return strings.Join(states, " ")
}

func (s *fleetSite) onNode(i int, jsonPath string) string {
	return s.kube.Kubectl("get", "node", fleetNodeName(i), "-o", "jsonpath={"+jsonPath+"}")
}

// requests lists what a node asks of the API server during an action.
func (s *fleetSite) requests(i int, action func()) (verbs []string) {
	user := "nodectl:node:" + fleetNodeName(i)
	before := len(s.kube.Requests(user))
	action()
	for _, request := range s.kube.Requests(user)[before:] {
		verbs = append(verbs, request.Verb+" "+request.Object.Resource)
	}
	return verbs
}
