// Package spec reads what users write into one checked, expanded Spec.
package spec

import "time"

// Spec is all documents merged, with `when` decided and variables expanded.
type Spec struct {
	Files         []File        `yaml:"files"`
	Services      []Service     `yaml:"services"`
	Mounts        []Mount       `yaml:"mounts"`
	Certificates  []Certificate `yaml:"certificates"`
	Sysctls       []Sysctl      `yaml:"sysctls"`
	KernelModules []Named       `yaml:"kernelModules"`
	Swap          *Named        `yaml:"swap"`
	Images        []Named       `yaml:"images"`
	Checks        []Check       `yaml:"checks"`
	Settings      Settings      `yaml:"settings"`

	Node      Node       `yaml:"node"`
	Assets    []Asset    `yaml:"assets"`
	Cluster   *Cluster   `yaml:"cluster"`
	Addons    *Addons    `yaml:"addons"`
	KubeProxy *KubeProxy `yaml:"kubeProxy"`
	Rollout   *Rollout   `yaml:"rollout"`
}

// Named is a single value that is a task, such as a kernel module.
type Named struct {
	At   Position `yaml:"-"`
	Name string
}

// Sysctl is one entry of the sysctls map.
type Sysctl struct {
	At         Position `yaml:"-"`
	Key, Value string
}

// Settings are about nodectl itself.
type Settings struct {
	// KeepSpecs is 0 for the default.
	KeepSpecs    int    `yaml:"keepSpecs"`
	MetricsFile  string `yaml:"metricsFile"`
	AllowRelease bool   `yaml:"allowRelease"`
}

// Node says what kind of node this is.
type Node struct {
	// Role is worker or control-plane.
	Role string `yaml:"role"`
	Warm bool   `yaml:"warm"`
}

// Rollout paces a change across a fleet.
type Rollout struct {
	At Position `yaml:"-"`
	// MaxUnavailable is a number, or a percentage such as 10%.
	MaxUnavailable string `yaml:"maxUnavailable"`
}

// Entry is what files, services, mounts and certificates share.
type Entry struct {
	At    Position `yaml:"-"`
	After []string `yaml:"after"`
	// OnRemove is keep, release, or empty for the default.
	OnRemove string `yaml:"onRemove"`
}

// Triggers name units, each with its suffix.
type Triggers struct {
	Restarts []string `yaml:"restarts"`
	Reloads  []string `yaml:"reloads"`
	Before   []string `yaml:"before"`
}

// Mode is permission bits as chmod takes them, setuid, setgid and sticky included.
type Mode uint32

// Duration also reads days, as in 455d.
type Duration time.Duration

// Command is an argument list.
type Command []string

// File is a file, folder, tree, symlink or absence.
type File struct {
	Entry    `yaml:",inline"`
	Triggers `yaml:",inline"`
	Path     string `yaml:"path"`
	// Type is file, directory, symlink or absent. Empty means file.
	Type   string `yaml:"type"`
	Target string `yaml:"target"`
	// Content is nil if there is none. It holds contentBase64 too, decoded.
	Content *string `yaml:"content"`
	// Source lists mirrors. A local path is absolute.
	Source          []string `yaml:"source"`
	SHA256          string   `yaml:"sha256"`
	Member          string   `yaml:"member"`
	Extract         bool     `yaml:"extract"`
	StripComponents int      `yaml:"stripComponents"`
	Asset           string   `yaml:"asset"`

	Mode      *Mode     `yaml:"mode"`
	Owner     string    `yaml:"owner"`
	Group     string    `yaml:"group"`
	Secret    *bool     `yaml:"secret"`
	Validate  Command   `yaml:"validate"`
	OnChange  []Command `yaml:"onChange"`
	IfMissing bool      `yaml:"ifMissing"`
	Creates   string    `yaml:"creates"`
	Replace   bool      `yaml:"replace"`
	InPlace   bool      `yaml:"inPlace"`
}

// Service is a systemd unit.
type Service struct {
	Entry `yaml:",inline"`
	// Name has its suffix.
	Name    string            `yaml:"name"`
	Unit    *string           `yaml:"unit"`
	DropIns map[string]string `yaml:"dropIns"`
	// State is running, stopped, once, triggered, or empty where it was left out.
	State    string   `yaml:"state"`
	Creates  string   `yaml:"creates"`
	Enabled  *bool    `yaml:"enabled"`
	Masked   *bool    `yaml:"masked"`
	Validate Command  `yaml:"validate"`
	Timeout  Duration `yaml:"timeout"`
	Secret   bool     `yaml:"secret"`
	Health   *Health  `yaml:"health"`
}

// Health says when a unit counts as up.
type Health struct {
	// None is `health: none`.
	None   bool      `yaml:"-"`
	Settle *Duration `yaml:"settle"`
	Probe  `yaml:",inline"`
}

// Probe is one of HTTP, TCP and Exec.
type Probe struct {
	HTTP    *HTTPProbe `yaml:"http"`
	TCP     string     `yaml:"tcp"`
	Exec    Command    `yaml:"exec"`
	Timeout Duration   `yaml:"timeout"`
}

// HTTPProbe may be written as its URL alone.
type HTTPProbe struct {
	URL        string `yaml:"url"`
	Status     int    `yaml:"status"`
	Contains   string `yaml:"contains"`
	CA         string `yaml:"ca"`
	ServerName string `yaml:"serverName"`
	Insecure   bool   `yaml:"insecure"`
}

// Check judges a whole run.
type Check struct {
	At    Position `yaml:"-"`
	Name  string   `yaml:"name"`
	Probe `yaml:",inline"`
}

// Mount is a filesystem, mounted now and after every boot.
type Mount struct {
	Entry    `yaml:",inline"`
	Triggers `yaml:",inline"`
	Path     string   `yaml:"path"`
	Type     string   `yaml:"type"`
	Source   string   `yaml:"source"`
	Options  []string `yaml:"options"`
}

// Certificate is a CA or a leaf, with its key.
type Certificate struct {
	Entry         `yaml:",inline"`
	Triggers      `yaml:",inline"`
	Name          string   `yaml:"name"`
	Type          string   `yaml:"type"`
	Signer        *Signer  `yaml:"signer"`
	CommonName    string   `yaml:"commonName"`
	Organizations []string `yaml:"organizations"`
	AltNames      []string `yaml:"altNames"`
	KeyType       string   `yaml:"keyType"`
	Validity      Duration `yaml:"validity"`
	RenewBefore   Duration `yaml:"renewBefore"`
	Cert          string   `yaml:"cert"`
	Key           string   `yaml:"key"`
	CA            string   `yaml:"ca"`
	Owner         string   `yaml:"owner"`
	Group         string   `yaml:"group"`
	CertMode      *Mode    `yaml:"certMode"`
	KeyMode       *Mode    `yaml:"keyMode"`
	CAMode        *Mode    `yaml:"caMode"`
	Chain         bool     `yaml:"chain"`
}

// Signer may be written as its Name alone.
type Signer struct {
	Name      string `yaml:"name"`
	Cert      string `yaml:"cert"`
	Key       string `yaml:"key"`
	Bootstrap string `yaml:"bootstrap"`
}

// Asset is an archive or a file to find binaries in. It may be written as hash@url,url.
type Asset struct {
	At     Position `yaml:"-"`
	Source []string `yaml:"source"`
	SHA256 string   `yaml:"sha256"`
}
