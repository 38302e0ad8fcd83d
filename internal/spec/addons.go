package spec

// Addons are objects to keep in a cluster.
type Addons struct {
	At Position `yaml:"-"`
	// Channels are absolute paths or URLs.
	Channels      []string      `yaml:"channels"`
	Inline        []InlineAddon `yaml:"inline"`
	RemoveOrphans bool          `yaml:"removeOrphans"`
	// AllowDelete names the kinds that hold data and may be pruned all the same.
	AllowDelete []string `yaml:"allowDelete"`
	// AllowRecreate names the kinds that may be deleted and made again to change an immutable field.
	AllowRecreate []string `yaml:"allowRecreate"`
}

// InlineAddon is an addon whose manifest stands in the spec.
type InlineAddon struct {
	At       Position `yaml:"-"`
	Name     string   `yaml:"name"`
	Manifest string   `yaml:"manifest"`
	// Retire has the addon uninstalled once it has left the spec, whatever RemoveOrphans says.
	Retire *Retire `yaml:"retire"`
	// KeepWhileUsed puts off deleting a Secret or ConfigMap until no workload refers to it.
	KeepWhileUsed bool `yaml:"keepWhileUsed"`
}

// Retire says when an addon that has left the spec is uninstalled.
type Retire struct {
	// AfterNodes makes it wait until no Node carries all of these labels. With none, it does not wait.
	AfterNodes map[string]string `yaml:"afterNodes"`
}
