package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxPEM is the size of the largest file of keys or certificates that is read.
const MaxPEM = 4 << 20

const certificateLabel = "CERTIFICATE"

// EncodeKey writes a private key as PKCS #8.
func EncodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("cannot encode a private key: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
}

// ErrEncrypted means that a private key needs a passphrase.
var ErrEncrypted = errors.New("the private key is encrypted")

// IsPEM tells PEM text from the path of a file.
func IsPEM(text string) bool { return strings.Contains(text, "-----BEGIN ") }

// ParseKey reads the first private key in data, as PKCS #8, PKCS #1 or SEC 1.
// Its errors quote nothing from data.
func ParseKey(data []byte) (crypto.Signer, error) {
	block, err := firstKey(data)
	if err != nil {
		return nil, err
	}
	if isEncrypted(block) {
		return nil, ErrEncrypted
	}
	return parseKeyDER(block.Bytes)
}

func firstKey(data []byte) (*pem.Block, error) {
	for block := range blocks(data) {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return block, nil
		}
	}
	return nil, notFound("private key", data)
}

// notFound says why data has no PEM block of the wanted type. Such files are not
// repaired in memory, because the programs that use them could not read them either.
func notFound(wanted string, data []byte) error {
	var cause string
	switch {
	case len(slices.Collect(blocks(data))) > 0:
	case len(bytes.TrimSpace(data)) == 0:
		cause = ": it is empty"
	case bytes.Contains(data, []byte("B\x00E\x00G\x00I\x00N")):
		cause = ": it is UTF-16; save it as UTF-8"
	case !utf8.Valid(data):
		cause = ": it is binary; convert DER or PKCS #12 with openssl"
	case bytes.Contains(data, []byte("\r")) && !bytes.Contains(data, []byte("\n")):
		cause = ": its lines end in CR alone; save it with LF"
	case IsPEM(string(data)):
		cause = ": the text after BEGIN is cut short, indented or has lost its line breaks"
	}
	return fmt.Errorf("there is no %s in PEM form%s", wanted, cause)
}

// byteOrderMark is what Windows editors put at the start of a file.
const byteOrderMark = "\xef\xbb\xbf"

func blocks(data []byte) iter.Seq[*pem.Block] {
	return func(yield func(*pem.Block) bool) {
		// Files that were joined have a mark before each part.
		block, rest := pem.Decode(bytes.ReplaceAll(data, []byte(byteOrderMark), nil))
		for block != nil && yield(block) {
			block, rest = pem.Decode(rest)
		}
	}
}

// parseKeyDER tries every encoding, since tools disagree on the labels.
func parseKeyDER(der []byte) (crypto.Signer, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("the private key is damaged or of an unknown type")
}

// EncodeCertificates writes certificates one after another.
func EncodeCertificates(certs ...*x509.Certificate) []byte {
	var out []byte
	for _, cert := range certs {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: certificateLabel, Bytes: cert.Raw})...)
	}
	return out
}

// ParseCertificates reads the certificates in data, of which there must be at
// least one, and ignores everything else.
func ParseCertificates(data []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block := range blocks(data) {
		if block.Type != certificateLabel {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, notFound("certificate", data)
	}
	return certs, nil
}
