//go:build vm

package vm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// adminConfig is on the node only for the step that applies kube-proxy, and those after it.
const adminConfig = "/root/admin.conf"

func (w worker) apply() rig.Report {
	return w.Nodectl("apply", "-f", specs, "--kubeconfig", adminConfig)
}

func joins(t *testing.T, w worker, site string) {
	addSwap(t, w)
	w.Put(rig.Repo(t, "examples/worker"), specs)
	w.Write(specs+"/site.yaml", site)

	report := w.apply()

	assert.NotContains(t, report.String(), token)
	w.awaitKubelet(t)
	assert.Empty(t, w.Sh(showSwap))
	assert.Equal(t, "system:bootstrap:07401b Approved",
		w.kube.Kubectl("get", "csr", "--output=jsonpath={.items[0].spec.username} {.items[0].status.conditions[0].type}"))
	assert.Contains(t, w.Sh("openssl x509 -noout -subject -in /var/lib/kubelet/pki/kubelet-client-current.pem"), "system:node:"+nodeName)
	assert.Empty(t, w.Try("grep -rl 'PRIVATE KEY' /etc/kubernetes "+specs).Stdout)
	assert.Equal(t, "unchanged", w.apply().Result)
}

func runsAPod(t *testing.T, w worker) {
	w.kube.Kubectl("run", "web", "--image="+registryFromVM+"/web:1", "--port=8080", "--expose", `--overrides={"spec":{"terminationGracePeriodSeconds":0}}`)

	w.await(t, "pod/web", `{.status.conditions[?(@.type=="Ready")].status}`, "True")

	address := w.kube.Kubectl("get", "pod/web", "--output=jsonpath={.status.podIP}")
	assert.True(t, strings.HasPrefix(address, "100.96.1."), address)
	assert.True(t, w.Exists("/var/lib/cni/networks/pods/"+address), "host-local gave the address")
	assert.Equal(t, "bridge host-local loopback portmap ptp", w.Sh("ls /opt/cni/bin | xargs"))
	assert.Equal(t, "hello", w.Eventually(patience, "curl -fsS --max-time 10 http://"+address+":8080/"))
}

func undoesABrokenKubelet(t *testing.T, w worker) {
	const config = "/etc/kubernetes/kubelet.yaml"
	good, spec := w.Read(config), w.Read(specs+"/kubelet.yaml")
	w.Write(specs+"/kubelet.yaml", strings.Replace(spec, "rotateCertificates: true", "maxPods: -1", 1))

	report := w.TryNodectl("apply", "-f", specs, "--kubeconfig", adminConfig)

	require.Equal(t, 4, report.Exit.Code, "%s", report)
	assert.Equal(t, "service:kubelet.service", report.Error.Task)
	assert.Contains(t, report.String(), "maxPods", "the kubelet's last words are shown")
	assert.Equal(t, good, w.Read(config))
	w.awaitKubelet(t)
	w.Write(specs+"/kubelet.yaml", spec)
}
