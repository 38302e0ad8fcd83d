package spec

// Addons are objects to keep in a cluster.
type Addons struct {
	At Position `yaml:"-"`
	// Channels are absolute paths or URLs.
	Channels      []string      `yaml:"channels"`
	Inline        []InlineAddon `yaml:"inline"`
	RemoveOrphans bool          `yaml:"removeOrphans"`
	AllowDelete   []string      `yaml:"allowDelete"`
}

// InlineAddon is an addon whose manifest stands in the spec.
type InlineAddon struct {
	At       Position `yaml:"-"`
	Name     string   `yaml:"name"`
	Manifest string   `yaml:"manifest"`
}
