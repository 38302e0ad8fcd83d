// Package cert is the kind of task that keeps a certificate and its key.
//
// Diff needs no private key, and only notes what has to be made. Prepare makes
// it, so a plan makes no key and asks no signer.
package cert

import (
	"time"

	"nodectl/internal/node/pki"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Desired is a CA or a leaf. With no Key, it is instead a copy of the signer's
// certificates at Cert: a task of its own, since several leaves may share it.
type Desired struct {
	pki.Profile
	// KeyType is empty where it was left out.
	KeyType pki.KeyType `json:"keyType,omitempty"`
	// Validity and RenewBefore are zero for their defaults.
	Validity    time.Duration `json:"validity,omitempty"`
	RenewBefore time.Duration `json:"renewBefore,omitempty"`
	// Signer is zero for a CA that signs itself.
	Signer Signer `json:"signer,omitzero"`
	// Chain appends the signer's certificate to Cert.
	Chain bool `json:"chain,omitempty"`

	// Cert and Key are equal where one file holds both.
	Cert  Place  `json:"cert"`
	Key   Place  `json:"key,omitzero"`
	Owner string `json:"owner,omitempty"`
	Group string `json:"group,omitempty"`
}

// Place is where a file goes.
type Place struct {
	Path string `json:"path"`
	Mode uint32 `json:"mode"`
}

// Signer is a CA. Its certificates are at Cert or else in Stored.
type Signer struct {
	// Name is what it is called in the spec, in the key store, or by Bootstrap.
	Name string `json:"name,omitempty"`
	// Task is the certificate that writes Cert and Key, if one does.
	Task tasks.ID `json:"task,omitempty"`
	Cert string   `json:"cert,omitempty"`
	Key  string   `json:"key,omitempty"`
	// PassphraseFile is read only to sign. Its content is never stored.
	PassphraseFile string `json:"passphraseFile,omitempty"`

	// Stored holds the trusted certificates of a keyset, the primary one first.
	Stored content.Digest `json:"stored,omitempty"`
	// StoredKey is the primary key. Where it is left out, KeyStore is asked for it.
	StoredKey content.Digest `json:"storedKey,omitempty"`
	KeyStore  string         `json:"keyStore,omitempty"`

	// Bootstrap is the URL of a kops-controller that signs in the CA's place.
	Bootstrap string `json:"bootstrap,omitempty"`
	// BootstrapCA verifies that server. Where it is left out, the signer's certificates do.
	BootstrapCA content.Digest `json:"bootstrapCA,omitempty"`
}

// Content lists what was read from a key store.
func (d *Desired) Content() []content.Digest {
	return present(d.Signer.Stored, d.Signer.StoredKey, d.Signer.BootstrapCA)
}

func (d *Desired) isCopy() bool       { return d.Key.Path == "" }
func (d *Desired) combined() bool     { return !d.isCopy() && d.Cert.Path == d.Key.Path }
func (d *Desired) selfSigned() bool   { return d.Signer == Signer{} }
func (d *Desired) bootstrapped() bool { return d.Signer.Bootstrap != "" }

// newKeyType is the type of the next key.
func (d *Desired) newKeyType() pki.KeyType {
	switch {
	case d.KeyType != "":
		return d.KeyType
	case d.bootstrapped():
		// The protocol labels every key as RSA.
		return pki.RSA2048
	}
	return pki.ECDSAP256
}

// takesKey reports whether a key of this type satisfies the entry. A CA without a
// keyType accepts any, since it cannot simply be given another key.
func (d *Desired) takesKey(keyType pki.KeyType) bool {
	return keyType == d.newKeyType() || d.Type == pki.CA && d.KeyType == ""
}
