package kubeproxy

import (
	"encoding/base64"

	"nodectl/internal/storage/content"
)

const (
	collectableLabel = "resources.gardener.cloud/garbage-collectable-reference"
	referencePrefix  = "reference.resources.gardener.cloud/"
)

func shortSum(text string) string { return string(content.Sum([]byte(text))[:8]) }

// unique returns an immutable Secret or ConfigMap of one file, named after its
// content as Gardener names it. New content is then a new object, and rolls the pods.
func unique(kind, baseName, key, value string, own labels) object {
	o := newObject("v1", kind, baseName+"-"+shortSum(string(content.Sum([]byte(value)))), merge(own, labels{collectableLabel: "true"}))
	if kind == "Secret" {
		o.Type, value = "Opaque", base64.StdEncoding.EncodeToString([]byte(value))
	}
	o.Immutable, o.Data = true, map[string]string{key: value}
	return o
}

// references are the annotations that say which unique objects a pod uses.
func references(volumes []volume) labels {
	annotations := labels{}
	for _, v := range volumes {
		switch {
		case v.Secret.SecretName != "":
			annotations[referencePrefix+"secret-"+shortSum(v.Secret.SecretName)] = v.Secret.SecretName
		case v.ConfigMap.Name != "":
			annotations[referencePrefix+"configmap-"+shortSum(v.ConfigMap.Name)] = v.ConfigMap.Name
		}
	}
	return annotations
}
