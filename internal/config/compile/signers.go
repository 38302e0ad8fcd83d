package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/pki"
	"nodectl/internal/remote/bootstrap"
	"nodectl/internal/remote/keystore"
	"nodectl/internal/storage/content"
	"nodectl/tasks/cert"
)

// signer resolves what a certificate names as its signer.
func (s *certificateSection) signer(ctx context.Context, of *spec.Certificate) (cert.Signer, error) {
	named := of.Signer
	switch {
	case named == nil:
		return cert.Signer{}, nil
	case named.Bootstrap != "":
		return s.bootstrapSigner(ctx, named, of.Name)
	}
	ca := s.byName[named.Name]
	if named.Cert != "" {
		if ca = s.byPath[named.Cert]; ca == nil || ca.Key != named.Key {
			return cert.Signer{Cert: named.Cert, Key: named.Key, PassphraseFile: named.PassphraseFile}, nil
		}
	}
	switch {
	case ca == nil:
		return s.storedSigner(ctx, named.Name)
	case named.PassphraseFile != "":
		return cert.Signer{}, fmt.Errorf("its signer is the certificate %s of this spec, whose key is not encrypted; remove passphraseFile", ca.Name)
	case ca == of:
		return cert.Signer{}, errors.New("it names itself as its signer; a CA with no `signer` signs itself")
	case ca.Type != string(pki.CA):
		return cert.Signer{}, fmt.Errorf("its signer %s is not of type ca", ca.Name)
	}
	return cert.Signer{Name: ca.Name, Task: certID(ca.Name), Cert: ca.Cert, Key: ca.Key}, nil
}

// storedSigner keeps the CA's key with the spec, so that renewal outlasts an outage
// of the key store. That is no gain to a node that can read the key anyway, but an
// image goes to nodes that may not, and so does not get it.
func (s *certificateSection) storedSigner(ctx context.Context, name string) (cert.Signer, error) {
	signer := cert.Signer{Name: name}
	if s.store == nil {
		return signer, fmt.Errorf("its signer %s is no certificate of this spec, and there is no cluster.keyStore to look in", name)
	}
	keyset, err := s.store.Keypair(ctx, name)
	if err != nil {
		return signer, unlessPassedOver(err)
	}
	signer.KeyStore, signer.Stored = s.spec.Cluster.KeyStore, s.host.Content.Add(keyset.Trusted)
	if !s.host.Offline {
		signer.StoredKey = s.host.Content.Add(keyset.Key)
	}
	return signer, nil
}

// bootstrapSigner takes only certificates from the key store.
func (s *certificateSection) bootstrapSigner(ctx context.Context, named *spec.Signer, ownName string) (cert.Signer, error) {
	signer := cert.Signer{Bootstrap: named.Bootstrap, Name: cmp.Or(named.Name, ownName), Cert: named.Cert}
	if signer.Cert != "" {
		return signer, nil
	}
	if s.store == nil {
		return signer, errors.New("kops-controller is trusted only by the cluster's CA: set cluster.keyStore, or give the signer a `cert` with the CA's path")
	}
	var err error
	if signer.BootstrapCA, err = s.trusted(ctx, bootstrap.ClusterCAs()); err == nil {
		signer.Stored, err = s.trusted(ctx, bootstrap.Signers(signer.Name))
	}
	return signer, unlessPassedOver(err)
}

// trusted returns the certificates of the first of names that the key store has.
func (s *certificateSection) trusted(ctx context.Context, names []string) (content.Digest, error) {
	var missing []error
	for _, name := range names {
		keyset, err := s.store.Certificates(ctx, name)
		if err == nil {
			return s.host.Content.Add(keyset.Trusted), nil
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return "", err
		}
		missing = append(missing, err)
	}
	return "", errors.Join(missing...)
}

func unlessPassedOver(err error) error {
	if errors.Is(err, keystore.ErrPassedOver) {
		return nil
	}
	return err
}
