//go:build vm

package vm

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const (
	fleet   = "k8s://nodectl/spec"
	asAdmin = " --kubeconfig " + adminConfig
	// runningMark is what the containerd that runs now was started with.
	runningMark = `tr '\0' '\n' </proc/$(systemctl show -P MainPID containerd)/environ | sed -n 's/^MARK=//p'`
	runIsOver   = "test ! -e /var/lib/nodectl/reboot && systemctl is-active containerd && nodectl status -o json | jq -e '.open == null'"
)

// upgrade changes containerd in a way that takes a reboot. Its check and its undo stop at a gate, if the test has closed one.
const upgrade = `apiVersion: nodectl/v1
rollout: {drain: {for: [containerd.service], timeout: 5m}}
settings: {reboot: true}
addons: {when: {role: control-plane}}
files:
  - path: /etc/systemd/system/containerd.service.d/mark.conf
    content: "[Service]\nEnvironment=MARK=%s\n"
    reboot: true
    onChange: [[sh, -c, "grep -q bad /etc/systemd/system/containerd.service.d/mark.conf || /root/gate undoing"]]
checks:
  - {name: judge, exec: [/root/judge], timeout: 40s}
`

// gateAtShutdown holds up the shutdown that follows an undo, while ssh still answers.
const gateAtShutdown = `[Unit]
After=ssh.service
[Service]
RemainAfterExit=yes
ExecStop=sh -c "grep -q bad /etc/systemd/system/containerd.service.d/mark.conf || /root/gate stopping"
TimeoutStopSec=10min
[Install]
WantedBy=multi-user.target
`

func joinsAFleet(t *testing.T, w worker) {
	// The step before has turned swap on, with which a kubelet does not start.
	w.Sh("echo 'swap: off' >>" + specs + "/kernel.yaml")
	w.apply()
	w.kube.Kubectl("apply", "-f", rig.Repo(t, "packaging/rbac/fleet.yaml"), "-f", rig.Repo(t, "packaging/rbac/fleet-policy.yaml"))
	w.Write("/root/gate", "#!/bin/sh\nif rm /root/gate-$1 2>/dev/null; then touch /run/at-gate; sync; sleep 600; fi\n")
	w.Write("/root/judge", "#!/bin/bash\n/root/gate judging\n! { "+runningMark+" | grep bad; }\n")
	// The pods' processes outlive the kubelet, and the shutdown would wait 90 s for them.
	w.Write("/etc/systemd/system.conf.d/stop.conf", "[Manager]\nDefaultTimeoutStopSec=5s\n")
	w.Sh("chmod +x /root/gate /root/judge; systemctl daemon-reload")
	w.Sh("nodectl fleet join --no-wait; nodectl fleet approve" + asAdmin + "; nodectl fleet join")

	w.kube.Kubectl("delete", "pod/web", "--wait=false")
	w.kube.Kubectl("create", "deployment", "app", "--image="+registryFromVM+"/web:1")
	w.kube.Kubectl("patch", "deployment", "app", "-p", `{"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1}}}}`)
}

// readyPod waits for the Deployment's pod, and returns its name.
func (w worker) readyPod(t *testing.T) string {
	w.await(t, "pods", `{.items[*].status.conditions[?(@.type=="Ready")].status}`, "True", "--selector=app=app")
	return w.kube.Kubectl("get", "pods", "--selector=app=app", "--output=name")
}

func (w worker) pushUpgrade(mark string) {
	w.Write(specs+"/upgrade.yaml", fmt.Sprintf(upgrade, mark))
	w.Sh("nodectl fleet push -f " + specs + " --to " + fleet + asAdmin + "; sync")
}

const startUpgrade = "nodectl apply -f " + fleet + " --kubeconfig /etc/nodectl.kubeconfig"

// requireServing checks the end of every story: the node runs a mark, is Ready and uncordoned, and has given its turn back.
func (w worker) requireServing(t *testing.T, mark, result string) {
	t.Helper()
	require.Equal(t, mark+" "+result, w.Sh(runningMark)+" "+w.Sh("nodectl status -o json | jq -r .latest.result"))
	w.awaitKubelet(t)
	require.Empty(t, w.kube.Kubectl("get", "node", nodeName, "--output=jsonpath={.spec.unschedulable}"))
	require.Empty(t, w.kube.Kubectl("get", "leases", "--namespace=nodectl", "--output=jsonpath={.items[*].spec.holderIdentity}"))
}

func drainsAndReboots(t *testing.T, w worker) {
	pod := w.readyPod(t)
	proxy := w.kube.Kubectl("get", "pods", "--namespace=kube-system", "--output=name")
	w.pushUpgrade("good")

	result := w.Try(startUpgrade)

	require.Equal(t, 8, result.Code, "%s", result)
	assert.Equal(t, "true", w.kube.Kubectl("get", "node", nodeName, "--output=jsonpath={.spec.unschedulable}"))
	assert.NotContains(t, w.kube.Kubectl("get", "pods", "--output=name"), pod)
	assert.Equal(t, 1, w.FollowReboots(runIsOver))
	w.requireServing(t, "good", "applied")
	assert.NotEqual(t, pod, w.readyPod(t))
	assert.Equal(t, proxy, w.kube.Kubectl("get", "pods", "--namespace=kube-system", "--output=name"))
	assert.Contains(t, w.Sh("nodectl fleet status --wait --timeout 0s"+asAdmin), "Nodes: 1 current.")
}

func undoesWithOneMoreReboot(t *testing.T, w worker) {
	w.pushUpgrade("bad")

	require.Equal(t, 8, w.Try(startUpgrade).Code)

	assert.Equal(t, 2, w.FollowReboots(runIsOver))
	w.requireServing(t, "good", "rolled-back")
	assert.Contains(t, w.Sh("nodectl fleet status"+asAdmin), "failed on worker")
	w.readyPod(t)
}

const everyStage = "turn taken,cordoned,drained,applied,rebooting,judging,bad: applied,bad: rebooting,bad: judging,bad: undoing,bad: rebooting again"

// outlastsPowerCuts cuts the power at the stages of a change that VM_CUTS lists, or at "all". The first must not be a bad one.
func outlastsPowerCuts(t *testing.T, w worker) {
	stages := strings.Split(strings.Replace(os.Getenv("VM_CUTS"), "all", everyStage, 1), ",")
	mark := "good"
	for i, name := range stages {
		stage, isBad := strings.CutPrefix(name, "bad: ")
		result := "rolled-back"
		if isBad {
			w.pushUpgrade(fmt.Sprint("bad-", i))
		} else {
			mark, result = fmt.Sprint("good-", i), "applied"
			w.pushUpgrade(mark)
		}
		t.Log("the power is cut at:", name)
		w.runUpTo(t, stage)
		w.Cut()
		assert.LessOrEqual(t, w.FollowReboots(runIsOver), 3, name)
		if w.Sh(runningMark) != mark {
			// The cut came before the first change. The node must serve meanwhile, and the timer's next run starts again.
			require.Empty(t, w.kube.Kubectl("get", "node", nodeName, "--output=jsonpath={.spec.unschedulable}"), name)
			require.Equal(t, 8, w.Try("nodectl reconcile").Code, name)
			assert.Equal(t, 1, w.FollowReboots(runIsOver), name)
		}
		w.requireServing(t, mark, result)
		w.readyPod(t)
	}
}

func (w worker) runUpTo(t *testing.T, stage string) {
	switch stage {
	case "rebooting":
		require.Equal(t, 8, w.Try(startUpgrade).Code)
	case "judging", "undoing":
		require.Equal(t, 8, w.Try("touch /root/gate-"+stage+"; "+startUpgrade).Code)
		w.FollowReboots("test -e /run/at-gate")
	case "rebooting again":
		w.Write("/etc/systemd/system/gate.service", gateAtShutdown)
		require.Equal(t, 8, w.Try("systemctl enable --now gate; touch /root/gate-stopping; "+startUpgrade).Code)
		w.FollowReboots("test -e /run/at-gate")
	default:
		require.Contains(t, w.Try("NODECTL_CRASH_AT='"+stage+"' "+startUpgrade).Stderr, "crash point: "+stage)
	}
}
