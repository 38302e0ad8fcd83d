package channel

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nodectl/internal/remote/kube"
)

const (
	maskedTag = "!masked"
	// lastApplied is where kubectl keeps a copy of the whole object, a Secret's data included.
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

var (
	secretFields = []string{"data", "stringData"}
	serverFields = []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"}
)

// Essence returns a copy of an object without its status and the server's bookkeeping.
func Essence(object *kube.Object) *kube.Object {
	essence := object.DeepCopy()
	delete(essence.Object, "status")
	for _, field := range serverFields {
		unstructured.RemoveNestedField(essence.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(essence.Object, "metadata", "annotations", lastApplied)
	if len(essence.GetAnnotations()) == 0 {
		essence.SetAnnotations(nil)
	}
	return essence
}

// Text returns an object as YAML, with a Secret's values masked. Those that
// former has with another value are marked, so that a diff shows which change.
func Text(object, former *kube.Object) ([]byte, error) {
	if !IsSecret(object) {
		return PlainText(object)
	}
	masked := Essence(object)
	for _, field := range secretFields {
		values, _ := masked.Object[field].(map[string]any)
		for key, value := range values {
			mask := &yaml.Node{Kind: yaml.ScalarNode, Tag: maskedTag, Value: "(hidden)"}
			if former != nil {
				if old, found, _ := unstructured.NestedFieldNoCopy(former.Object, field, key); found && old != value {
					mask.Value = "(hidden, changed)"
				}
			}
			values[key] = mask
		}
	}
	return PlainText(masked)
}

// PlainText returns an object as YAML, secrets and all.
func PlainText(object *kube.Object) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(object.Object)
	if err == nil {
		err = encoder.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot print %s: %w", RefOf(object), err)
	}
	return out.Bytes(), nil
}

// Stream returns objects as YAML documents.
func Stream(objects []*kube.Object, showSecrets bool) ([]byte, error) {
	var out []byte
	for _, object := range objects {
		text, err := Text(object, nil)
		if showSecrets {
			text, err = PlainText(object)
		}
		if err != nil {
			return nil, err
		}
		out = append(append(out, "---\n"...), text...)
	}
	return out, nil
}

// Scrub takes a Secret's values out of an error about it: a webhook may quote anything.
func Scrub(err error, object *kube.Object) error {
	if err == nil || !IsSecret(object) {
		return err
	}
	var secrets []string
	for _, field := range secretFields {
		values, _ := object.Object[field].(map[string]any)
		for _, value := range values {
			text, _ := value.(string)
			other := base64.StdEncoding.EncodeToString([]byte(text))
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && field == "data" {
				other = string(decoded)
			}
			secrets = append(secrets, strings.TrimSpace(text), strings.TrimSpace(other))
		}
	}
	// The longest go first, since one value may be part of another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	message := err.Error()
	for _, secret := range slices.DeleteFunc(secrets, func(s string) bool { return s == "" }) {
		message = strings.ReplaceAll(message, secret, "***")
	}
	return &scrubbed{message: message, cause: err}
}

type scrubbed struct {
	message string
	cause   error
}

func (e *scrubbed) Error() string { return e.message }
func (e *scrubbed) Unwrap() error { return e.cause }
