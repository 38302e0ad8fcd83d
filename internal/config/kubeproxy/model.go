package kubeproxy

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/util/validation"

	"nodectl/internal/config/spec"
)

// The minor versions of Kubernetes at which the objects change.
const (
	policiesRemoved   = 25
	unprivilegedSince = 29
	nftablesSince     = 29
	nftablesByDefault = 31
)

const nftablesGate = "NFTablesProxyMode"

// model is a checked kubeProxy with its defaults filled in.
type model struct {
	spec.KubeProxy
	pools []pool
	// serverMinor is the API server's version, as far as the spec tells it.
	serverMinor uint64

	problems []error
}

type pool struct {
	spec.WorkerPool
	version semver.Version
}

func (p pool) objectName() string { return name + "-" + p.Name + "-v" + p.KubernetesVersion }

func (p pool) gardenerSelector() labels {
	return labels{"worker.gardener.cloud/pool": p.Name, "worker.gardener.cloud/kubernetes-version": p.KubernetesVersion}
}

func newModel(declared *spec.KubeProxy, cluster *spec.Cluster) (*model, error) {
	m := &model{KubeProxy: *declared}
	m.Mode, m.SidecarImage = cmp.Or(m.Mode, "iptables"), cmp.Or(m.SidecarImage, "alpine:3.22")
	var clusterVersion string
	if cluster != nil {
		clusterVersion = cluster.KubernetesVersion
	}
	if version, err := semver.ParseTolerant(clusterVersion); err == nil {
		m.serverMinor = version.Minor
	}
	m.checkAccess()
	m.checkNetwork()
	if enabled, set := m.FeatureGates[nftablesGate]; m.Mode == "nftables" && set && !enabled {
		m.refuse(m.At.Of("mode"), "mode nftables cannot work with the feature gate "+nftablesGate+" off")
	}
	if len(m.WorkerPools) == 0 {
		m.refuse(m.At, "it needs at least one of workerPools; `nodeSelector: {}` makes a pool of every node")
	}
	for _, declared := range m.WorkerPools {
		declared.KubernetesVersion = strings.TrimPrefix(cmp.Or(declared.KubernetesVersion, clusterVersion), "v")
		m.addPool(pool{WorkerPool: declared})
	}
	return m, errors.Join(m.problems...)
}

func (m *model) refuse(at spec.Position, problem string) {
	m.problems = append(m.problems, at.Errorf("kubeProxy: %s", problem))
}

func (m *model) checkAccess() {
	server, err := url.Parse(m.APIServer)
	switch {
	case (m.Kubeconfig == "") == (m.APIServer == ""):
		m.refuse(m.At, "give either kubeconfig or apiServer: the Service that pods use for the API server needs kube-proxy to be running")
	case m.APIServer != "" && (err != nil || server.Scheme != "https" || server.Host == ""):
		m.refuse(m.At.Of("apiServer"), "apiServer must be an https:// URL")
	}
}

func (m *model) checkNetwork() {
	if m.PodNetworkCIDR == "" {
		return
	}
	m.PodNetworkCIDR = strings.ReplaceAll(m.PodNetworkCIDR, " ", "")
	families := map[bool]bool{}
	for text := range strings.SplitSeq(m.PodNetworkCIDR, ",") {
		prefix, err := netip.ParsePrefix(text)
		if err != nil || families[prefix.Addr().Is4()] {
			m.refuse(m.At.Of("podNetworkCIDR"), "podNetworkCIDR must be a range such as 100.96.0.0/11, or one of IPv4 and one of IPv6 with a comma between")
			return
		}
		families[prefix.Addr().Is4()] = true
	}
}

func (m *model) addPool(p pool) {
	if len(validation.IsDNS1123Label(p.Name)) > 0 {
		m.refuse(p.At.Of("name"), "a pool's name has up to 63 lower-case letters, digits and inner hyphens")
	}
	var err error
	if p.version, err = semver.Parse(p.KubernetesVersion); err != nil || len(validation.IsDNS1123Subdomain(p.KubernetesVersion)) > 0 {
		m.refuse(p.At.Of("kubernetesVersion"), "pool "+p.Name+" needs a kubernetesVersion such as 1.34.3")
		return
	}
	if m.Mode == "nftables" && (p.version.Minor < nftablesSince || p.version.Minor < nftablesByDefault && !m.FeatureGates[nftablesGate]) {
		m.refuse(p.At.Of("kubernetesVersion"), "mode nftables needs Kubernetes 1.31, or 1.29 with the feature gate "+nftablesGate)
	}
	for _, key := range slices.Sorted(maps.Keys(p.NodeSelector)) {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(p.NodeSelector[key])) > 0 {
			m.refuse(p.At.Of("nodeSelector").Of(key), "this is not a valid label: "+key)
		}
	}
	if p.NodeSelector == nil {
		p.NodeSelector = p.gardenerSelector()
	}
	for _, other := range m.pools {
		if other.objectName() == p.objectName() {
			m.refuse(p.At, "this pool and version are also declared at "+other.At.String())
		} else if covers(other.NodeSelector, p.NodeSelector) || covers(p.NodeSelector, other.NodeSelector) {
			m.refuse(p.At, "this pool shares nodes with the one at "+other.At.String()+", and a node can run only one kube-proxy; narrow their nodeSelector")
		}
	}
	// No node may be newer than the API server.
	m.pools, m.serverMinor = append(m.pools, p), max(m.serverMinor, p.version.Minor)
}

// covers reports whether wide selects every node that narrow does.
func covers(wide, narrow labels) bool {
	for key, value := range wide {
		if other, ok := narrow[key]; !ok || other != value {
			return false
		}
	}
	return true
}
