//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// proxySpec has a pool for each version, selected as given.
func proxySpec(mode, selector string, versions ...string) string {
	spec := `
apiVersion: nodectl/v1
kubeProxy:
  mode: ` + mode + `
  apiServer: https://127.0.0.1:6443
  podNetworkCIDR: 100.96.0.0/11,fd00::/48
  featureGates: {AllAlpha: false}
  vpa: true
  workerPools:
`
	for _, version := range versions {
		spec += fmt.Sprintf("    - {name: a, kubernetesVersion: %s, image: 'kube-proxy:v%[1]s', nodeSelector: %s}\n", version, selector)
	}
	return spec
}

func TestKubeProxy(t *testing.T) {
	t.Parallel()
	kube := rig.NewKube(t)
	node := rig.NewNode(t, rig.InNetwork(kube.Network))
	node.Write("/root/.kube/config", kube.Admin.Kubeconfig())
	node.Put(rig.Tool(t, "kube-proxy"), "/usr/local/bin/kube-proxy")
	kube.Kubectl("apply", "--server-side", "-f", rig.Repo(t, "../shared/data/gardener/crds/verticalpodautoscalers.yaml"))
	kube.Kubectl("wait", "--for=condition=Established", "crd", "--all")
	get := func(kinds, path string) string {
		return kube.Kubectl("get", "-n", "kube-system", kinds, "-o", "jsonpath={.items[*]"+path+"}")
	}
	pools := func() string { return get("daemonsets", ".metadata.name") }
	configs := func() int { return strings.Count(get("configmaps", ".metadata.name"), "kube-proxy-config-") }
	// This cluster has no controller to finish a deletion that leaves the pods.
	collectGarbage := func() {
		for name := range strings.FieldsSeq(pools()) {
			kube.Kubectl("patch", "-n", "kube-system", "daemonset", name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		}
	}
	const gardeners = "null"

	// Both the privileged and the unprivileged form pass strict validation.
	node.Write(rig.SpecPath, proxySpec("iptables", gardeners, "1.28.9", "1.34.3"))
	kube.Apply(node.Sh("nodectl render --manifests --show-secrets"), "--dry-run=server", "--validate=strict")

	for _, mode := range []string{"ipvs", "nftables", "iptables"} {
		node.Apply(proxySpec(mode, gardeners, "1.34.3"))
		node.Write("/var/lib/kube-proxy-config/config.yaml", get("configmaps", `.data.config\.yaml`))
		loaded := node.Sh("kube-proxy --config /var/lib/kube-proxy-config/config.yaml --write-config-to /tmp/loaded 2>&1; cat /tmp/loaded")
		assert.NotContains(t, loaded, "lenient")
		assert.Contains(t, loaded, "\nmode: "+mode+"\n")
		assert.Contains(t, loaded, "maxPerCore: 524288")
		node.Nodectl("apply")
		require.Equal(t, 1, configs(), "superseded ConfigMaps go")
	}
	assert.Equal(t, "unchanged", node.Nodectl("apply").Result)
	assert.Equal(t, "yes", kube.Kubectl("auth", "can-i", "watch", "endpointslices", "--as=system:serviceaccount:kube-system:kube-proxy"))

	// A pool that a Node still belongs to stays, and so does the config it uses.
	kube.Apply(`
apiVersion: v1
kind: Node
metadata:
  name: old
  labels: {worker.gardener.cloud/pool: a, worker.gardener.cloud/kubernetes-version: 1.34.3}
`)
	node.Apply(proxySpec("nftables", gardeners, "1.34.4"))
	node.Nodectl("apply")
	assert.Equal(t, "kube-proxy-a-v1.34.3 kube-proxy-a-v1.34.4", pools())
	assert.Equal(t, 2, configs())

	kube.Kubectl("delete", "node", "old")
	node.Nodectl("reconcile")
	assert.Equal(t, "kube-proxy-a-v1.34.4 kube-proxy-a-v1.34.4", get("daemonsets,verticalpodautoscalers", ".metadata.name"))
	node.Nodectl("reconcile")
	assert.Equal(t, 1, configs())

	// An upgrade on the same nodes keeps the DaemonSet.
	node.Apply(proxySpec("nftables", "{}", "1.34.4"))
	collectGarbage()
	uid := get("daemonsets", ".metadata.uid")
	assert.Empty(t, get("daemonsets", ".spec.template.spec.nodeSelector"))
	node.Apply(proxySpec("nftables", "{}", "1.34.5"))
	assert.Equal(t, uid, get("daemonsets", ".metadata.uid"))

	// A pool that outlives kubeProxy keeps its account and its rights, whatever removeOrphans says.
	kube.Apply("{apiVersion: v1, kind: Node, metadata: {name: last, labels: {pool: a}}}")
	node.Apply(proxySpec("nftables", "{pool: a}", "1.34.5"))
	collectGarbage()
	node.Apply("{apiVersion: nodectl/v1, addons: {removeOrphans: true}}")
	assert.Equal(t, "a", get("daemonsets", ".spec.template.spec.nodeSelector.pool"))
	assert.Contains(t, get("serviceaccounts", ".metadata.name"), "kube-proxy")
	assert.Contains(t, get("clusterrolebindings", ".metadata.name"), "gardener.cloud:target:node-proxier")

	kube.Kubectl("delete", "node", "last")
	node.Nodectl("reconcile")
	const all = "daemonsets,serviceaccounts,services,secrets,configmaps"
	assert.NotContains(t, get(all, ".metadata.name"), "kube-proxy")
	assert.Equal(t, "unchanged", node.Nodectl("reconcile").Result)

	node.Apply(proxySpec("nftables", "{}", "1.34.5"))
	node.Nodectl("rollback", "--cluster", "--allow-release")
	assert.NotContains(t, get(all, ".metadata.name"), "kube-proxy")
}

func TestKubeProxyScriptsWithTheRealPrograms(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.WithoutNodectl())
	node.Put(rig.Tool(t, "kube-proxy"), "/usr/local/bin/kube-proxy")
	node.Put(rig.Repo(t, "internal/config/kubeproxy/scripts"), "/script")
	node.Write("/var/lib/kube-proxy-config/config.yaml", "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\nmode: nftables\n")

	node.Sh("iptables -t nat -N KUBE-SERVICES; echo iptables >/tmp/mode")
	node.Sh("KUBE_PROXY_MODE=nftables busybox sh /script/cleanup.sh /tmp/mode")
	assert.NotContains(t, node.Sh("iptables-save"), "KUBE-SERVICES")
	assert.Equal(t, "nftables\n", node.Read("/tmp/mode"))

	const track = "conntrack -I -p tcp --state SYN_SENT -t 120 -s 100.96.0.5 -d 100.64.0.1 --dport 443 -q 100.96.0.5 --reply-port-src 443 "
	node.Sh(track + "--sport 4001 --reply-port-dst 4001 -r 100.64.0.1\n" + track + "--sport 4002 --reply-port-dst 4002 -r 100.96.9.9")
	sidecar := node.Start("env", "CONNTRACK_FIX_DELAY=0", "busybox", "sh", "/script/conntrack_fix.sh")
	node.Eventually(10*time.Second, `[ "$(conntrack -L | grep -o 'sport=400.')" = sport=4002 ]`)
	require.True(t, sidecar.Signal(syscall.SIGTERM))
	assert.Zero(t, sidecar.Wait().Code)
}
