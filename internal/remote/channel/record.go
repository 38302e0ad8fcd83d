package channel

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/content"
)

// generation is kops' CurrentSystemGeneration: 0 was written before it could prune.
const generation = 1

// Record is the value of the annotation in which kops keeps an addon's installed
// version. The order of the fields is part of the format.
type Record struct {
	Channel          string `json:"channel,omitempty"`
	ID               string `json:"id,omitempty"`
	ManifestHash     string `json:"manifestHash,omitempty"`
	SystemGeneration int    `json:"systemGeneration,omitempty"`
}

// RecordKey is the annotation's key, on the addon's Namespace.
func RecordKey(addon string) string { return "addons.k8s.io/" + addon }

// ParseRecord returns nil for a value that is missing or unreadable, which counts as not installed.
func ParseRecord(value string) *Record {
	var record *Record
	if json.Unmarshal([]byte(value), &record) != nil {
		return nil
	}
	return record
}

// Record returns the annotation that marks the entry as installed.
func (e *Entry) Record() *Record {
	return &Record{Channel: e.Channel, ID: e.ID, ManifestHash: e.ManifestHash, SystemGeneration: generation}
}

// String is the annotation's value.
func (r *Record) String() string {
	data, _ := json.Marshal(r) // strings and a number cannot fail
	return string(data)
}

// Replaces reports whether kops would apply an entry over what is installed.
func (e *Entry) Replaces(installed *Record) bool {
	return installed == nil || installed.ID != e.ID || installed.ManifestHash != e.ManifestHash || installed.SystemGeneration < generation
}

// Hash is the manifestHash that kops would give a manifest.
func Hash(manifest []byte) string { return string(content.Sum(bytes.TrimSpace(manifest))) }

// Revision tells manifests apart by all but their Secrets' data, and so can be published.
func Revision(objects []*kube.Object) string {
	hash := sha256.New()
	for _, object := range objects {
		fields := object.Object
		if IsSecret(object) {
			fields = maps.Clone(fields)
			maps.DeleteFunc(fields, func(key string, _ any) bool { return slices.Contains(secretFields, key) })
		}
		_ = json.NewEncoder(hash).Encode(fields) // it came from JSON
	}
	return hex.EncodeToString(hash.Sum(nil))
}
