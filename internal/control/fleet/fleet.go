// Package fleet rolls a change out across the nodes that share a spec, with nothing
// but the Kubernetes API: a Secret holds the spec, Leases say who is changing and
// how the spec has fared, and each node reports on its Node.
//
// Its invariants:
//
//  1. A node changes only while it holds a turn. Until one node has proven a
//     spec, only one turn is available for it.
//  2. A node records a spec's failure before it gives its turn back, and a node
//     that takes a turn checks for a failure again afterwards.
//  3. No node starts until it has seen every other holder renew, or say that it reboots.
//     A turn for today's spec never expires, since that spec may have killed its holder.
//  4. A node keeps its turn until it is well, and the first one until it has been so for the soak.
//  5. A wrong clock can make a node wait, and never lets one start beside a holder of today's spec.
//
// A machine that has no spec in force needs no turn for a revision that has been proven.
package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Source reads a fleet's spec.
type Source interface {
	Read(context.Context) (*Spec, error)
}

// Coordinator hands out a fleet's turns.
type Coordinator interface {
	// MayStart returns a *RefusalError if a node could not start now. It takes nothing.
	MayStart(ctx context.Context, node string, r Rollout) error
	// Proven returns the revisions that a new machine may take without a turn, best first.
	Proven(ctx context.Context, today string) ([]string, error)
	// Take takes a turn and renews it until stop is called, or returns a *RefusalError.
	// Whatever it returns, the caller must later give the ticket back.
	Take(context.Context, Ticket) (stop func(), err error)
	// Rejoin renews the turn of a run that was interrupted. It does not wait for the network.
	Rejoin(context.Context, Ticket) (stop func())
	// Rebooting tells the others why a turn will not be renewed for a while.
	Rebooting(context.Context, Ticket) error
	// GiveBack records an outcome, and only then frees the ticket's turn. It may return a *KeptError instead. It is safe to repeat.
	GiveBack(context.Context, Ticket, Outcome) error
}

const scheme = "k8s://"

var errNotASource = errors.New("a fleet's spec is named k8s://NAMESPACE/SECRET, in lower case")

// IsSource reports whether a source of a spec names a Secret.
func IsSource(source string) bool { return strings.HasPrefix(source, scheme) }

// Name identifies a fleet by the Secrets that its nodes read their spec from, in order.
type Name []secretName

type secretName struct{ namespace, name string }

func (s secretName) String() string { return scheme + s.namespace + "/" + s.name }

// NameOf returns the fleet of the k8s:// sources among those given, or nil if there are none.
func NameOf(sources []string) (Name, error) {
	var secrets Name
	for _, source := range sources {
		if !IsSource(source) {
			continue
		}
		namespace, name, _ := strings.Cut(strings.TrimPrefix(source, scheme), "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, errNotASource
		}
		secrets = append(secrets, secretName{namespace, name})
	}
	return secrets, nil
}

// ParseName reads what String wrote.
func ParseName(text string) (Name, error) {
	name, err := NameOf(strings.Fields(text))
	if name == nil && err == nil {
		err = errNotASource
	}
	return name, err
}

// String lists the Secrets, with spaces between them.
func (n Name) String() string {
	sources := make([]string, len(n))
	for i, secret := range n {
		sources[i] = secret.String()
	}
	return strings.Join(sources, " ")
}

// Secret returns the fleet's Secret, if it has only one.
func (n Name) Secret() (namespace, name string, only bool) {
	return n[0].namespace, n[0].name, len(n) == 1
}

// namespace holds the fleet's Leases.
func (n Name) namespace() string { return n[0].namespace }

// key distinguishes the fleet's Leases from other fleets'. It is short enough for a label.
func (n Name) key() string {
	const longest = 50
	name := n[0].name
	if len(n) == 1 && len(name) <= longest {
		return name
	}
	sum := sha256.Sum256([]byte(n.String()))
	return strings.TrimRight(name[:min(len(name), longest)], ".-") + "-" + hex.EncodeToString(sum[:4])
}
