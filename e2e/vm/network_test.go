//go:build vm

package vm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

func answersOnAServiceIP(t *testing.T, w worker) {
	address := w.kube.Kubectl("get", "service/web", "--output=jsonpath={.spec.clusterIP}")
	require.NotContains(t, w.Sh("iptables-save"), address)
	image := registryFromVM + "/kube-proxy:v" + rig.KubernetesVersion
	w.Write(adminConfig, w.kube.Admin.VMKubeconfig())
	w.Write(specs+"/proxy.yaml", `
apiVersion: nodectl/v1
kubeProxy:
  mode: iptables
  podNetworkCIDR: 100.96.0.0/11
  apiServer: ${apiServer}
  sidecarImage: `+image+`
  workerPools:
    - {name: all, kubernetesVersion: `+rig.KubernetesVersion+`, image: "`+image+`", nodeSelector: {}}
`)

	w.apply()

	w.await(t, "daemonsets", "{.items[*].status.numberReady}", "1", "--namespace=kube-system")
	// The address is dialled only once a rule keeps it on this node.
	w.Eventually(patience, "iptables-save -t nat | grep -F -- '-d "+address+"/32'")
	assert.Equal(t, "hello", w.Eventually(patience, "curl -fsS --max-time 10 http://"+address+":8080/"))
}

const (
	addFlannelDevice = "ip link add flannel.1 type vxlan id 1 dstport 8472"
	offloadIs        = "ethtool -k flannel.1 | grep 'tx-checksum-ip-generic: '"
)

// useFlannel switches the example's mode. Debian's plugins lack the flannel binary, which nothing here runs.
func useFlannel(w worker) {
	w.Sh("cp /opt/cni/bin/loopback /root/flannel; sed -i 's/{cni: {}}/{flannel: {backend: vxlan}}/' " + specs + "/network.yaml")
	w.Write(specs+"/flannel.yaml", "{apiVersion: nodectl/v1, assets: [{source: /root/flannel}]}")
	w.apply()
}

func offloadGoesOffLater(t *testing.T, w worker) {
	useFlannel(w)
	assert.Equal(t, "unchanged", w.apply().Result)

	w.Sh(addFlannelDevice)

	w.Eventually(patience, offloadIs+"off")
	assert.Equal(t, "unchanged", w.apply().Result)
}

func offloadGoesOffAtOnce(t *testing.T, w worker) {
	w.Sh("ip link delete flannel.1; rm " + specs + "/flannel.yaml; sed -i 's/{flannel: {backend: vxlan}}/{cni: {}}/' " + specs + "/network.yaml")
	w.apply()
	w.Sh(addFlannelDevice + "; udevadm settle; systemctl start sys-devices-virtual-net-flannel.1.device")
	w.Sh(offloadIs + "on")

	useFlannel(w)

	w.Sh(offloadIs + "off")
	assert.Equal(t, "unchanged", w.apply().Result)
}
