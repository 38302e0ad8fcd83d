package join

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"nodectl/internal/node/pki"
	"nodectl/internal/remote/kube"
)

// kubeletKubeconfigs are where kubeadm, Gardener, kops, k3s and RKE2 keep the kubelet's credentials.
var kubeletKubeconfigs = []string{
	"/etc/kubernetes/kubelet.conf",
	"/var/lib/kubelet/kubeconfig-real",
	"/var/lib/kubelet/kubeconfig",
	"/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
	"/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
}

// kubeletKubeconfig returns the first of the usual paths that exists, or nothing.
func kubeletKubeconfig() string {
	for _, path := range kubeletKubeconfigs {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// credentials are a cluster and a user of it. They refer to no file of certificates or keys.
type credentials struct {
	cluster *clientcmdapi.Cluster
	user    *clientcmdapi.AuthInfo
}

func readCredentials(path string) (*credentials, error) {
	config, err := clientcmd.LoadFromFile(path)
	var c *credentials
	if err == nil {
		c, err = currentCredentials(config)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig %s: %w", path, err)
	}
	return c, nil
}

func parseCredentials(text string) (*credentials, error) {
	config, err := clientcmd.Load([]byte(text))
	if err != nil {
		return nil, err
	}
	return currentCredentials(config)
}

func currentCredentials(config *clientcmdapi.Config) (*credentials, error) {
	if err := errors.Join(clientcmd.ResolveLocalPaths(config), clientcmdapi.MinifyConfig(config)); err != nil {
		return nil, err
	}
	if err := clientcmdapi.FlattenConfig(config); err != nil {
		return nil, err
	}
	context := config.Contexts[config.CurrentContext]
	c := &credentials{cluster: config.Clusters[context.Cluster], user: config.AuthInfos[context.AuthInfo]}
	switch {
	case c.cluster == nil || c.user == nil:
		return nil, errors.New("its current context lacks a cluster or a user")
	case c.cluster.InsecureSkipTLSVerify || !strings.HasPrefix(c.cluster.Server, "https://"):
		return nil, errors.New("the server must be an https:// URL whose certificate is verified, since whoever answers there is root on this node")
	}
	return c, nil
}

// Token is a bootstrap token, with what a kubeconfig would say of the cluster.
type Token struct {
	Token  string
	Server string
	// CA is PEM.
	CA []byte
}

func (t *Token) kubeconfig() (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(t.Token, "\ufeff"))
	if id, secret, _ := strings.Cut(token, "."); len(id) != 6 || len(secret) != 16 {
		return "", errors.New("--token-file does not hold a bootstrap token, which is 6 characters, a dot and 16 more")
	}
	authorities, err := pki.ParseCertificates(t.CA)
	if err != nil {
		return "", fmt.Errorf("--ca-file: %w", err)
	}
	c := credentials{
		cluster: &clientcmdapi.Cluster{Server: t.Server, CertificateAuthorityData: pki.EncodeCertificates(authorities...)},
		user:    &clientcmdapi.AuthInfo{Token: token},
	}
	text, err := clientcmd.Write(c.config())
	return string(text), err
}

func (c *credentials) config() clientcmdapi.Config {
	const name = "nodectl"
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: c.cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: c.user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

func (c *credentials) client() *kube.Client { return kube.ForKubeconfig(c.config()) }

func (c *credentials) sameCluster(other *credentials) bool {
	return c.cluster.Server == other.cluster.Server &&
		bytes.Equal(bytes.TrimSpace(c.cluster.CertificateAuthorityData), bytes.TrimSpace(other.cluster.CertificateAuthorityData))
}
