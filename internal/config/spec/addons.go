package spec

// Addons are objects to keep in a cluster.
type Addons struct {
	At            Position      `yaml:"-"`
	Channels      []string      `yaml:"channels" spec:"local" doc:"Paths or URLs of kops channel files, or of plain manifests. A later one wins."`
	Inline        []InlineAddon `yaml:"inline" doc:"Addons whose manifests are written in the spec."`
	RemoveOrphans bool          `yaml:"removeOrphans" doc:"Uninstall an addon that has left the spec."`
	AllowDelete   []string      `yaml:"allowDelete" enum:"Namespace,CustomResourceDefinition,PersistentVolumeClaim,PersistentVolume" doc:"Kinds that hold data, and may be deleted anyway."`
	AllowRecreate []string      `yaml:"allowRecreate" doc:"Kinds, such as DaemonSet, that may be deleted and created anew to change an immutable field."`
}

// InlineAddon is an addon whose manifest is written in the spec.
type InlineAddon struct {
	At            Position `yaml:"-"`
	Name          string   `yaml:"name" spec:"id,required" doc:"Up to 63 letters, digits, dots, dashes and underscores."`
	Manifest      string   `yaml:"manifest" spec:"manifest,required" doc:"Kubernetes objects as YAML documents."`
	Retire        *Retire  `yaml:"retire" doc:"Uninstall this addon once it has left the spec, whatever removeOrphans says."`
	KeepWhileUsed bool     `yaml:"keepWhileUsed" doc:"Put off deleting a Secret or ConfigMap until no workload refers to it."`
}

// Retire says when an addon that has left the spec is uninstalled.
type Retire struct {
	AfterNodes map[string]string `yaml:"afterNodes" doc:"Wait until no Node carries all of these labels. With none, do not wait."`
}
