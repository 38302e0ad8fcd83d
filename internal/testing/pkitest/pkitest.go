// Package pkitest makes CAs and kops keysets for tests.
package pkitest

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pki"
)

// CA is a self-signed CA.
type CA struct {
	pki.Issuer
	CertPEM, KeyPEM []byte
}

// NewCA returns a CA that is valid for ten years from now.
func NewCA(t testing.TB, commonName string) CA {
	t.Helper()
	return NewCAFor(t, commonName, time.Now(), 3650*24*time.Hour)
}

// NewCAFor returns a CA that was issued at a given time.
func NewCAFor(t testing.TB, commonName string, issued time.Time, validity time.Duration) CA {
	t.Helper()
	key, err := pki.GenerateKey(pki.ECDSAP256)
	require.NoError(t, err)
	request := pki.Request{Profile: pki.Profile{Type: pki.CA, CommonName: commonName}, Public: key.Public(), Now: issued, Validity: validity}
	cert, err := pki.Issuer{Key: key}.Issue(request)
	require.NoError(t, err)
	keyPEM, err := pki.EncodeKey(key)
	require.NoError(t, err)
	return CA{Issuer: pki.Issuer{Cert: cert, Key: key}, CertPEM: pki.EncodeCertificates(cert), KeyPEM: keyPEM}
}

// Item is one entry of a keyset. Either material may be left out.
type Item struct {
	ID         string
	Cert, Key  []byte
	Distrusted bool
}

// Keyset returns a keyset.yaml. Old ones have no primaryID.
func Keyset(primaryID string, items ...Item) []byte {
	text := []byte("apiVersion: kops.k8s.io/v1alpha2\nkind: Keyset\nmetadata:\n  creationTimestamp: null\n  name: test\nspec:\n  type: Keypair\n")
	if primaryID != "" {
		text = fmt.Appendf(text, "  primaryId: %q\n", primaryID)
	}
	text = append(text, "  keys:\n"...)
	for _, item := range items {
		text = fmt.Appendf(text, "  - id: %q\n", item.ID)
		if item.Cert != nil {
			text = fmt.Appendf(text, "    publicMaterial: %s\n", base64.StdEncoding.EncodeToString(item.Cert))
		}
		if item.Key != nil {
			text = fmt.Appendf(text, "    privateMaterial: %s\n", base64.StdEncoding.EncodeToString(item.Key))
		}
		if item.Distrusted {
			text = append(text, "    distrustTimestamp: \"2021-07-01T00:00:00Z\"\n"...)
		}
	}
	return text
}
