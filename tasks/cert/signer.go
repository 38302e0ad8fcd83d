package cert

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/pki"
	"nodectl/internal/remote/keystore"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// authority is what Diff knows of a signer.
type authority struct {
	// certFacts are those of the certificate that signs, and of the file that holds it.
	certFacts
	// accepted are the pki.AuthorityID of the CAs whose signature is accepted.
	accepted []string
	// appended is the hash of what `chain` adds to a certificate.
	appended content.Digest
}

func (s Signer) label() string { return cmp.Or(s.Cert, s.Name) }

// accepts returns those of a signer's certificates whose signature is accepted.
// Which one kops-controller signs with is its own choice.
func (s Signer) accepts(certs []*x509.Certificate) []*x509.Certificate {
	if s.Bootstrap != "" {
		return certs
	}
	return certs[:1]
}

// chain returns what is appended to a certificate. The other certificates of a
// keyset are the primary one's peers, not its signers.
func (s Signer) chain(certs []*x509.Certificate) []*x509.Certificate {
	if s.Stored != "" {
		return s.accepts(certs)
	}
	return certs
}

func (s Signer) authority(certs []*x509.Certificate) authority {
	a := authority{certFacts: factsOf(certs), appended: sum(s.chain(certs))}
	for _, ca := range s.accepts(certs) {
		a.accepted = append(a.accepted, pki.AuthorityID(ca))
	}
	return a
}

// signedBy returns the pki.AuthorityID of the CA that issued cert, if it is among cas.
func signedBy(cert *x509.Certificate, cas []*x509.Certificate) string {
	if i := slices.IndexFunc(cas, func(ca *x509.Certificate) bool { return pki.SignedBy(cert, ca) }); i >= 0 {
		return pki.AuthorityID(cas[i])
	}
	return ""
}

// upstreamSigner returns the state that this run gives the signer, if it changes
// it, or reports that the signer cannot be known until earlier work is done.
func (d *Desired) upstreamSigner(s tasks.Situation, unreadable bool) (to *state, wait bool) {
	for _, up := range s.Upstream {
		path := up.ID.Name()
		switch {
		case up.ID == d.Signer.Task && up.To != nil:
			return asState(up.To), false
		case up.ID == d.Signer.Task:
			wait = true
		case d.Signer.Cert == "" || d.Signer.Task != "":
		case up.ID.Kind() == "file":
			wait = wait || path == d.Signer.Cert || path == d.Signer.Key || path == d.Signer.PassphraseFile || unreadable && strings.HasPrefix(d.Signer.Cert, path+"/")
		default:
			// A mount or a unit may provide the signer's files.
			wait = wait || unreadable
		}
	}
	return nil, wait && !s.Final
}

// signerCertificates reads a signer's certificates, none of its key.
func (k *Kind) signerCertificates(ctx context.Context, signer Signer) ([]*x509.Certificate, error) {
	data, err := k.material(ctx, signer.Stored, signer.Cert)
	var certs []*x509.Certificate
	if err == nil {
		certs, err = pki.ParseCertificates(data)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the signer %s: %w", signer.label(), err)
	case !pki.CanSign(certs[0]):
		return nil, fmt.Errorf("the signer %s is not a CA", signer.label())
	}
	return certs, nil
}

// signerKey reads the key of a signer that is not kops-controller.
func (k *Kind) signerKey(ctx context.Context, signer Signer) (crypto.Signer, error) {
	if signer.KeyStore != "" && signer.StoredKey == "" {
		keyset, err := keystore.New(k.host, k.fetcher, signer.KeyStore).Keypair(ctx, signer.Name)
		if err != nil {
			return nil, err
		}
		return pki.ParseKey(keyset.Key)
	}
	key, err := k.decryptedKey(ctx, signer)
	if errors.Is(err, pki.ErrEncrypted) {
		err = fmt.Errorf("%w; give the signer a `passphraseFile`", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the signer's key %s: %w", cmp.Or(signer.Key, signer.Name), err)
	}
	return key, nil
}

func (k *Kind) decryptedKey(ctx context.Context, signer Signer) (crypto.Signer, error) {
	data, err := k.material(ctx, signer.StoredKey, signer.Key)
	if err != nil {
		return nil, err
	}
	if signer.PassphraseFile == "" {
		return pki.ParseKey(data)
	}
	passphrase, err := k.material(ctx, "", signer.PassphraseFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read its passphrase from %s: %w", signer.PassphraseFile, err)
	}
	return pki.DecryptKey(data, passphrase)
}

func (k *Kind) key(ctx context.Context, digest content.Digest) (crypto.Signer, error) {
	data, err := k.material(ctx, digest, "")
	if err != nil {
		return nil, err
	}
	return pki.ParseKey(data)
}

func (k *Kind) certificates(ctx context.Context, digest content.Digest) ([]*x509.Certificate, error) {
	data, err := k.material(ctx, digest, "")
	if err != nil {
		return nil, fmt.Errorf("cannot read a certificate: %w", err)
	}
	return pki.ParseCertificates(data)
}
