package pki_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"

	"nodectl/internal/node/pki"
	"nodectl/internal/testing/pkitest"
)

func TestWhatIsIssuedReadsBack(t *testing.T) {
	ca := pkitest.NewCA(t, "ca")
	for _, keyType := range []pki.KeyType{pki.ECDSAP256, pki.ECDSAP384, pki.Ed25519, pki.RSA2048} {
		made, err := pki.GenerateKey(keyType)
		require.NoError(t, err)
		encoded, err := pki.EncodeKey(made)
		require.NoError(t, err)
		key, err := pki.ParseKey(encoded)
		require.NoError(t, err)
		assert.Equal(t, keyType, pki.KeyTypeOf(key.Public()))

		for _, kind := range []pki.Type{pki.CA, pki.Client, pki.Server, pki.ClientServer} {
			profile := pki.NewProfile(kind, "näme", []string{"z", "long one", "z"}, []string{" *.Example.com", "", "::ffff:10.0.0.1", "0::1"})
			cert, err := ca.Issue(pki.Request{Profile: profile, Public: key.Public(), Now: time.Now(), Validity: time.Hour})
			require.NoError(t, err)
			assert.Equal(t, profile, pki.ProfileOf(cert))
			assert.Equal(t, []string{"*.example.com", "10.0.0.1", "::1"}, profile.AltNames)
			assert.True(t, pki.Matches(cert, made) && pki.SignedBy(cert, ca.Cert))
			assert.Equal(t, keyType == pki.RSA2048 && (kind == pki.Server || kind == pki.ClientServer), cert.KeyUsage&x509.KeyUsageKeyEncipherment != 0)
			assert.False(t, pki.SignedBy(cert, pkitest.NewCA(t, "ca").Cert), "a namesake is not the signer")
		}
	}
}

func TestKeysOfOtherTools(t *testing.T) {
	block := func(label string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}) }
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	ca := pkitest.NewCA(t, "ca")
	sec1, err := x509.MarshalECPrivateKey(ca.Key.(*ecdsa.PrivateKey))
	require.NoError(t, err)

	key, err := pki.ParseKey(block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)))
	require.NoError(t, err)
	assert.True(t, rsaKey.Equal(key))
	key, err = pki.ParseKey(slices.Concat(ca.CertPEM, block("EC PARAMETERS", nil), block("EC PRIVATE KEY", sec1)))
	require.NoError(t, err)
	assert.True(t, pki.Matches(ca.Cert, key))

	for want, data := range map[string][]byte{"encrypted": block("ENCRYPTED PRIVATE KEY", nil), "damaged": block("PRIVATE KEY", sec1[1:]), "no private key": ca.CertPEM} {
		_, err := pki.ParseKey(data)
		require.ErrorContains(t, err, want)
	}
}

func TestUnreadablePEMNamesItsCause(t *testing.T) {
	ca := pkitest.NewCA(t, "ca")
	text := string(ca.CertPEM) + string(ca.KeyPEM)
	for data, want := range map[string]string{
		"\n":                                 "it is empty",
		string(ca.Cert.Raw):                  "it is binary",
		strings.ReplaceAll(text, "", "\x00"): "UTF-16",
		strings.ReplaceAll(text, "\n", "\r"): "CR alone",
		strings.ReplaceAll(text, "\n", " "):  "has lost its line breaks",
		text[:100]:                           "cut short",
	} {
		_, err := pki.ParseCertificates([]byte(data))
		require.ErrorContains(t, err, want)
		_, err = pki.ParseKey([]byte(data))
		require.ErrorContains(t, err, want)
	}
}

func TestSpacesCountInAPassphrase(t *testing.T) {
	der, err := pkcs8.MarshalPrivateKey(pkitest.NewCA(t, "ca").Key, []byte("word"), nil)
	require.NoError(t, err)
	encrypted := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der})
	_, err = pki.DecryptKey(encrypted, []byte("word\r\n"))
	require.NoError(t, err)
	_, err = pki.DecryptKey(encrypted, []byte("word \r\n"))
	require.ErrorContains(t, err, "starts or ends with a space")
}

func TestRenewalKeepsAForeignCAsIdentityAndLimits(t *testing.T) {
	key := pkitest.NewCA(t, "any").Key
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca", Country: []string{"NZ"}}, SubjectKeyId: []byte{1, 2, 3}, NotAfter: time.Now(),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, PermittedDNSDomains: []string{"example.com"},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	old, err := x509.ParseCertificate(der)
	require.NoError(t, err)

	renewed, err := pki.Issuer{Key: key}.Issue(pki.Request{Profile: pki.ProfileOf(old), Public: key.Public(), Now: time.Now(), Validity: time.Hour, Renews: old})
	require.NoError(t, err)
	assert.Equal(t, pki.AuthorityID(old), pki.AuthorityID(renewed))
	assert.Equal(t, old.SubjectKeyId, renewed.SubjectKeyId)
	assert.Equal(t, old.PermittedDNSDomains, renewed.PermittedDNSDomains)
	assert.True(t, renewed.MaxPathLenZero)
}
