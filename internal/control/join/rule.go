package join

import (
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// proof is what a request's sender shows of being the node.
type proof int

const (
	// byToken shows nothing: any machine may hold a bootstrap token.
	byToken proof = iota
	byKubelet
	byRenewal
)

// claim is a request for exactly one node's identity.
type claim struct {
	node  string
	proof proof
}

// examine is the rule of approval. Its error says why nobody may approve the request as a node's.
func examine(r *request) (claim, error) {
	node, err := askedFor(r)
	if err != nil {
		return claim{}, err
	}
	user, groups := r.Spec.Username, r.Spec.Groups
	switch {
	case user == "system:node:"+node && slices.Contains(groups, "system:nodes"):
		return claim{node, byKubelet}, nil
	case user == userPrefix+node && slices.Contains(groups, group):
		return claim{node, byRenewal}, nil
	case strings.HasPrefix(user, "system:bootstrap:") && slices.Contains(groups, "system:bootstrappers"):
		return claim{node, byToken}, nil
	}
	return claim{node: node}, fmt.Errorf("it is for the node %s and comes from %s, which is neither that node nor a bootstrap token", node, user)
}

// askedFor returns the node whose identity the request asks for, if it asks for nothing else.
func askedFor(r *request) (string, error) {
	parsed, err := r.parse()
	if err != nil {
		return "", err
	}
	node := nodeOf(parsed.Subject)
	rsaKey, isRSA := parsed.PublicKey.(*rsa.PublicKey)
	switch {
	case node == "":
		return "", fmt.Errorf("its subject is %q, and not exactly %q", parsed.Subject, subjectOf("NAME"))
	case r.Spec.SignerName != signer:
		return "", fmt.Errorf("its signer is %s, not %s", r.Spec.SignerName, signer)
	case !slices.Equal(slices.Sorted(slices.Values(r.Spec.Usages)), usages):
		return "", fmt.Errorf("its usages are %q, and not exactly %q", r.Spec.Usages, usages)
	case len(parsed.Extensions) > 0:
		return "", errors.New("it asks for extensions, such as alternative names")
	case isRSA && rsaKey.N.BitLen() < 2048:
		return "", errors.New("its RSA key has fewer than 2048 bits")
	}
	return node, nil
}

// concernsUs is false of the requests that are plainly another signer's business, such as the kubelets' own.
func concernsUs(r *request) bool {
	if r.Spec.SignerName == signer || strings.HasPrefix(r.Name, namePrefix) {
		return true
	}
	parsed, err := r.parse()
	return err == nil && strings.HasPrefix(parsed.Subject.CommonName, userPrefix)
}
