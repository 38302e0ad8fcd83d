// Package agefile decrypts files that were encrypted with age.
package agefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
)

// HostKey is the default identity. Every node that runs sshd has one, and ssh-keyscan tells its recipient.
const HostKey = "/etc/ssh/ssh_host_ed25519_key"

// Identity is the private keys of one file.
type Identity struct {
	path string
	keys []age.Identity
}

// ReadIdentity reads age keys, or an SSH key without a passphrase.
func ReadIdentity(path string) (*Identity, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key to decrypt with; name one with --identity: %w", err)
	}
	identity := &Identity{path: path}
	if key, sshErr := agessh.ParseIdentity(data); sshErr == nil {
		identity.keys = []age.Identity{key}
	} else if identity.keys, err = age.ParseIdentities(bytes.NewReader(data)); err != nil {
		// The library's message may quote the file.
		return nil, fmt.Errorf("%s is not a private age key, nor a private ed25519 or RSA key of SSH without a passphrase", path)
	}
	return identity, nil
}

// Check fails unless data starts as an age file does.
func Check(data []byte) error {
	if !bytes.HasPrefix(data, []byte("age-encryption.org/")) && !isArmored(data) {
		return errors.New("it is not encrypted with age; encrypt it with `age -R RECIPIENTS`")
	}
	return nil
}

func isArmored(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte(armor.Header)) }

// Decrypt takes a binary or an armored file.
func (i *Identity) Decrypt(data []byte) ([]byte, error) {
	if err := Check(data); err != nil {
		return nil, err
	}
	var encrypted io.Reader = bytes.NewReader(data)
	if isArmored(data) {
		encrypted = armor.NewReader(encrypted)
	}
	plain, err := age.Decrypt(encrypted, i.keys...)
	if _, notOurs := errors.AsType[*age.NoIdentityMatchError](err); notOurs {
		return nil, fmt.Errorf("it is not encrypted for %s; add that key's public half to its recipients, or name another key with --identity", i.path)
	}
	if err == nil {
		data, err = io.ReadAll(plain)
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return data, nil
}
