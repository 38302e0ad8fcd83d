package spec

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"nodectl/internal/config/spec/tree"
)

// Addons are objects to keep in a cluster.
type Addons struct {
	At            Position      `yaml:"-"`
	Channels      []string      `yaml:"channels" spec:"local" doc:"Paths or URLs of kops channel files, or of plain manifests. A later one wins."`
	Inline        []InlineAddon `yaml:"inline" doc:"Addons that need no channel."`
	RemoveOrphans bool          `yaml:"removeOrphans" doc:"Uninstall an addon that has left the spec."`
	AllowDelete   []string      `yaml:"allowDelete" enum:"Namespace,CustomResourceDefinition,PersistentVolumeClaim,PersistentVolume" doc:"Kinds that hold data, and may be deleted anyway."`
	AllowRecreate []string      `yaml:"allowRecreate" doc:"Kinds, such as DaemonSet, that may be deleted and created anew to change an immutable field."`
	Wait          Duration      `yaml:"wait" doc:"How long a changed addon's workloads may take to become ready. Left out, nodectl does not wait."`
	OnFailure     string        `yaml:"onFailure" enum:"keep,rollback" doc:"When a new manifest fails: keep leaves it, rollback puts the earlier one back. Default keep."`
	When          *When         `yaml:"when" spec:"ahead" doc:"Limits all cluster work, kubeProxy too, to the nodes that match."`
	// Elsewhere is set in place of all the rest if When does not hold on this node.
	Elsewhere bool
}

// longestWait lets a failed wait and its rollback end within the half hour that the timer gives a run.
const longestWait = 12 * time.Minute

func (a *Addons) Check() error {
	c := checklist{at: a.At}
	c.refuse(time.Duration(a.Wait) > longestWait, "wait", "wait: at most 12m; an addon that takes longer is waited for again by the next run")
	if a.OnFailure == "keep" {
		a.OnFailure = ""
	}
	return c.err()
}

// addonsAreElsewhere decides the `when` of the addons sections. It checks the sections that are ruled out.
func (d *decoder) addonsAreElsewhere(sections []*tree.Node, s scope) (elsewhere bool) {
	for _, when := range valuesOf(sections, "when") {
		elsewhere = when.Kind != tree.Null && !d.holds(when, s) || elsewhere
	}
	if !elsewhere || s.dormant {
		return false
	}
	s.mayLackVariables = true
	for _, section := range sections {
		d.decodeDormant(section, reflect.ValueOf(&Addons{}).Elem(), s)
	}
	return true
}

// InlineAddon is an addon that the spec itself names.
type InlineAddon struct {
	At            Position `yaml:"-"`
	Name          string   `yaml:"name" spec:"id,required" doc:"Up to 63 letters, digits, dots, dashes and underscores."`
	Manifest      string   `yaml:"manifest" spec:"manifest" doc:"Kubernetes objects as YAML documents."`
	Source        string   `yaml:"source" spec:"local,notEmpty" alias:"src,url,file,path" doc:"In place of manifest: a path (relative to the spec file) or a URL."`
	SHA256        string   `yaml:"sha256" spec:"expand" doc:"The checksum of the source, if it is to be checked."`
	Namespace     string   `yaml:"namespace" spec:"expand,notEmpty" doc:"The namespace of objects that name none. Default default."`
	Retire        *Retire  `yaml:"retire" doc:"Uninstall this addon once it has left the spec, whatever removeOrphans says."`
	KeepWhileUsed bool     `yaml:"keepWhileUsed" doc:"Put off deleting a Secret or ConfigMap until no workload refers to it."`
}

func (a *InlineAddon) Check() error {
	c := checklist{at: a.At}
	given := c.given("manifest", "source")
	c.refuse(len(given) == 0, "", "inline: manifest or source is missing")
	c.refuse(len(given) > 1, "source", "manifest and source are given together; keep one")
	c.refuse(a.Source != "" && !isFetchable(a.Source), "source", "source: expected a path, or an https://, http:// or s3:// URL")
	c.refuse(a.Namespace != "" && len(validation.IsDNS1123Label(a.Namespace)) > 0, "namespace", "namespace: expected lower-case letters, digits and dashes")
	if a.SHA256 = cleanChecksum(a.SHA256, "sha256"); a.SHA256 != "" {
		c.refuse(!isSHA256(a.SHA256), "sha256", "sha256: expected 64 hexadecimal digits, as sha256sum prints them")
		c.refuse(!a.At.Has("source"), "sha256", "sha256 needs a source")
	}
	return c.err()
}

// Retire says when an addon that has left the spec is uninstalled.
type Retire struct {
	AfterNodes map[string]string `yaml:"afterNodes" doc:"Wait until no Node carries all of these labels. With none, do not wait."`
}
