// Package channel reads kops' channel files and the manifests they name, and
// knows kops' rules for choosing among entries and for recording what is installed.
package channel

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"nodectl/internal/storage/content"
)

// DefaultNamespace carries the version annotation of an entry that names no other.
const DefaultNamespace = "kube-system"

// Entry is one version of an addon. Its JSON is stored in the journal.
type Entry struct {
	// Channel is where the entry was read, or empty for an inline addon.
	Channel            string `yaml:"-" json:"channel,omitempty"`
	Namespace          string `yaml:"namespace" json:"namespace,omitempty"`
	ID                 string `yaml:"id" json:"id,omitempty"`
	ManifestHash       string `yaml:"manifestHash" json:"manifestHash,omitempty"`
	Version            string `yaml:"version" json:"version,omitempty"`
	KubernetesVersion  string `yaml:"kubernetesVersion" json:"kubernetesVersion,omitempty"`
	NeedsRollingUpdate string `yaml:"needsRollingUpdate" json:"needsRollingUpdate,omitempty"`
	NeedsPKI           bool   `yaml:"needsPKI" json:"needsPKI,omitempty"`
	Prune              Prune  `yaml:"prune" json:"prune,omitzero"`
	// Manifest is the manifest's text in the content store.
	Manifest content.Digest `yaml:"-" json:"manifest"`
}

// Prune says where to look for objects that earlier versions left behind.
type Prune struct {
	Kinds []PruneKind `yaml:"kinds" json:"kinds,omitempty"`
}

// PruneKind selects objects of one kind: in the whole cluster, if it lists no namespaces.
type PruneKind struct {
	Group         string   `yaml:"group" json:"group,omitempty"`
	Kind          string   `yaml:"kind" json:"kind"`
	Namespaces    []string `yaml:"namespaces" json:"namespaces,omitempty"`
	LabelSelector string   `yaml:"labelSelector" json:"labelSelector,omitempty"`
	FieldSelector string   `yaml:"fieldSelector" json:"fieldSelector,omitempty"`
	// Unknown has any other keys. An entry with some is never used.
	Unknown map[string]yaml.Node `yaml:",inline" json:"-"`
}

// Listing is an entry as a channel file has it.
type Listing struct {
	Entry `yaml:",inline"`
	At    Position `yaml:"-"`
	Name  string   `yaml:"name"`
	// Source is the manifest's location, relative to the channel's. It is empty
	// where the file is no channel but itself a manifest.
	Source string `yaml:"manifest"`
}

// Parse reads a channel file. It returns the valid entries along with
// the problems of the others. The location is only for messages, and holds no credentials.
func Parse(location string, data []byte) (listings []Listing, warnings []string, err error) {
	whole := Position{File: location}
	var head struct {
		APIVersion string    `yaml:"apiVersion"`
		Kind       string    `yaml:"kind"`
		Metadata   named     `yaml:"metadata"`
		Spec       yaml.Node `yaml:"spec"`
	}
	docs, err := nonEmpty(data, 2)
	if len(docs) > 0 {
		// ParseManifest reports the problems in the rest of a manifest.
		if headErr := docs[0].Decode(&head); headErr != nil || head.Kind != "Addons" {
			err = headErr
		}
	}
	if err != nil {
		return nil, nil, whole.Errorf("cannot read the channel: %w", withoutValues(err))
	}
	if head.Kind != "Addons" {
		// An empty file is more likely a failed upload than a wish to have no addons.
		if head.APIVersion == "" {
			return nil, nil, whole.Errorf("this is neither a channel (kind: Addons) nor a manifest")
		}
		name := "manifest-" + string(content.Sum([]byte(location)))[:12]
		return []Listing{{At: whole, Name: name, Entry: Entry{Channel: location}}}, nil, nil
	}
	if len(docs) > 1 {
		return nil, nil, Position{File: location, Line: docs[1].Line, Column: docs[1].Column}.Errorf("a channel is one document; move this one to a file of its own")
	}
	var body struct {
		Addons []yaml.Node `yaml:"addons"`
	}
	if err := head.Spec.Decode(&body); err != nil || body.Addons == nil {
		return nil, nil, whole.Errorf("a channel needs the list spec.addons; write [] for none")
	}
	var problems []error
	for i := range body.Addons {
		node := &body.Addons[i]
		r := entryReader{Listing: Listing{At: Position{File: location, Line: node.Line, Column: node.Column}, Entry: Entry{Channel: location}}}
		if r.read(node, head.Metadata.Name) && len(r.problems) == 0 {
			listings = append(listings, r.Listing)
		}
		warnings, problems = append(warnings, r.warnings...), append(problems, r.problems...)
	}
	return listings, warnings, errors.Join(problems...)
}

// nonEmpty returns the first documents that hold anything. Helm's output often begins with one that does not.
func nonEmpty(data []byte, limit int) (docs []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); len(docs) < limit; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return docs, err
		}
		if root := doc.Content[0]; root.Tag != "!!null" {
			docs = append(docs, root)
		}
	}
	return docs, nil
}

type named struct {
	Name string `yaml:"name"`
}

// withoutValues drops the text that the YAML library quotes, which may be secret.
func withoutValues(err error) error {
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		line, _, _ := strings.Cut(mismatch.Errors[0], ":")
		return fmt.Errorf("%s has a value of the wrong type", line)
	}
	return err
}

var entryKeys = []string{
	"name", "namespace", "manifest", "manifestHash", "id", "kubernetesVersion",
	"selector", "version", "needsRollingUpdate", "needsPKI", "prune",
}

type entryReader struct {
	Listing
	warnings []string
	problems []error
}

func (r *entryReader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, r.At.Errorf(format, args...).Error())
}

func (r *entryReader) fail(format string, args ...any) {
	r.problems = append(r.problems, r.At.Errorf(format, args...))
}

// read reports whether the entry can ever be chosen.
func (r *entryReader) read(node *yaml.Node, defaultName string) bool {
	if err := node.Decode(&r.Listing); err != nil {
		r.fail("cannot read the entry: %w", withoutValues(err))
		return false
	}
	for i := 0; i < len(node.Content); i += 2 {
		// kops ignores these, and a newer kops may write some.
		if key := node.Content[i].Value; !slices.Contains(entryKeys, key) && key != "<<" {
			r.warn("the unknown key %q is ignored", key)
		}
	}
	r.Name = cmp.Or(r.Name, defaultName)
	if err := CheckName(r.Name); err != nil {
		r.fail("%w", err)
	}
	if r.Source == "" {
		r.fail("%s has no manifest", r.Name)
	}
	if !slices.Contains([]string{"", "control-plane", "workers", "all"}, r.NeedsRollingUpdate) {
		r.warn("needsRollingUpdate is %q and not control-plane, workers or all; it counts as all", r.NeedsRollingUpdate)
	}
	r.Prune.Kinds = slices.DeleteFunc(r.Prune.Kinds, func(kind PruneKind) bool { return !r.safeToPrune(kind) })
	if _, err := semver.ParseRange(r.KubernetesVersion); r.KubernetesVersion != "" && err != nil {
		r.warn("this entry of %s is skipped: cannot read kubernetesVersion %q as a range", r.Name, r.KubernetesVersion)
		return false
	}
	return true
}

func (r *entryReader) safeToPrune(kind PruneKind) bool {
	byLabel, labelErr := labels.Parse(kind.LabelSelector)
	byField, fieldErr := fields.ParseSelector(strings.TrimSpace(kind.FieldSelector))
	switch err := cmp.Or(labelErr, fieldErr); {
	case kind.Kind == "":
		r.fail("a prune entry of %s has no kind", r.Name)
	case err != nil:
		r.fail("cannot read the selector that prunes %s: %w", kind.Kind, err)
	case len(kind.Unknown) > 0:
		// A misspelt key was meant to narrow the selection.
		r.warn("%s prunes %s with the unknown key %q, and might match too much; that is skipped", r.Name, kind.Kind, slices.Sorted(maps.Keys(kind.Unknown))[0])
	case byLabel.Empty() && byField.Empty():
		r.warn("%s prunes %s with an empty selector, which would match them all; that is skipped", r.Name, kind.Kind)
	default:
		return true
	}
	return false
}

// CheckName reports whether an addon's name fits into the key of its annotation.
func CheckName(name string) error {
	const punctuation = "._-"
	foreign := func(c rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+punctuation, c)
	}
	if name == "" || len(name) > 63 || strings.ContainsFunc(name, foreign) || strings.Trim(name, punctuation) != name {
		return fmt.Errorf("%q cannot name an addon: use 1 to 63 letters and digits, with dots, dashes and underscores between them", name)
	}
	return nil
}

// CheckLabels reports whether objects can be selected by a set of labels.
func CheckLabels(set map[string]string) error {
	_, err := labels.ValidatedSelectorFromSet(set)
	return err
}
