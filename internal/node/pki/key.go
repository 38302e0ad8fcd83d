// Package pki makes and reads keys and X.509 certificates.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"strings"
)

// KeyType is an algorithm and its size.
type KeyType string

// The types of key that can be made.
const (
	ECDSAP256 KeyType = "ecdsa-p256"
	ECDSAP384 KeyType = "ecdsa-p384"
	Ed25519   KeyType = "ed25519"
	RSA2048   KeyType = "rsa-2048"
	RSA4096   KeyType = "rsa-4096"
)

// GenerateKey makes a new private key.
func GenerateKey(keyType KeyType) (crypto.Signer, error) {
	switch keyType {
	case ECDSAP256:
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case ECDSAP384:
		return ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	case Ed25519:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	case RSA2048:
		return rsa.GenerateKey(rand.Reader, 2048)
	case RSA4096:
		return rsa.GenerateKey(rand.Reader, 4096)
	}
	return nil, fmt.Errorf("cannot make a key of type %q", keyType)
}

// KeyTypeOf names the type of any public key, such as rsa-3072.
func KeyTypeOf(public crypto.PublicKey) KeyType {
	switch key := public.(type) {
	case *ecdsa.PublicKey:
		return KeyType("ecdsa-p" + strings.TrimPrefix(key.Params().Name, "P-"))
	case ed25519.PublicKey:
		return Ed25519
	case *rsa.PublicKey:
		return KeyType(fmt.Sprintf("rsa-%d", key.N.BitLen()))
	}
	return "unknown"
}

// KeyID is equal for equal public keys. It is empty for a key of unknown type.
func KeyID(public crypto.PublicKey) string {
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return ""
	}
	return shortHash(der)
}

// AuthorityID is equal for CA certificates that verify the same leaves:
// those with one key and one subject.
func AuthorityID(ca *x509.Certificate) string {
	return shortHash(ca.RawSubjectPublicKeyInfo, ca.RawSubject)
}

func shortHash(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Matches reports whether key is the private key of cert.
func Matches(cert *x509.Certificate, key crypto.Signer) bool {
	id := KeyID(key.Public())
	return id != "" && id == KeyID(cert.PublicKey)
}
