package pki

import (
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"hash"
	"sync"

	"github.com/youmark/pkcs8"
)

// registerPBKDF2 replaces the library's PBKDF2, which knows only SHA-1 and SHA-256.
var registerPBKDF2 = sync.OnceFunc(func() {
	pkcs8.RegisterKDF(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}, func() pkcs8.KDFParameters { return &pbkdf2Parameters{} })
})

// pbkdf2Parameters is PBKDF2-params of RFC 8018.
type pbkdf2Parameters struct {
	Salt       []byte
	Iterations int
	KeyLength  int                      `asn1:"optional"`
	PRF        pkix.AlgorithmIdentifier `asn1:"optional"`
}

func (p *pbkdf2Parameters) DeriveKey(passphrase []byte, size int) ([]byte, error) {
	const hmacWith = "1.2.840.113549.2."
	newHash := map[string]func() hash.Hash{
		"": sha1.New, hmacWith + "7": sha1.New,
		hmacWith + "8": sha256.New224, hmacWith + "9": sha256.New,
		hmacWith + "10": sha512.New384, hmacWith + "11": sha512.New,
	}[p.PRF.Algorithm.String()]
	if newHash == nil {
		return nil, errors.New("unsupported hash function")
	}
	return pbkdf2.Key(newHash, string(passphrase), p.Salt, p.Iterations, size)
}
