package channel

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"nodectl/internal/remote/kube"
)

// MaxManifest is the size of the largest manifest, in bytes.
const MaxManifest = 64 << 20

// Ref identifies an object, whatever API version it is read in.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefOf returns an object's identity.
func RefOf(object *kube.Object) Ref {
	kind := object.GroupVersionKind()
	return Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// GroupKind prints as in DaemonSet.apps.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

func (r Ref) String() string {
	return r.GroupKind().String() + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
}

// IsSecret reports whether an object's data must be masked.
func IsSecret(object *kube.Object) bool {
	return object.GetKind() == "Secret" && object.GetAPIVersion() == "v1"
}

// ParseManifest reads a stream of objects as kubectl would, and returns every
// problem. If an object is given twice, the last one wins.
func ParseManifest(data []byte) (objects []*kube.Object, problems []error) {
	position := map[Ref]int{}
	for _, doc := range documents(data) {
		found, err := parseDocument(doc.text)
		if err != nil {
			problems = append(problems, fmt.Errorf("the document at line %d %w", doc.line, err))
		}
		for _, object := range found {
			if i, twice := position[RefOf(object)]; twice {
				objects[i] = object
			} else {
				position[RefOf(object)], objects = len(objects), append(objects, object)
			}
		}
	}
	return objects, problems
}

type document struct {
	line int
	text []byte
}

// documents splits a stream at its markers, which YAML allows nowhere else at the start of a line.
func documents(data []byte) []document {
	var docs []document
	first, start, number, offset := 1, 0, 0, 0
	for line := range bytes.Lines(data) {
		number++
		if rest, marker := bytes.CutPrefix(line, []byte("---")); marker && (len(rest) == 0 || rest[0] <= ' ') {
			docs = append(docs, document{first, data[start:offset]})
			if first, start = number, offset+len("---"); len(bytes.TrimSpace(rest)) == 0 {
				first, start = number+1, offset+len(line)
			}
		}
		offset += len(line)
	}
	return append(docs, document{first, data[start:]})
}

func parseDocument(text []byte) ([]*kube.Object, error) {
	data, err := yaml.YAMLToJSON(text)
	if err != nil {
		// Only syntax errors are sure to quote nothing of the text.
		if problem, syntax := strings.CutPrefix(err.Error(), "yaml: line "); syntax {
			return nil, fmt.Errorf("is not YAML: its line %s", problem)
		}
		return nil, errors.New("is not YAML that can be turned into JSON")
	}
	object := &kube.Object{}
	if kjson.Unmarshal(data, &object.Object) != nil {
		return nil, errors.New("is not a Kubernetes object")
	}
	if object.Object == nil {
		return nil, nil
	}
	objects := []*kube.Object{object}
	if strings.HasSuffix(object.GetKind(), "List") && object.IsList() {
		list, err := object.ToList()
		if err != nil {
			return nil, errors.New("has items that are not Kubernetes objects")
		}
		objects = nil
		for i := range list.Items {
			objects = append(objects, &list.Items[i])
		}
	}
	if slices.ContainsFunc(objects, IsSecret) && bytes.Contains(text, []byte(": "+maskedTag+" ")) {
		return nil, errors.New("holds masked values; render it with --show-secrets")
	}
	for _, object := range objects {
		if err := check(object); err != nil {
			return nil, err
		}
		// An exported object has fields that a server set. Another server would refuse them.
		for _, field := range serverFields {
			delete(object.Object["metadata"].(map[string]any), field)
		}
	}
	return objects, nil
}

func check(object *kube.Object) error {
	if kind := object.GroupVersionKind(); kind.Version == "" || kind.Kind == "" || object.GetName() == "" {
		return errors.New("needs apiVersion, kind and metadata.name")
	}
	if !IsSecret(object) {
		return nil
	}
	// The server's own complaints about these would quote the value.
	for _, field := range secretFields {
		values, isMap := object.Object[field].(map[string]any)
		if !isMap && object.Object[field] != nil {
			return fmt.Errorf("is a Secret whose %s is not a map", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			if !isText && values[key] != nil {
				return fmt.Errorf("is a Secret whose %s.%s is not a string; quote it", field, key)
			}
			if _, err := base64.StdEncoding.DecodeString(text); err != nil && field == "data" {
				return fmt.Errorf("is a Secret whose data.%s is not base64; stringData takes plain text", key)
			}
		}
	}
	return nil
}
