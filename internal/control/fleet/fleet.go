// Package fleet paces a change across the nodes that share a spec, with nothing
// but the Kubernetes API: a Secret holds the spec, Leases say who is changing and
// how the spec has fared, and each node reports on its Node.
//
// Its invariants:
//
//  1. A node changes only while it holds a turn, and a spec that no node has
//     proven has one turn to give.
//  2. A spec's failure is recorded before the turn is given back, and whoever
//     takes a turn looks again afterwards.
//  3. No node starts until it has seen every other holder renew. A turn for
//     today's spec never runs out: its holder may have died of that spec.
//  4. A wrong clock can make a node wait, and never lets one start.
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

	"k8s.io/apimachinery/pkg/util/validation"

	"nodectl/internal/config/spec"
	"nodectl/internal/remote/kube"
)

const scheme = "k8s://"

var errNotASource = errors.New("a fleet's spec is named k8s://NAMESPACE/SECRET, in lower case")

// IsSource reports whether a source of a spec names a Secret.
func IsSource(source string) bool { return strings.HasPrefix(source, scheme) }

// Fleet is the nodes that read their spec from the same Secrets.
type Fleet struct {
	client  *kube.Client
	secrets []secretName
}

type secretName struct{ namespace, name string }

func (s secretName) String() string { return scheme + s.namespace + "/" + s.name }

// New returns the fleet of the k8s:// sources among those given, or nil if there are none. It does no I/O.
func New(client *kube.Client, sources []string) (*Fleet, error) {
	f := &Fleet{client: client}
	for _, source := range sources {
		if !IsSource(source) {
			continue
		}
		namespace, name, _ := strings.Cut(strings.TrimPrefix(source, scheme), "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, errNotASource
		}
		f.secrets = append(f.secrets, secretName{namespace, name})
	}
	if len(f.secrets) == 0 {
		return nil, nil
	}
	return f, nil
}

// String names the fleet by its Secrets, as Named reads it.
func (f *Fleet) String() string {
	sources := make([]string, len(f.secrets))
	for i, secret := range f.secrets {
		sources[i] = secret.String()
	}
	return strings.Join(sources, " ")
}

// namespace holds the fleet's Leases.
func (f *Fleet) namespace() string { return f.secrets[0].namespace }

// key tells the fleet's Leases from others. It fits a label.
func (f *Fleet) key() string {
	const longest = 50
	name := f.secrets[0].name
	if len(f.secrets) == 1 && len(name) <= longest {
		return name
	}
	sum := sha256.Sum256([]byte(f.String()))
	return strings.TrimRight(name[:min(len(name), longest)], ".-") + "-" + hex.EncodeToString(sum[:4])
}

// Spec is what the fleet's Secrets hold.
type Spec struct {
	// Revision is a hash of the documents. Unlike a spec's identity, it is the same on every node.
	Revision string
	// Documents are by source.
	Documents map[string][]spec.Input
	Warnings  []string
}

// Read makes one request for each Secret.
func (f *Fleet) Read(ctx context.Context) (*Spec, error) {
	read, hash := &Spec{Documents: map[string][]spec.Input{}}, sha256.New()
	for _, secret := range f.secrets {
		data, err := f.dataOf(ctx, secret)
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

func (f *Fleet) dataOf(ctx context.Context, name secretName) (map[string][]byte, error) {
	object, err := f.client.Get(ctx, kube.Secrets, name.namespace, name.name)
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

// documentKeys chooses as in a folder. Where no key is named like a spec file, all are documents.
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
