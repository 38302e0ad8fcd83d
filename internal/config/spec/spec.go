// Package spec reads what users write into one checked and expanded value, a Merged.
//
// Package tree parses the inputs. The decoder then fills the types of this package
// by their struct tags (see layout.go), and each type checks itself. Render, Digest
// and Schema go by the same tags, so a new field needs no code but its own check.
package spec

import (
	"errors"
	"reflect"
	"strings"
)

// Merged is a whole spec: all its documents merged, with `when` decided and variables expanded.
type Merged struct {
	Files         []File        `yaml:"files" doc:"Files, folders, trees, symlinks, and paths that must not exist."`
	Services      []Service     `yaml:"services" alias:"units,systemd" doc:"systemd units of any type."`
	Mounts        []Mount       `yaml:"mounts" doc:"Filesystems, mounted now and after every boot."`
	Certificates  []Certificate `yaml:"certificates" alias:"certs" doc:"CAs and the certificates they sign."`
	Sysctls       []Sysctl      `yaml:"sysctls" spec:"pairs,expand,line" doc:"Kernel parameters, set now and at boot."`
	KernelModules []Named       `yaml:"kernelModules" spec:"expand,notEmpty" alias:"modules" doc:"Kernel modules, loaded now and at boot."`
	Swap          *Named        `yaml:"swap" doc:"off turns swap off, now and at boot."`
	Images        []Image       `yaml:"images" spec:"expand,notEmpty" doc:"Container images to pull if they are missing."`
	Packages      []Package     `yaml:"packages" spec:"expand,notEmpty" doc:"Packages of apt or dnf."`
	Groups        []Group       `yaml:"groups" spec:"expand,notEmpty" doc:"Groups of the node."`
	Users         []User        `yaml:"users" spec:"expand,notEmpty" doc:"Users of the node, with their SSH keys."`
	Edits         []Edit        `yaml:"edits" doc:"Lines, blocks and keys in files whose rest is others'."`
	Checks        []Check       `yaml:"checks" doc:"Probes that must pass at the end of a run."`
	Settings      Settings      `yaml:"settings" doc:"Settings of nodectl itself."`

	Node       Node        `yaml:"node" doc:"What kind of Kubernetes node this is."`
	Assets     []Asset     `yaml:"assets" spec:"expand,line" doc:"Archives and files to find binaries in."`
	Cluster    *Cluster    `yaml:"cluster" doc:"The cluster that this node belongs to, with the field names of a kops Cluster."`
	Containerd *Containerd `yaml:"containerd" doc:"What Kubernetes needs in containerd's configuration."`
	Addons     *Addons     `yaml:"addons" doc:"Objects to keep in the cluster."`
	KubeProxy  *KubeProxy  `yaml:"kubeProxy" doc:"kube-proxy, as a DaemonSet for each worker pool."`
	Rollout    *Rollout    `yaml:"rollout" doc:"The pace of a change across a fleet, with a k8s:// spec."`

	// lists is a struct with a field for each List section. It is unset if the spec was not made by Read.
	lists      reflect.Value
	readsFiles bool
	variables  *variables
	outside    []string
}

// ReadsFiles reports whether reading the spec also read local files besides its inputs, as Butane's
// trees do. The same inputs may then give another spec next time.
func (s *Merged) ReadsFiles() bool { return s.readsFiles }

func (s *Merged) checkSections() error {
	var problems []error
	for _, module := range s.KernelModules {
		if module.Name != "" && (!madeOf(module.Name, "_-") || module.Name[0] == '-') {
			problems = append(problems, module.At.Errorf("kernelModules: a name has letters, digits, _ and -; write several as [a, b], and options in a file under /etc/modprobe.d"))
		}
	}
	if s.Swap != nil {
		// YAML 1.1 tools rewrite off as false.
		if on, err := parseBool(s.Swap.Name); on || err != nil {
			problems = append(problems, s.Swap.At.Errorf("swap: the only value is off; leave the key out to leave swap alone"))
		}
		s.Swap.Name = "off"
	}
	return errors.Join(problems...)
}

// Named is a single value that is a task, such as a kernel module.
type Named struct {
	At   Position `yaml:"-"`
	Name string   `spec:"id"`
}

func (n *Named) FromText(text string) error {
	n.Name = text
	return nil
}

func (n *Named) ToText() string { return n.Name }

// Image is a container image. It is written as its Name alone, or as a map with its Archive.
type Image struct {
	At      Position `yaml:"-"`
	Name    string   `spec:"id"`
	Archive string   `yaml:"archive" spec:"required,local" doc:"A tar file of images, as ctr images export or docker save write it."`
	SHA256  string   `yaml:"sha256" spec:"expand" doc:"The checksum of the archive. A remote one needs it."`
}

func (i *Image) FromText(text string) error {
	i.Name = text
	return nil
}

func (i *Image) ToText() string { return i.Name }

func (i *Image) Check() error {
	c := checklist{at: i.At}
	if i.Archive != "" {
		c.source([]string{i.Archive}, &i.SHA256, &SourceOptions{})
	}
	c.refuse(i.Name != "" && (!madeOf(i.Name, "_-./:@[]+") || i.Name[0] == '-' || isURL(i.Name)), "", "images: expected a reference such as registry.example.com/app:1.2")
	return c.err()
}

// Sysctl is one entry of the sysctls map.
type Sysctl struct {
	At         Position `yaml:"-"`
	Key, Value string
}

func (s *Sysctl) Check() error {
	// In a sysctl.d file a leading - ignores failures, * is a pattern, and = ends the key.
	parts := strings.Split(strings.ReplaceAll(s.Key, "/", "."), ".")
	valid := len(parts) > 1 && s.Key[0] != '-'
	for _, part := range parts {
		valid = valid && madeOf(part, "_-:@+")
	}
	if !valid {
		return s.At.Errorf("sysctls: %.60q is not a key such as net.ipv4.ip_forward", s.Key)
	}
	s.Value = strings.TrimSpace(s.Value)
	return nil
}

// Settings are about nodectl itself.
type Settings struct {
	// KeepSpecs is 0 for the default.
	KeepSpecs    int    `yaml:"keepSpecs" spec:"positive" doc:"How many specs stay available for rollback. Default 20."`
	MetricsFile  string `yaml:"metricsFile" spec:"path" doc:"Where to write Prometheus metrics after each run."`
	AllowRelease bool   `yaml:"allowRelease" doc:"Let a run release more than half of the tasks."`
	Reboot       bool   `yaml:"reboot" spec:"expand" doc:"Let a change of spec reboot the node if it needs that."`
}

const defaultRole = "worker"

// Node says what kind of node this is.
type Node struct {
	Role string `yaml:"role" spec:"expand" enum:"worker,control-plane" doc:"Default worker."`
	Warm bool   `yaml:"warm" spec:"expand" doc:"The node is being prepared for a warm pool, so images are pulled ahead."`
}
