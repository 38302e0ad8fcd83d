//go:build vm

// Package vm tests nodectl on an emulated machine with a kernel of its own. Run it with "make e2e-vm".
package vm

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// patience is the deadline of every wait. Emulation is slow, and slower on a busy machine.
const patience = 6 * time.Minute

const (
	specs    = "/etc/nodectl"
	nodeName = "worker"
	token    = "07401b.f395accd246ae52d"
)

// worker is the vm and its cluster, as one step sees them.
type worker struct {
	*rig.Node
	kube *rig.Kube
}

// TestWorker takes one machine through the life of a Kubernetes worker. A boot is
// dear, so the steps share it, and each starts where the one before ended.
func TestWorker(t *testing.T) {
	kube := rig.NewKube(t, rig.ControllerManager("--node-monitor-grace-period=10m"))
	startScheduler(t, kube)
	kube.Apply(bootstrapAccess)
	pushImages(t, rig.NewRegistry(t, kube.Network))
	node := rig.NewNode(t, rig.VM(), rig.Tags("crashpoints"), rig.Named(nodeName), rig.InNetwork(kube.Network))
	site := serveDownloads(t, kube)

	type step struct {
		name string
		run  func(*testing.T, worker)
	}
	steps := []step{
		{"modules and their sysctls come and go", modulesComeAndGo},
		{"the example makes the node Ready", func(t *testing.T, w worker) { joins(t, w, site) }},
		{"a pod gets an address", runsAPod},
		{"a Service IP answers through kube-proxy", answersOnAServiceIP},
		{"a broken kubelet config is undone", undoesABrokenKubelet},
		{"offload goes off when flannel.1 appears", offloadGoesOffLater},
		{"offload goes off where flannel.1 was first", offloadGoesOffAtOnce},
		{"a reboot leaves nothing to do", survivesAReboot},
		{"release turns swap on again", givesSwapBack},
		{"the node joins a fleet", joinsAFleet},
		{"a containerd change drains, reboots and uncordons", drainsAndReboots},
	}
	// Each of these takes several boots.
	if os.Getenv("VM_CUTS") != "" {
		steps = append(steps, step{"a check that fails after the boot is undone", undoesWithOneMoreReboot}, step{"a power cut ends the same way", outlastsPowerCuts})
	}
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, worker{node.For(t), kube.For(t)}) }) {
			return
		}
	}
}

// bootstrapAccess is what kubeadm sets up for joining nodes.
const bootstrapAccess = `
apiVersion: v1
kind: Secret
metadata: {name: bootstrap-token-07401b, namespace: kube-system}
type: bootstrap.kubernetes.io/token
stringData: {token-id: 07401b, token-secret: f395accd246ae52d, usage-bootstrap-authentication: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: may-ask}
subjects: [{kind: Group, name: "system:bootstrappers"}]
roleRef: {kind: ClusterRole, name: "system:node-bootstrapper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: is-approved}
subjects: [{kind: Group, name: "system:bootstrappers"}]
roleRef: {kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient"}
`

func startScheduler(t *testing.T, kube *rig.Kube) {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(kube.Admin.Kubeconfig()), 0o600))
	kube.Network.Daemon(rig.Tool(t, "kube-scheduler"), "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0")
}

// pushImages builds the images on a container node, which has the vm's programs and is not emulated.
func pushImages(t *testing.T, registry *rig.Registry) {
	t.Helper()
	builder := rig.NewNode(t, rig.WithoutNodectl(), rig.Named("builder"))
	defer builder.Cut()
	busybox := builder.Layer("mkdir www; echo hello >www/index.html")
	registry.Push("pause:3.10", busybox, "sleep", "inf")
	registry.Push("web:1", busybox, "httpd", "-f", "-p", "8080", "-h", "/www")

	builder.Put(rig.Tool(t, "kube-proxy"), "/usr/local/bin/kube-proxy")
	registry.Push("kube-proxy:v"+rig.KubernetesVersion, builder.Layer(`
		files=(/usr/local/bin/kube-proxy /usr/sbin/{xtables-nft-multi,conntrack} /usr/lib/*/xtables/*)
		libraries=$(ldd "${files[@]:1}" | grep -o '/[^ ]* (' | tr -d ' (' | sort -u)
		cp -L --parents "${files[@]}" $libraries /etc/protocols .
		for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi usr/sbin/$name; done`), "kube-proxy")
}

// serveDownloads serves the kubelet and the CNI plugins, and returns the site.yaml that names them.
func serveDownloads(t *testing.T, kube *rig.Kube) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Symlink(rig.Tool(t, "kubelet"), dir+"/kubelet"))
	require.NoError(t, rig.Run(t, exec.Command("tar", "-C", rig.Tool(t, "cni"), "-czf", dir+"/cni.tgz",
		"./bridge", "./host-local", "./loopback", "./portmap", "./ptp", "./static")).Err())
	kube.Network.Serve("127.0.0.1:8000", http.FileServer(http.Dir(dir)))
	checksum := func(name string) [sha256.Size]byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return sha256.Sum256(data)
	}
	return fmt.Sprintf(`
apiVersion: nodectl/v1
vars:
  apiServer: https://%[1]s:6443
  clusterCA: %[2]q
  bootstrapToken: %[3]s
  clusterDNS: 100.64.0.10
  podCIDR: 100.96.1.0/24
  pauseImage: %[4]s/pause:3.10
  kubeletSource: http://%[1]s:8000/kubelet
  kubeletSHA256: "%[5]x"
  cniSource: http://%[1]s:8000/cni.tgz
  cniSHA256: "%[6]x"
files:
  - {path: "/etc/containerd/certs.d/%[4]s/hosts.toml", content: '[host."http://%[4]s"]'}
`, rig.HostFromVM, kube.CA(), token, registryFromVM, checksum("kubelet"), checksum("cni.tgz"))
}

const registryFromVM = rig.HostFromVM + ":5000"

// await waits until a field of an object has a value.
func (w worker) await(t *testing.T, object, jsonPath, want string, flags ...string) {
	t.Helper()
	rig.Eventually(t, patience, func() error {
		result := w.kube.TryKubectl(append([]string{"get", object, "--output=jsonpath=" + jsonPath}, flags...)...)
		if result.Stdout != want {
			time.Sleep(2 * time.Second) // kubectl would otherwise take a core from the vm
			return fmt.Errorf("want %q:\n%s", want, result)
		}
		return nil
	})
}

// awaitKubelet waits until the kubelet that runs now has renewed its lease, and its node is Ready.
func (w worker) awaitKubelet(t *testing.T) {
	t.Helper()
	renewed := func() string {
		return w.kube.TryKubectl("get", "lease", nodeName, "--namespace=kube-node-lease", "--output=jsonpath={.spec.renewTime}").Stdout
	}
	before := renewed()
	rig.Eventually(t, patience, func() error {
		if time.Sleep(2 * time.Second); renewed() == before {
			return fmt.Errorf("the kubelet last renewed its lease at %q", before)
		}
		return nil
	})
	w.await(t, "node/"+nodeName, `{.status.conditions[?(@.type=="Ready")].status}`, "True")
}
