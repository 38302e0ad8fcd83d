package channel

import (
	"bytes"
	"encoding/base64"
	"strings"

	"sigs.k8s.io/yaml"

	"nodectl/internal/remote/kube"
)

// Normalize puts an object of a manifest into a form that can be applied on every run.
func Normalize(object *kube.Object) {
	switch {
	case IsSecret(object):
		foldStringData(object)
	case object.GetKind() == "ClusterRole" && object.Object["aggregationRule"] != nil:
		// A controller fills the rules in, and `rules: []` would empty them again.
		delete(object.Object, "rules")
	case hasCAInjected(object):
		dropCABundles(object.Object)
	}
}

// InNamespace gives a namespace to the objects that have none, and returns them as a manifest. Only
// a server knows which of them are cluster-wide. Those lose it again before they are applied.
func InNamespace(objects []*kube.Object, namespace string) []byte {
	var manifest bytes.Buffer
	for _, object := range objects {
		if object.GetNamespace() == "" && object.GetKind() != kube.Namespaces.Kind {
			object.SetNamespace(namespace)
		}
		manifest.WriteString("---\n")
		text, _ := yaml.Marshal(object.Object) // it came from YAML
		manifest.Write(text)
	}
	return manifest.Bytes()
}

// foldStringData is needed since the server does not remove a key from data when it leaves stringData.
func foldStringData(secret *kube.Object) {
	plain, _ := secret.Object["stringData"].(map[string]any)
	data, _ := secret.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range plain {
		text, _ := value.(string)
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
		secret.Object["data"] = data
	}
	delete(secret.Object, "stringData")
}

// hasCAInjected reports whether cert-manager is asked to overwrite the object's caBundle.
func hasCAInjected(object *kube.Object) bool {
	for key := range object.GetAnnotations() {
		if strings.HasPrefix(key, "cert-manager.io/inject-") {
			return true
		}
	}
	return false
}

func dropCABundles(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			dropCABundles(element)
		}
	case map[string]any:
		// In a CRD's schema, a property of that name is a map.
		if _, isText := value["caBundle"].(string); isText {
			delete(value, "caBundle")
		}
		for _, field := range value {
			dropCABundles(field)
		}
	}
}
