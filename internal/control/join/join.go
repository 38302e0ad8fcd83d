// Package join gives a node a client certificate of its own through the cluster's
// CertificateSigningRequest API, renews it, and approves such requests.
//
// Its invariants:
//
//  1. The private key is made on the node, and is on disk before its request is sent.
//  2. A request is named after its key, so a join that is repeated finds it again.
//  3. The kubeconfig is replaced in one step, and only with a certificate that fits the key and the node.
//  4. A request is approved only if it asks for exactly one node's identity, and
//     that node sent it or an operator vouches for it.
package join

import (
	"crypto/x509/pkix"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A node signs in as userPrefix and its name, in group.
const (
	userPrefix = "nodectl:node:"
	group      = "nodectl:nodes"
)

func subjectOf(node string) pkix.Name {
	return pkix.Name{CommonName: userPrefix + node, Organization: []string{group}}
}

// nodeOf returns the node that a parsed subject names, or nothing if it says anything more or less than subjectOf.
func nodeOf(subject pkix.Name) string {
	node, named := strings.CutPrefix(subject.CommonName, userPrefix)
	// Names has every attribute, also a second common name.
	if !named || !isNodeName(node) || len(subject.Names) != 2 || !slices.Equal(subject.Organization, []string{group}) {
		return ""
	}
	return node
}

func isNodeName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
