//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

var fleetApply = []string{"apply", "-f", fleetSource, "--kubeconfig", "/etc/nodectl.kubeconfig"}

// TestFleetSafety has n0 to n2 in a fleet, and n3 and n4 as its new machines. Each story starts from the fleet that the one before left.
func TestFleetSafety(t *testing.T) {
	t.Parallel()
	s := newFleetSite(t)
	s.tell(t, []fleetStory{
		{"push checks a spec, and shows what it changes", fleetIsPushed},
		{"a unit that dies after its settle time halts the rollout", fleetHaltsAtALateDeath},
		{"so does a Node that is not Ready", fleetHaltsAtNotReady},
		{"the canary goes first, and soaks", fleetSoaks},
		{"a pause and a window hold back new specs only", fleetIsHeldBack},
		{"new machines take the proven revision, and fail alone", fleetGrows},
		{"a revision that ran before may release anything", fleetGoesBack},
		{"a spec may be larger than a Secret", fleetTakesALargeSpec},
	})
}

func safetySpec(script, rollout string) string {
	return fmt.Sprintf(`apiVersion: nodectl/v1
rollout: {maxUnavailable: 3, %s}
files: [{path: /etc/app.conf, content: %q, restarts: [app]}]
services: [{name: app, unit: "[Service]\nExecStart=/bin/sh /etc/app.conf", after: ["file:/etc/app.conf"], health: {settle: 500ms}}]
`, rollout, script)
}

// asPublisher runs `nodectl fleet` in a folder, with the rights to push.
func (s *fleetSite) asPublisher(folder string, args ...string) rig.Result {
	s.t.Helper()
	cmd := exec.Command(rig.Binary(s.t), append([]string{"fleet", "--state-dir", s.t.TempDir(), "--kubeconfig", s.kube.User("ann", "nodectl:publishers").File()}, args...)...)
	cmd.Dir = folder
	return rig.Run(s.t, cmd)
}

func (s *fleetSite) tryPush(text string, flags ...string) rig.Result {
	s.t.Helper()
	folder := s.t.TempDir()
	require.NoError(s.t, os.WriteFile(filepath.Join(folder, "spec.yaml"), []byte(text), 0o600))
	return s.asPublisher(folder, append([]string{"push", "-f", "spec.yaml", "--to", fleetSource}, flags...)...)
}

func (s *fleetSite) push(script, rollout string) {
	s.t.Helper()
	require.NoError(s.t, s.tryPush(safetySpec(script, rollout)).Err())
}

// reconcile runs it on some nodes, one after another, and returns their results.
func (s *fleetSite) reconcile(nodes ...int) string {
	s.t.Helper()
	var results []string
	for _, i := range nodes {
		results = append(results, s.nodes[i].TryNodectl("reconcile").Result)
	}
	return strings.Join(results, " ")
}

func (s *fleetSite) setReady(i int, status string) {
	s.kube.Kubectl("patch", "node", fleetNodeName(i), "--subresource=status", "-p",
		fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`, status, time.Now().UTC().Format(time.RFC3339)))
}

func (s *fleetSite) status() string { return s.fleet("status").Stdout }

func fleetIsPushed(t *testing.T, s *fleetSite) {
	spec := safetySpec(healthyScript("1"), "soak: 0s")
	for typo, want := range map[string]string{
		strings.Replace(spec, "restarts", "restart", 1):            `spec.yaml:3:`,
		strings.Replace(spec, "file:/etc/app.conf", "file:/x", 1):  "which the spec does not declare",
		strings.Replace(spec, "soak: 0s", "windows: [{to: 5}]", 1): "expected a time of the day",
		"{apiVersion: nodectl/v1, files: [{path: /a, source: a}]}": "no such file",
	} {
		refused := s.tryPush(typo)
		assert.Equal(t, 1, refused.Code, refused)
		assert.Contains(t, refused.Stderr, want)
	}
	require.NoError(t, s.tryPush("{apiVersion: nodectl/v1, files: [{path: /a, source: /only/on/the/nodes}]}", "--dry-run").Err())
	assert.Empty(t, s.kube.Kubectl("-n", "nodectl", "get", "secrets", "-o", "name"))
	assert.Contains(t, s.tryPush(spec, "-m", "the first").Stdout, "+ service:app.service")
	assert.Contains(t, s.tryPush(spec).Stdout, "Nothing to do")
	for _, node := range s.nodes[:3] {
		require.Equal(t, "applied", node.Nodectl(fleetApply...).Result)
	}

	pushed := s.tryPush(spec+"sysctls: {net.ipv4.ip_forward: 1}\nkubeProxy: {kubeconfig: hunter2}", "--dry-run")
	assert.NotContains(t, pushed.String(), "hunter2")
	assert.Regexp(t, `1 +[0-9a-f]{12} .* current, proven +root as ann +the first`, s.fleet("history").Stdout)
	assert.Contains(t, s.fleet("rollback", "--to", "1").Stderr, "needs more RBAC rights")
	assert.Contains(t, s.kube.Kubectl("describe", "node", "n1"), "NodectlApplied")
}

func fleetHaltsAtALateDeath(t *testing.T, s *fleetSite) {
	s.push("sleep 1.5; exit 3", "")
	assert.Contains(t, s.nodes[0].Nodectl("reconcile").Note, "keeps its turn")
	assert.Equal(t, "waiting waiting", s.reconcile(1, 2))
	assert.Equal(t, "applied waiting", s.reconcile(0, 1), "to start it again is no cure")
	assert.Regexp(t, "halted, because n0 took the revision and has since failed at service:app.service.*nodectl fleet rollback", s.status())
	assert.Equal(t, "failed waiting waiting silent silent", s.states())

	assert.Contains(t, s.asPublisher("", "rollback", "-m", "it dies").Stdout, "-content: sleep 1.5; exit 3")
	assert.Equal(t, "applied unchanged unchanged", s.reconcile(0, 1, 2))
	assert.Empty(t, s.holders())
	assert.NotRegexp(t, "current .*(waiting|held)", s.status())

	// This one dies after the node has given its turn back.
	s.push(healthyScript("2"), "soak: 0s")
	assert.Equal(t, "applied", s.reconcile(0))
	s.nodes[0].Sh("systemctl kill --signal=KILL app; sleep 0.2")
	assert.Equal(t, "applied waiting", s.reconcile(0, 1))
	assert.Contains(t, s.kube.Kubectl("get", "events"), "service:app.service has failed under revision")
	assert.Equal(t, "unchanged applied applied", s.reconcile(0, 1, 2))
}

func fleetHaltsAtNotReady(t *testing.T, s *fleetSite) {
	s.push(healthyScript("3"), "soak: 0s")
	assert.Equal(t, "applied applied", s.reconcile(0, 1))
	s.setReady(1, "Unknown")
	assert.Equal(t, "waiting", s.reconcile(2))
	assert.Equal(t, []string{"get secrets", "list leases", "list nodes"}, s.requests(2, func() { s.reconcile(2) }), "it reads that Node alone")
	assert.Contains(t, s.status(), "n1 took the revision and is not Ready")
	assert.Contains(t, s.fleet("retry").Stdout, "no longer waits for n1")
	assert.Equal(t, "applied", s.reconcile(2))

	// A node that was down before halts nothing, and proves nothing.
	s.push(healthyScript("4"), "soak: 0s")
	assert.Equal(t, "applied", s.reconcile(1))
	assert.Contains(t, s.fleet("status", "-o", "json").Stdout, `"proven": false`)
	assert.Equal(t, "applied applied", s.reconcile(0, 2))
	s.setReady(1, "True")
}

func fleetSoaks(t *testing.T, s *fleetSite) {
	s.push(healthyScript("5"), "soak: 4s, canary: {zone: a}")
	assert.Equal(t, "waiting", s.reconcile(0))
	assert.Contains(t, s.status(), "no Ready node of the fleet has the canary's labels, zone=a. Label one")
	s.kube.Kubectl("label", "node", "n2", "zone=a")
	assert.Equal(t, "waiting applied waiting", s.reconcile(0, 2, 0))
	assert.Contains(t, s.status(), "n2 has it first, and must stay well for 4s")
	assert.Contains(t, s.fleet("retry").Stdout, "Nothing holds")

	for _, upset := range []func(){func() { s.nodes[2].Sh("systemctl restart app") }, func() { s.setReady(2, "True") }} {
		time.Sleep(4 * time.Second)
		upset()
		assert.Equal(t, "unchanged waiting", s.reconcile(2, 0), "the soak starts again")
	}
	time.Sleep(4 * time.Second)
	assert.Equal(t, "unchanged applied applied", s.reconcile(2, 0, 1))
}

func fleetIsHeldBack(t *testing.T, s *fleetSite) {
	window := func(in time.Duration) string {
		opens := time.Now().Add(in).UTC()
		return fmt.Sprintf("soak: 0s, windows: [{days: [%s], from: '%s', to: '%s'}]", opens.Weekday(), opens.Format("15:04"), opens.Add(time.Hour).Format("15:04"))
	}
	waitsAndRepairs := func(why string) {
		s.nodes[0].Sh("echo drift >>/etc/app.conf")
		report := s.nodes[0].Nodectl("reconcile")
		assert.Equal(t, "waiting", report.Result)
		assert.Contains(t, report.Note, why)
		assert.Contains(t, s.status(), why)
		assert.Equal(t, healthyScript("5"), s.nodes[0].Read("/etc/app.conf"))
	}
	s.push(healthyScript("6"), window(48*time.Hour))
	waitsAndRepairs("no window is open until")

	require.NoError(t, s.fleet("pause", "-m", "a sale").Err())
	assert.Contains(t, s.tryPush(safetySpec(healthyScript("6"), window(-time.Minute))).Stderr, "the fleet is paused")
	waitsAndRepairs("paused by root (a sale)")
	require.NoError(t, s.fleet("unpause").Err())
	assert.Equal(t, "applied applied applied", s.reconcile(0, 1, 2))
}

func fleetGrows(t *testing.T, s *fleetSite) {
	broken, healthy := s.nodes[3], s.nodes[4]
	broken.Sh("mkdir -p /etc/systemd/system/app.service.d; printf '[Service]\nExecStartPre=/bin/false' >/etc/systemd/system/app.service.d/broken.conf")
	assert.Equal(t, "rolled-back", broken.TryNodectl(fleetApply...).Result)
	assert.Equal(t, "current current current failed silent", s.states())
	assert.NotContains(t, s.fleet("status", "-o", "json").Stdout, `"failure"`)

	// The next revision's holder is killed, and its Node deleted.
	s.publish(healthyScript("7"), "3")
	holder := s.startUpToTheGate(0)
	holder.Signal(syscall.SIGKILL)
	holder.Wait()
	s.openGate()
	s.kube.Kubectl("delete", "node", "n0")
	assert.Contains(t, s.status(), "n0 holds a turn, and has no Node. If the machine is gone, `nodectl fleet retry`")
	assert.Contains(t, s.nodes[1].Nodectl("reconcile").Note, "n0")
	s.ageTurns()

	joined := healthy.Nodectl(fleetApply...)
	assert.Equal(t, healthyScript("6"), healthy.Read("/etc/app.conf"), joined)
	assert.Equal(t, "waiting", s.reconcile(4))
	s.kube.Kubectl("-n", "nodectl", "delete", "secrets", "-l", "nodectl/kept-for-fleet")
	stranded := broken.TryNodectl(fleetApply...)
	assert.Equal(t, 1, stranded.Exit.Code)
	assert.Contains(t, stranded.Error.Message, "n0 stopped answering")

	s.kube.Apply("{apiVersion: v1, kind: Node, metadata: {name: n0}}")
	broken.Sh("rm -r /etc/systemd/system/app.service.d; systemctl daemon-reload")
	s.converge(healthyScript("7"))
}

func fleetGoesBack(t *testing.T, s *fleetSite) {
	small := safetySpec(healthyScript("8"), "soak: 0s")
	large := strings.Replace(small, "files: [", "files: [{path: /etc/a, content: a}, {path: /etc/b, content: b}, {path: /etc/c, content: c}, ", 1)
	replace := func(text string) {
		s.kube.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: spec, namespace: nodectl}, stringData: {spec.yaml: %q}}", text))
	}
	replace(small)
	assert.Equal(t, "applied", s.reconcile(0))
	require.NoError(t, s.tryPush(large).Err())
	assert.Equal(t, "applied applied", s.reconcile(0, 1))
	replace(small)
	assert.Equal(t, "applied failed", s.reconcile(0, 1), "n1 has never run it")
	assert.Contains(t, s.status(), "on n1, the revision would release more than half of the tasks")

	require.NoError(t, s.tryPush(large).Err())
	require.NoError(t, s.asPublisher("", "rollback").Err())
	assert.Equal(t, "applied", s.reconcile(1))
	assert.False(t, s.nodes[1].Exists("/etc/a"))
	assert.Contains(t, s.fleet("history").Stdout, "(not by fleet push)")
}

func fleetTakesALargeSpec(t *testing.T, s *fleetSite) {
	folder, blob := t.TempDir(), make([]byte, 2<<20)
	_, _ = rand.Read(blob)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "blob"), blob, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "spec.yaml"), []byte(safetySpec(healthyScript("8"), "soak: 0s")+
		"---\n{apiVersion: nodectl/v1, files: [{path: /etc/blob, source: blob}]}"), 0o600))
	require.NoError(t, s.asPublisher(folder, "push", "-f", ".", "--to", fleetSource).Err())
	assert.Equal(t, "applied", s.reconcile(0))
	assert.Equal(t, strings.Fields(rig.Run(t, exec.Command("sha256sum", filepath.Join(folder, "blob"))).Stdout)[0], s.nodes[0].Sh("sha256sum /etc/blob | cut -c1-64"))
	assert.Equal(t, []string{"get secrets"}, s.requests(0, func() { assert.Equal(t, "unchanged", s.reconcile(0)) }))

	s.push(healthyScript("9"), "")
	require.NoError(t, s.asPublisher("", "rollback").Err())
	assert.Equal(t, "applied", s.reconcile(1))
	assert.True(t, s.nodes[1].Exists("/etc/blob"))

	// What falls out of the history is deleted, but for what was proven.
	require.NoError(t, os.WriteFile(filepath.Join(folder, "blob"), blob[1:], 0o600))
	require.NoError(t, s.asPublisher(folder, "push", "-f", ".", "--to", fleetSource).Err())
	parts := func() int {
		return strings.Count(s.kube.Kubectl("-n", "nodectl", "get", "secrets", "-o", "name"), "-part-")
	}
	assert.Equal(t, 6, parts())
	for i := range 20 {
		s.push(healthyScript(fmt.Sprint("unused ", i)), "")
	}
	assert.Equal(t, 3, parts())
	var history []struct{ Proven bool }
	require.NoError(t, json.Unmarshal([]byte(s.fleet("history", "-o", "json").Stdout), &history))
	for _, old := range history[20:] {
		assert.True(t, old.Proven)
	}
}
