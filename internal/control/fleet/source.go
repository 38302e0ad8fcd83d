package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/remote/kube"
)

// Spec is what the fleet's Secrets hold.
type Spec struct {
	// Revision is a hash of the documents. Unlike a spec's identity, it is the same on every node.
	Revision string
	// Documents are by source.
	Documents map[string][]spec.Input
	Warnings  []string
}

// NewSource returns the source that reads a fleet's Secrets. It does no I/O.
func NewSource(client *kube.Client, name Name) Source {
	return secretSource{client: client, name: name}
}

type secretSource struct {
	client *kube.Client
	name   Name
}

// Read makes one request for each Secret.
func (s secretSource) Read(ctx context.Context) (*Spec, error) {
	read, hash := &Spec{Documents: map[string][]spec.Input{}}, sha256.New()
	for _, secret := range s.name {
		data, err := s.dataOf(ctx, secret)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", secret, err)
		}
		keys, others := documentKeys(data)
		if len(others) > 0 {
			read.Warnings = append(read.Warnings, fmt.Sprintf("%s: keys that do not end in .yaml, .yml or .json are passed over: %s", secret, strings.Join(others, ", ")))
		}
		for _, key := range keys {
			fmt.Fprintf(hash, "%q %d\n%s", key, len(data[key]), data[key])
			source := secret.String()
			read.Documents[source] = append(read.Documents[source], spec.Input{Name: source + "/" + key, Base: source + "/", Data: data[key]})
		}
	}
	read.Revision = hex.EncodeToString(hash.Sum(nil))
	return read, nil
}

func (s secretSource) dataOf(ctx context.Context, name secretName) (map[string][]byte, error) {
	object, err := s.client.Get(ctx, kube.Secrets, name.namespace, name.name)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return nil, fmt.Errorf("there is no such Secret; make it with `kubectl -n %s create secret generic %s --from-file=spec.yaml`", name.namespace, name.name)
	}
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	if err := kube.Decode(object, &secret); err != nil {
		return nil, err
	}
	if len(secret.Data) == 0 {
		return nil, errors.New("the Secret has no keys")
	}
	return secret.Data, nil
}

// documentKeys chooses keys as files are chosen in a folder. If no key is named like a spec file, all are documents.
func documentKeys(data map[string][]byte) (documents, others []string) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if spec.IsFileName(key) {
			documents = append(documents, key)
		} else {
			others = append(others, key)
		}
	}
	if documents == nil {
		return others, nil
	}
	return documents, others
}
