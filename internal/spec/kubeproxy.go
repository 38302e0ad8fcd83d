package spec

// KubeProxy expands into addons.
type KubeProxy struct {
	At   Position `yaml:"-"`
	Mode string   `yaml:"mode"`
}
