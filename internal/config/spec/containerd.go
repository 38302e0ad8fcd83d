package spec

import "strings"

// Containerd is what a Kubernetes node needs of containerd's configuration, with the field names of Gardener's criConfig.
type Containerd struct {
	At           Position           `yaml:"-"`
	CgroupDriver string             `yaml:"cgroupDriver" enum:"systemd,cgroupfs" doc:"The cgroup driver of runc."`
	SandboxImage string             `yaml:"sandboxImage" spec:"expand,line" doc:"The image of a pod's pause container."`
	Registries   []Registry         `yaml:"registries" doc:"Mirrors, by the registry that they stand for."`
	Plugins      []ContainerdPlugin `yaml:"plugins" doc:"Further changes under plugins in config.toml."`
}

// Registry has the mirrors of one image registry.
type Registry struct {
	At       Position       `yaml:"-"`
	Upstream string         `yaml:"upstream" spec:"required,expand,line,id" doc:"The registry's host, or _default."`
	Server   string         `yaml:"server" spec:"expand,line" doc:"The registry's URL."`
	Hosts    []RegistryHost `yaml:"hosts" doc:"The mirrors, in the order that they are tried."`
	// ReadinessProbe is accepted for Gardener's sake.
	ReadinessProbe bool `yaml:"readinessProbe" doc:"Has no effect: containerd passes over a mirror that does not answer."`
}

func (r *Registry) Check() error {
	c := checklist{at: r.At}
	c.refuse(r.Upstream != "" && (!madeOf(r.Upstream, "_-.:[]") || strings.Trim(r.Upstream, ".") == ""), "upstream", "upstream: expected a host, such as docker.io")
	return c.err()
}

func (r *Registry) Warn() error {
	c := checklist{at: r.At}
	c.refuse(r.ReadinessProbe, "readinessProbe", "readinessProbe has no effect: the mirror is configured at once, and containerd passes over it until it answers")
	return c.err()
}

// RegistryHost is one mirror.
type RegistryHost struct {
	URL          string   `yaml:"url" spec:"required,expand,line" doc:"The mirror's URL."`
	Capabilities []string `yaml:"capabilities" enum:"pull,resolve,push" doc:"Default pull and resolve."`
	CACerts      []string `yaml:"caCerts" spec:"expand,line" doc:"Paths of the CAs to trust."`
}

// ContainerdPlugin adds to one table of config.toml, or removes it.
type ContainerdPlugin struct {
	Op     string   `yaml:"op" enum:"add,remove" doc:"Default add."`
	Path   []string `yaml:"path" spec:"required,line,notEmpty" doc:"The table's keys, below plugins."`
	Values Object   `yaml:"values" doc:"What the table gets."`
}
