package spec

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// sortKops takes a Cluster and ignores the other kinds, which mean nothing on a node.
func (d *decoder) sortKops(all *documents, n *tree.Node) {
	switch kind := n.TextAt("kind"); {
	case kind == "Cluster":
		all.own = append(all.own, d.kopsCluster(n))
	case !madeOf(kind, "") || nearest(kind, []string{"Cluster"}) != "":
		d.problems.at(cmp.Or(n.Get("kind"), n), "a kops document needs its exact kind, such as `kind: Cluster`")
	}
}

// kopsCluster rewrites a kops Cluster as a nodectl document with a cluster section.
func (d *decoder) kopsCluster(n *tree.Node) *tree.Node {
	given := n.Get("spec")
	if given == nil || given.Kind != tree.Map {
		d.problems.at(n, "this kops Cluster has no spec")
	}
	cluster := mapAt(cmp.Or(given, n))
	set := func(key string, value *tree.Node) {
		if value != nil {
			cluster.Items = append(cluster.Items, textAt(value, key), value)
		}
	}
	set("name", n.Get("metadata", "name"))
	set("keyStore", kopsKeyStore(given))
	set("cloudProvider", kopsCloudProvider(given.Get("cloudProvider")))
	set("networking", kopsNetworking(given.Get("networking")))
	set("networkID", cmp.Or(given.Get("networkID"), given.Get("networking", "networkID")))
	for key, value := range given.Pairs() {
		if cluster.Get(key.Text) == nil {
			cluster.Items = append(cluster.Items, key, value)
		}
	}
	d.markKops(cluster)
	return mapAt(n, textAt(n, "cluster"), cluster)
}

// kopsNetworking gives the modes of v1alpha3 the names that they have in v1alpha2.
func kopsNetworking(given *tree.Node) *tree.Node {
	if given == nil || given.Kind != tree.Map {
		return given
	}
	renamed := map[string]string{"amazonVPC": "amazonvpc", "kubeRouter": "kuberouter", "gcp": "gce"}
	networking := mapAt(given)
	for key, value := range given.Pairs() {
		networking.Items = append(networking.Items, textAt(key, cmp.Or(renamed[key.Text], key.Text)), value)
	}
	return networking
}

// withoutKopsAddons drops the Kubernetes objects from a file that holds a Cluster.
// kops hands those to the control plane, so they mean nothing on a node.
func (d *decoder) withoutKopsAddons(roots []*tree.Node) []*tree.Node {
	if !slices.ContainsFunc(roots, func(n *tree.Node) bool { return isKops(n) && n.TextAt("kind") == "Cluster" }) {
		return roots
	}
	return slices.DeleteFunc(slices.Clone(roots), func(n *tree.Node) bool {
		version, kind := n.TextAt("apiVersion"), n.TextAt("kind")
		switch {
		case version == "" || kind == "" || isKops(n) || isOSC(n) || strings.HasPrefix(version, "nodectl/") || kind == "Addons":
			return false
		case kind == "Secret" && slices.ContainsFunc(roots, isOSC):
			return false
		case kind != "KubeSchedulerConfiguration":
			d.warnings.at(n.Get("kind"), "kind %.60q beside a kops Cluster is ignored; kops applies it to the cluster, and nodectl does if it is under addons", kind)
		}
		return true
	})
}

func isKops(n *tree.Node) bool {
	group, _, _ := strings.Cut(n.TextAt("apiVersion"), "/")
	return group == "kops.k8s.io" || group == "kops"
}

func kopsKeyStore(spec *tree.Node) *tree.Node {
	for _, store := range []*tree.Node{spec.Get("keyStore"), spec.Get("configStore", "keypairs")} {
		if store != nil && store.Text != "" {
			return store
		}
	}
	if base := cmp.Or(spec.Get("configBase"), spec.Get("configStore", "base")); base != nil && base.Text != "" {
		return textAt(base, strings.TrimSuffix(base.Text, "/")+"/pki")
	}
	return nil
}

// kopsCloudProvider also reads the later form, {aws: {}}.
func kopsCloudProvider(provider *tree.Node) *tree.Node {
	for name := range provider.Pairs() {
		return name
	}
	return provider
}

func (d *decoder) markKops(n *tree.Node) {
	if d.fromKops[n] {
		return
	}
	d.fromKops[n] = true
	for _, item := range n.Items {
		d.markKops(item)
	}
}

// kopsChannel rewrites a channel as a document that names it. It is read again when addons are planned.
func (d *decoder) kopsChannel(n *tree.Node) []*tree.Node {
	location := n.Source.Name
	if !isURL(location) {
		location = path.Base(location)
	}
	if location == "-" || strings.Trim(location, "<>()") == "stdin" || !isFetchable(location) {
		d.problems.at(n, "a channel's manifests are found beside it, so give it as a file or a URL")
		return nil
	}
	channel := textAt(n, location)
	d.markKops(channel)
	channels := &tree.Node{Kind: tree.List, Items: []*tree.Node{channel}, Source: n.Source, Line: n.Line, Column: n.Column}
	return []*tree.Node{mapAt(n, textAt(n, "addons"), mapAt(n, textAt(n, "channels"), channels))}
}

// mapAt and textAt make nodes that have the position of another node.
func mapAt(place *tree.Node, items ...*tree.Node) *tree.Node {
	return &tree.Node{Kind: tree.Map, Items: items, Source: place.Source, Line: place.Line, Column: place.Column}
}

func textAt(place *tree.Node, text string) *tree.Node {
	return &tree.Node{Kind: tree.Scalar, Text: text, Source: place.Source, Line: place.Line, Column: place.Column}
}
