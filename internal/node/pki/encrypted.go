package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/youmark/pkcs8"
)

const encryptedKeyLabel = "ENCRYPTED PRIVATE KEY"

var errWrongPassphrase = errors.New("the passphrase is wrong, or the key is damaged")

func isEncrypted(block *pem.Block) bool {
	return block.Type == encryptedKeyLabel || block.Headers["DEK-Info"] != ""
}

// DecryptKey is ParseKey for a key that may be encrypted, as PKCS #8 or in OpenSSL's
// traditional way. The passphrase is the first line of passphraseFile, as for OpenSSL.
func DecryptKey(data, passphraseFile []byte) (crypto.Signer, error) {
	block, err := firstKey(data)
	if err != nil {
		return nil, err
	}
	if !isEncrypted(block) {
		return parseKeyDER(block.Bytes)
	}
	line, _, _ := bytes.Cut(passphraseFile, []byte("\n"))
	if len(line) == 0 {
		return nil, errors.New("the first line of the passphrase file is empty")
	}
	key, err := decrypt(block, line)
	// OpenSSL takes what a Windows editor adds as part of the passphrase, so the line is tried with and without it.
	cleaned := bytes.TrimSuffix(bytes.TrimPrefix(line, []byte(byteOrderMark)), []byte("\r"))
	if err != nil && len(cleaned) < len(line) {
		key, err = decrypt(block, cleaned)
	}
	if errors.Is(err, errWrongPassphrase) && len(bytes.TrimSpace(cleaned)) < len(cleaned) {
		return nil, fmt.Errorf("%w; the passphrase's line starts or ends with a space, which counts as part of it", err)
	}
	return key, err
}

func decrypt(block *pem.Block, passphrase []byte) (crypto.Signer, error) {
	if block.Type == encryptedKeyLabel {
		return decryptPKCS8(block.Bytes, passphrase)
	}
	der, err := x509.DecryptPEMBlock(block, passphrase) //nolint:staticcheck // The format is weak, but existing CAs use it.
	if err != nil && strings.Contains(err.Error(), "unknown encryption mode") {
		return nil, unsupportedEncryption(err)
	}
	if err != nil {
		return nil, errWrongPassphrase
	}
	// The format has no checksum, so a wrong passphrase may also show only here.
	key, err := parseKeyDER(der)
	if err != nil {
		return nil, errWrongPassphrase
	}
	return key, nil
}

func decryptPKCS8(der, passphrase []byte) (signer crypto.Signer, err error) {
	defer func() {
		// The library panics on a ciphertext or an IV of the wrong length.
		if recover() != nil {
			signer, err = nil, errWrongPassphrase
		}
	}()
	registerPBKDF2()
	key, _, err := pkcs8.ParsePrivateKey(der, passphrase)
	if err != nil && strings.Contains(err.Error(), "supported") {
		return nil, unsupportedEncryption(err)
	}
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return nil, errWrongPassphrase
	}
	return signer, nil
}

func unsupportedEncryption(cause error) error {
	return fmt.Errorf("the key's encryption is not supported (%w); convert it with `openssl pkcs8 -topk8 -v2 aes256`", cause)
}
