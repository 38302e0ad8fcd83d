package cilium

import (
	"cmp"
	"slices"

	"nodectl/internal/config/network/cni"
	"nodectl/internal/config/spec"
)

const (
	managerDir = "/etc/kubernetes/pki/etcd-manager-cilium/"
	clientDir  = "/etc/kubernetes/pki/cilium/"
	clientName = "etcd-client-cilium"
	clientsCA  = "etcd-clients-ca"
)

// UsesEtcd reports whether Cilium keeps its state in an etcd cluster of its own.
func UsesEtcd(c *spec.Cluster) bool {
	return slices.ContainsFunc(c.EtcdClusters, func(etcd spec.EtcdCluster) bool { return etcd.Name == "cilium" })
}

// ManagerCA is one of the CAs that etcd-manager runs Cilium's etcd with.
type ManagerCA string

// ManagerCAs returns the CAs that a node of a role holds, keys and all.
func ManagerCAs(node spec.Node) []ManagerCA {
	if !isControlPlane(node) {
		return nil
	}
	return []ManagerCA{"etcd-manager-ca", "etcd-peers-ca", clientsCA}
}

// Keyset returns the CA's name in the key store.
func (ca ManagerCA) Keyset() string { return string(ca) + "-cilium" }

// Files returns the CA's certificate and key as etcd-manager reads them.
func (ca ManagerCA) Files(at spec.Position, certificate, key []byte) []spec.File {
	file := func(extension string, pem []byte) spec.File {
		return spec.File{
			Entry:    spec.Entry{At: at},
			Triggers: spec.Triggers{Before: []string{cni.Kubelet}},
			Path:     managerDir + string(ca) + extension,
			Content:  new(string(pem)),
			Mode:     new(spec.Mode(0o600)),
			Secret:   new(true),
		}
	}
	return []spec.File{file(".crt", certificate), file(".key", key)}
}

// Bootstraps reports whether a node asks kops-controller for its certificate, and so never sees the CA's key.
func Bootstraps(c *spec.Cluster, node spec.Node) bool {
	return !isControlPlane(node) && c.CloudProvider == "aws" && c.AtLeast(19)
}

// ClientCertificate returns what the agent shows to etcd.
func ClientCertificate(c *spec.Cluster, node spec.Node) spec.Certificate {
	certificate := spec.Certificate{
		Entry:      spec.Entry{At: c.Networking.At},
		Triggers:   spec.Triggers{Before: []string{cni.Kubelet}},
		Name:       clientName,
		Type:       "client",
		Signer:     &spec.Signer{Name: ManagerCA(clientsCA).Keyset()},
		CommonName: "cilium",
		KeyType:    "rsa-2048", // kops-controller signs no other kind.
		Cert:       clientDir + clientName + ".crt",
		Key:        clientDir + clientName + ".key",
		CA:         clientDir + "etcd-ca.crt",
	}
	if Bootstraps(c, node) {
		url := cmp.Or(c.BootstrapURL, "https://kops-controller.internal."+c.Name+":3988")
		certificate.Signer = &spec.Signer{Bootstrap: url, Name: clientName}
		certificate.KeyMode, certificate.CAMode = new(spec.Mode(0o400)), new(spec.Mode(0o600))
	}
	return certificate
}

func isControlPlane(node spec.Node) bool { return node.Role == "control-plane" }
