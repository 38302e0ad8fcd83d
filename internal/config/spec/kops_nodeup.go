package spec

import "nodectl/internal/config/spec/tree"

// Workers of a stock kops cluster may not read the key store. nodeup gets its CAs from two
// documents, neither of which has a kind: a BootConfig (kube_env.yaml) with the cluster's
// CA, and a NodeupConfig (nodeupconfig.yaml) with the others.

func isNodeupConfig(n *tree.Node) bool {
	hasAll := func(first, second string) bool {
		return valuesOf([]*tree.Node{n}, first) != nil && n.Get(second) != nil
	}
	return n.Get("apiVersion") == nil && (hasAll("CAs", "KubeletConfig") || hasAll("CAs", "ClusterName") || hasAll("InstanceGroupRole", "NodeupConfigHash"))
}

// nodeupCAs rewrites a BootConfig or a NodeupConfig as a document that sets cluster.cas.
func (d *decoder) nodeupCAs(n *tree.Node) *tree.Node {
	cas := mapAt(n)
	for name, certificates := range n.Get("CAs").Pairs() {
		cas.Items = append(cas.Items, name, certificates)
	}
	if clusterCA := n.Get("ConfigServer", "CACertificates"); clusterCA != nil {
		cas.Items = append(cas.Items, textAt(clusterCA, "kubernetes-ca"), clusterCA)
	}
	cluster := mapAt(n, textAt(n, "cas"), cas)
	d.markKops(cluster)
	return mapAt(n, textAt(n, "cluster"), cluster)
}
