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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodectl/internal/config/spec"
	"nodectl/internal/remote/kube"
)

// Spec is what the fleet's Secrets hold.
type Spec struct {
	// Revision is a hash of the documents. Unlike a spec's identity, it is the same on every node.
	Revision string
	// Edition changes with every write to the Secrets.
	Edition string
	// RolledBack means that `fleet rollback` has put the revision there.
	RolledBack bool
	// Documents are by source.
	Documents map[string][]spec.Input
	Warnings  []string
}

// NewSource returns the source that reads a fleet's Secrets. It does no I/O.
func NewSource(client *kube.Client, name Name) SecretSource {
	return SecretSource{client: client, name: name}
}

// SecretSource reads a fleet's Secrets.
type SecretSource struct {
	client *kube.Client
	name   Name
}

// Secret is a Kubernetes Secret.
type Secret struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Type              string            `json:"type,omitempty"`
	Immutable         bool              `json:"immutable,omitempty"`
	Data              map[string][]byte `json:"data"`
}

// Read makes one request for each Secret.
func (s SecretSource) Read(ctx context.Context) (*Spec, error) { return s.readFrom(ctx, s.name) }

// readFrom reads some Secrets in place of the fleet's own.
func (s SecretSource) readFrom(ctx context.Context, names Name) (*Spec, error) {
	secrets := make([]*Secret, len(names))
	for i, name := range names {
		var err error
		if secrets[i], err = s.get(ctx, name); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", name, err)
		}
	}
	return s.name.SpecIn(secrets...), nil
}

// SpecIn returns the spec that the fleet has if its Secrets are these.
func (n Name) SpecIn(secrets ...*Secret) *Spec {
	read, hash := &Spec{Documents: map[string][]spec.Input{}}, sha256.New()
	for i, secret := range secrets {
		source := n[i].String()
		keys, others := documentKeys(secret.Data)
		if len(others) > 0 {
			read.Warnings = append(read.Warnings, fmt.Sprintf("%s: keys that do not end in .yaml, .yml or .json are passed over: %s", source, strings.Join(others, ", ")))
		}
		for _, key := range keys {
			fmt.Fprintf(hash, "%q %d\n%s", key, len(secret.Data[key]), secret.Data[key])
			read.Documents[source] = append(read.Documents[source], spec.Input{Name: source + "/" + key, Base: source + "/", Data: secret.Data[key]})
		}
		read.Edition += secret.ResourceVersion + "."
	}
	read.Revision = hex.EncodeToString(hash.Sum(nil))
	read.RolledBack = secrets[0].Annotations[RollbackAnnotation] == read.Revision
	return read
}

func (s SecretSource) get(ctx context.Context, name secretName) (*Secret, error) {
	object, err := s.client.Get(ctx, kube.Secrets, name.namespace, name.name)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return nil, fmt.Errorf("there is no such Secret as %s; make it with `nodectl fleet push`", name.name)
	}
	secret := &Secret{}
	if err := kube.Decode(object, secret); err != nil {
		return nil, err
	}
	if len(secret.Data) == 0 {
		return nil, errors.New("the Secret has no keys")
	}
	return secret, nil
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
