package spec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"nodectl/internal/node/pki"
)

// Cluster has the field names of a kops Cluster.
type Cluster struct {
	At                Position `yaml:"-"`
	Name              string   `yaml:"name" spec:"line" doc:"The cluster's DNS name."`
	KubernetesVersion string   `yaml:"kubernetesVersion" doc:"Such as 1.34.3 or v1.34.3. Left out, it counts as a current release."`
	CloudProvider     string   `yaml:"cloudProvider" doc:"On aws, workers get certificates from kops-controller."`
	NetworkID         string   `yaml:"networkID" doc:"The VPC's ID, in which lyftvpc looks up security groups."`
	ContainerRuntime  string   `yaml:"containerRuntime" enum:"containerd,docker" doc:"What pulls images. The default is containerd."`
	// KeyStore is an absolute path or an s3:// URL.
	KeyStore string `yaml:"keyStore" spec:"local" doc:"A folder or s3:// URL with kops keysets, or with NAME.crt and NAME.key."`
	// CAs holds PEM text by the name of its keyset.
	CAs          map[string]string `yaml:"cas" doc:"CA certificates in PEM form by their names in a key store, for a node that cannot read one. kops' NodeupConfig and BootConfig fill it."`
	BootstrapURL string            `yaml:"bootstrapURL" doc:"Where kops-controller listens. The default is https://kops-controller.internal.NAME:3988."`
	EtcdClusters []EtcdCluster     `yaml:"etcdClusters" spec:"lenient" doc:"One named cilium gives Cilium's nodes their etcd certificates."`
	Networking   *Networking       `yaml:"networking" spec:"choice" doc:"Exactly one networking mode, such as {cilium: {}}."`
}

// EtcdCluster matters on a node only by its name.
type EtcdCluster struct {
	At   Position `yaml:"-"`
	Name string   `yaml:"name" spec:"required" doc:"Such as main, events or cilium."`
}

// Networking has one mode set.
type Networking struct {
	At         Position   `yaml:"-"`
	Classic    *PlainMode `yaml:"classic" spec:"lenient" doc:"No CNI binaries."`
	Kubenet    *PlainMode `yaml:"kubenet" spec:"lenient" doc:"A bridge on each node."`
	GCE        *PlainMode `yaml:"gce" spec:"lenient" alias:"gcp" doc:"Google Compute Engine's alias ranges."`
	External   *PlainMode `yaml:"external" spec:"lenient" doc:"A bridge, with routes set up by something else."`
	Kopeio     *PlainMode `yaml:"kopeio" spec:"lenient" doc:"The kopeio overlay."`
	CNI        *PlainMode `yaml:"cni" spec:"lenient" doc:"Any CNI provider that you install yourself."`
	Kindnet    *PlainMode `yaml:"kindnet" spec:"lenient" doc:"kindnet."`
	Weave      *PlainMode `yaml:"weave" spec:"lenient" doc:"Weave Net."`
	Flannel    *Flannel   `yaml:"flannel" doc:"flannel."`
	Calico     *PlainMode `yaml:"calico" spec:"lenient" doc:"Calico."`
	Canal      *PlainMode `yaml:"canal" spec:"lenient" doc:"Calico's policies over flannel's vxlan."`
	KubeRouter *PlainMode `yaml:"kuberouter" spec:"lenient" doc:"kube-router."`
	AmazonVPC  *PlainMode `yaml:"amazonvpc" spec:"lenient" doc:"Amazon's VPC CNI."`
	Cilium     *Cilium    `yaml:"cilium" doc:"Cilium."`
	LyftVPC    *LyftVPC   `yaml:"lyftvpc" doc:"Lyft's ipvlan VPC CNI."`
}

// PlainMode is a mode none of whose options matters on a node.
type PlainMode struct{}

// Flannel holds the options of flannel that matter on a node.
type Flannel struct {
	Backend string `yaml:"backend" enum:"udp,vxlan" doc:"With vxlan, checksum offload is turned off on flannel.1. The default is udp."`
}

// Cilium holds the options of Cilium that matter on a node.
type Cilium struct {
	Version     string `yaml:"version" spec:"line" doc:"The tag of the image that a warm node pulls. The default is v1.10.0."`
	EtcdManaged bool   `yaml:"etcdManaged" doc:"Has no effect: an entry named cilium in etcdClusters decides."`
}

// LyftVPC holds the options of Lyft's VPC CNI.
type LyftVPC struct {
	SubnetTags       map[string]string `yaml:"subnetTags" doc:"The tags of the subnets for pods. They replace the default tag."`
	SecurityGroupIDs []string          `yaml:"securityGroupIDs" spec:"line" doc:"The groups for pods. Left out, the instance's own are looked up in AWS."`
}

// Mode returns the key of the mode that is set, or nothing without a networking section.
func (c *Cluster) Mode() string {
	if c == nil || c.Networking == nil {
		return ""
	}
	set, _ := c.Networking.modes()
	return strings.Join(set, " and ")
}

// AtLeast compares the Kubernetes version with 1.minor, whatever its pre-release.
func (c *Cluster) AtLeast(minor uint64) bool {
	version, err := c.version()
	return err != nil || version.Major > 1 || version.Major == 1 && version.Minor >= minor
}

// version also reads the URL of a build, which kops allows and which ends in the version.
func (c *Cluster) version() (semver.Version, error) {
	text := c.KubernetesVersion
	if strings.Contains(text, "://") {
		text = path.Base(text)
	}
	return semver.ParseTolerant(text)
}

func (c *Cluster) Check() error {
	list := checklist{at: c.At}
	_, err := c.version()
	list.refuse(err != nil && c.KubernetesVersion != "", "kubernetesVersion", "kubernetesVersion must be a version such as 1.34.3")
	// If an empty key meant "no networking", it would remove the node's CNI binaries.
	list.refuse(c.Networking == nil && !c.At.Has("networking") && c.mentions("networking"), "networking",
		"networking is empty; set one mode, as in `networking: {cni: {}}`, or remove the key")
	for _, name := range slices.Sorted(maps.Keys(c.CAs)) {
		if _, err := pki.ParseCertificates([]byte(c.CAs[name])); err != nil {
			list.refuse(true, "cas", fmt.Sprintf("the CA %.60q: %v", name, err))
		}
	}
	return list.err()
}

// mentions is Position.Has, but for a key without a value too.
func (c *Cluster) mentions(key string) bool {
	if c.At.parts == nil {
		return false
	}
	for _, part := range *c.At.parts {
		for given := range part.Pairs() {
			if given.Text == key {
				return true
			}
		}
	}
	return false
}

func (n *Networking) Check() error {
	switch set, all := n.modes(); len(set) {
	case 0:
		return n.At.Errorf("networking sets no mode; write one with its braces, as in `cni: {}`; the modes are %s", strings.Join(all, ", "))
	case 1:
		return nil
	default:
		return n.At.Errorf("networking sets %s; keep one mode", strings.Join(set, " and "))
	}
}

func (n *Networking) modes() (set, all []string) {
	for _, mode := range []struct {
		key string
		set bool
	}{
		{"amazonvpc", n.AmazonVPC != nil}, {"calico", n.Calico != nil}, {"canal", n.Canal != nil},
		{"cilium", n.Cilium != nil}, {"classic", n.Classic != nil}, {"cni", n.CNI != nil},
		{"external", n.External != nil}, {"flannel", n.Flannel != nil}, {"gce", n.GCE != nil},
		{"kindnet", n.Kindnet != nil}, {"kopeio", n.Kopeio != nil}, {"kubenet", n.Kubenet != nil},
		{"kuberouter", n.KubeRouter != nil}, {"lyftvpc", n.LyftVPC != nil}, {"weave", n.Weave != nil},
	} {
		if all = append(all, mode.key); mode.set {
			set = append(set, mode.key)
		}
	}
	return set, all
}
