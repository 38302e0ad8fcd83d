package rig

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// An Identity is someone whom a cluster knows.
type Identity struct {
	kube *Kube
	// credentials are the fields of a kubeconfig's user.
	credentials string
}

// User returns an identity with a client certificate. It may do nothing until a role is bound to it.
func (k *Kube) User(name string, groups ...string) Identity {
	k.t.Helper()
	return k.identityOf(k.ca.issue(k.t, name, groups...))
}

// UserBetween is User with a certificate that is valid only between two times.
func (k *Kube) UserBetween(from, to time.Time, name string, groups ...string) Identity {
	k.t.Helper()
	template := leaf(name, groups)
	template.NotBefore, template.NotAfter = from, to
	return k.identityOf(certify(k.t, k.ca, template))
}

func (k *Kube) identityOf(pair *keyPair) Identity {
	encode := base64.StdEncoding.EncodeToString
	return Identity{k, fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", encode(pair.certPEM), encode(pair.keyPEM))}
}

// ServiceAccount returns an identity with a token of an existing service account.
func (k *Kube) ServiceAccount(namespace, name string) Identity {
	k.t.Helper()
	return k.Token(k.Kubectl("create", "token", name, "--namespace", namespace, "--duration=24h"))
}

// Kubelet returns the identity of a node's kubelet.
func (k *Kube) Kubelet(node string) Identity {
	k.t.Helper()
	return k.User("system:node:"+node, "system:nodes")
}

// GiveKubelet puts a kubelet's credentials on a container node, where kubeadm would.
func (k *Kube) GiveKubelet(node *Node, name string) {
	k.t.Helper()
	node.Write("/etc/kubernetes/kubelet.conf", k.Kubelet(name).Kubeconfig())
}

// BootstrapToken registers a token, written as ID.SECRET, with its extra group.
func (k *Kube) BootstrapToken(token, group string) {
	k.t.Helper()
	id, secret, _ := strings.Cut(token, ".")
	k.Kubectl("create", "secret", "generic", "bootstrap-token-"+id, "--namespace=kube-system", "--type=bootstrap.kubernetes.io/token",
		"--from-literal=token-id="+id, "--from-literal=token-secret="+secret,
		"--from-literal=usage-bootstrap-authentication=true", "--from-literal=auth-extra-groups="+group)
}

// Token returns the identity of a bearer token.
func (k *Kube) Token(token string) Identity { return Identity{k, fmt.Sprintf("token: %q", token)} }

// Kubeconfig returns the text of a kubeconfig for a container node in the cluster's network.
func (i Identity) Kubeconfig() string { return i.kubeconfig(apiAddress) }

// VMKubeconfig returns the text of a kubeconfig for a vm in the cluster's network.
func (i Identity) VMKubeconfig() string { return i.kubeconfig(HostFromVM + ":6443") }

// File returns the path of a kubeconfig for the test process and the programs it starts on this machine.
func (i Identity) File() string {
	t := i.kube.t
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(i.kubeconfig(i.kube.forwarded)), 0o600))
	return path
}

func (i Identity) kubeconfig(address string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
clusters: [{name: rig, cluster: {server: "https://%s", certificate-authority-data: %s}}]
users: [{name: rig, user: {%s}}]
contexts: [{name: rig, context: {cluster: rig, user: rig}}]
current-context: rig
`, address, base64.StdEncoding.EncodeToString(i.kube.ca.certPEM), i.credentials)
}
