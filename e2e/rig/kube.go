package rig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const apiAddress = "127.0.0.1:6443"

// A Kube is a real etcd and kube-apiserver, with RBAC, on 127.0.0.1:6443 of a network of their own.
// Boot nodes with InNetwork(kube.Network) to let them reach it.
type Kube struct {
	Network *Network
	// Admin may do anything.
	Admin Identity

	t         testing.TB
	dir       string
	ca        *keyPair
	forwarded string
	apiServer *Daemon
	kubeOptions
}

type kubeOptions struct {
	apiFlags        []string
	audit           bool
	controllerFlags []string
}

// A KubeOption changes what NewKube starts.
type KubeOption func(*kubeOptions)

// APIServerFlags adds flags to kube-apiserver.
func APIServerFlags(flags ...string) KubeOption {
	return func(o *kubeOptions) { o.apiFlags = append(o.apiFlags, flags...) }
}

// Audit records every request, for Kube.Requests.
func Audit() KubeOption { return func(o *kubeOptions) { o.audit = true } }

// ControllerManager also runs kube-controller-manager, signing with the cluster's CA, with any further flags.
func ControllerManager(flags ...string) KubeOption {
	return func(o *kubeOptions) {
		o.controllerFlags = append([]string{"--leader-elect=false", "--secure-port=0"}, flags...)
	}
}

// NewKube starts a cluster without nodes and waits until it is ready.
func NewKube(t testing.TB, opts ...KubeOption) *Kube {
	t.Helper()
	k := &Kube{Network: NewNetwork(t), t: t, dir: scratch(t, "kube-"), ca: newAuthority(t)}
	for _, opt := range opts {
		opt(&k.kubeOptions)
	}
	k.forwarded = k.Network.Forward(apiAddress)
	k.Admin = k.User("admin", "system:masters")

	server := k.ca.issue(t, "kube-apiserver")
	for name, data := range map[string][]byte{
		"ca.crt": k.ca.certPEM, "ca.key": k.ca.keyPEM, "server.crt": server.certPEM, "server.key": server.keyPEM,
		"admin.conf": []byte(k.Admin.Kubeconfig()), "audit.yaml": []byte(auditPolicy),
	} {
		require.NoError(t, os.WriteFile(k.path(name), data, 0o600))
	}

	k.Network.Daemon(Tool(t, "etcd"), "--data-dir="+k.path("etcd"), "--unsafe-no-fsync", "--listen-peer-urls=http://127.0.0.1:12380",
		"--listen-client-urls=http://127.0.0.1:12379", "--advertise-client-urls=http://127.0.0.1:12379")
	k.Network.WaitForPort("127.0.0.1:12379")
	k.Start()
	if k.controllerFlags != nil {
		k.Network.Daemon(Tool(t, "kube-controller-manager"), append([]string{
			"--kubeconfig=" + k.path("admin.conf"), "--root-ca-file=" + k.path("ca.crt"),
			"--service-account-private-key-file=" + k.path("server.key"),
			"--cluster-signing-cert-file=" + k.path("ca.crt"), "--cluster-signing-key-file=" + k.path("ca.key"),
			"--flex-volume-plugin-dir=" + k.path("volume-plugins"),
		}, k.controllerFlags...)...)
	}
	return k
}

// For returns the same cluster, failing t instead: for subtests that share a cluster. Stop and Start the original.
func (k *Kube) For(t testing.TB) *Kube {
	view := *k
	view.t = t
	return &view
}

// Stop kills the API server. etcd keeps its objects.
func (k *Kube) Stop() { k.apiServer.Stop() }

// Start starts the API server after Stop, and waits until it is ready.
func (k *Kube) Start() {
	k.t.Helper()
	flags := []string{
		"--etcd-servers=http://127.0.0.1:12379", "--bind-address=127.0.0.1", "--service-cluster-ip-range=100.64.0.0/13",
		// A loopback address may not be advertised, and this one is published nowhere.
		"--advertise-address=" + HostFromVM, "--endpoint-reconciler-type=none",
		// A webhook without pods then fails at once, instead of being dialled at its cluster IP.
		"--enable-aggregator-routing",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--enable-bootstrap-token-auth", "--allow-privileged",
		"--client-ca-file=" + k.path("ca.crt"), "--tls-cert-file=" + k.path("server.crt"), "--tls-private-key-file=" + k.path("server.key"),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + k.path("server.key"), "--service-account-signing-key-file=" + k.path("server.key"),
	}
	if k.audit {
		flags = append(flags, "--audit-policy-file="+k.path("audit.yaml"), "--audit-log-path="+k.path("audit.log"))
	}
	k.apiServer = k.Network.Daemon(Tool(k.t, "kube-apiserver"), append(flags, k.apiFlags...)...)

	admin, roots := k.ca.issue(k.t, "rig", "system:masters"), x509.NewCertPool()
	roots.AddCert(k.ca.cert)
	client := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DialContext: k.Network.DialContext, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{{Certificate: [][]byte{admin.cert.Raw}, PrivateKey: admin.key}}},
	}}
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"} {
		Eventually(k.t, 5*time.Minute, func() error {
			require.True(k.t, k.apiServer.running(), "kube-apiserver stopped")
			response, err := client.Get("https://" + apiAddress + path)
			if err != nil {
				return err
			}
			if err := response.Body.Close(); err != nil || response.StatusCode == http.StatusOK {
				return err
			}
			return fmt.Errorf("%s: %s", path, response.Status)
		})
	}
}

// CA returns the cluster's CA certificate as PEM.
func (k *Kube) CA() string { return string(k.ca.certPEM) }

// Kubectl runs kubectl as the admin. It must succeed; its output comes back trimmed.
func (k *Kube) Kubectl(args ...string) string {
	k.t.Helper()
	return strings.TrimSpace(k.TryKubectl(args...).must(k.t))
}

// TryKubectl is Kubectl for a command that may fail.
func (k *Kube) TryKubectl(args ...string) Result {
	k.t.Helper()
	return capture(k.t, k.kubectl(args), "kubectl "+strings.Join(args, " "))
}

// Apply gives a manifest to kubectl apply, with any further flags. It must succeed.
func (k *Kube) Apply(manifest string, flags ...string) {
	k.t.Helper()
	cmd := k.kubectl(append([]string{"apply", "--filename=-"}, flags...))
	cmd.Stdin = strings.NewReader(manifest)
	capture(k.t, cmd, "kubectl apply").must(k.t)
}

func (k *Kube) kubectl(args []string) *exec.Cmd {
	own := []string{"--kubeconfig=" + k.path("admin.conf"), "--cache-dir=" + k.path("kubectl")}
	return k.Network.Command(Tool(k.t, "kubectl"), append(own, args...)...)
}

func (k *Kube) path(name string) string { return filepath.Join(k.dir, name) }
