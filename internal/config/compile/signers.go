package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/pki"
	"nodectl/internal/remote/bootstrap"
	"nodectl/internal/remote/fetch"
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
// of the key store. A live node can read the key anyway. An image may reach nodes
// that must not have it, so the key is not kept under --root.
func (s *certificateSection) storedSigner(ctx context.Context, name string) (cert.Signer, error) {
	signer := cert.Signer{Name: name}
	if s.store == nil {
		return signer, fmt.Errorf("its signer %s is no certificate of this spec, and there is no cluster.keyStore to look in", name)
	}
	keyset, err := s.store.Keypair(ctx, name)
	if errors.Is(err, fs.ErrPermission) {
		return signer, fmt.Errorf("%w; signing on the node takes the CA's key, so give access to private/ only to a node that may hold it, and let others ask kops-controller", err)
	}
	if err != nil {
		return signer, unlessSkipped(err)
	}
	signer.KeyStore, signer.Stored = s.spec.Cluster.KeyStore, s.host.Content.Add(keyset.Trusted)
	if !s.host.Offline {
		signer.StoredKey = s.host.Content.Add(keyset.Key)
	}
	return signer, nil
}

// bootstrapSigner needs only certificates, never a key.
func (s *certificateSection) bootstrapSigner(ctx context.Context, named *spec.Signer, ownName string) (cert.Signer, error) {
	signer := cert.Signer{Bootstrap: named.Bootstrap, Name: cmp.Or(named.Name, ownName), Cert: named.Cert}
	if signer.Cert != "" {
		return signer, nil
	}
	var err error
	if signer.BootstrapCA, err = s.trusted(ctx, bootstrap.ClusterCAs()); err == nil {
		signer.Stored, err = s.trusted(ctx, bootstrap.Signers(signer.Name))
	}
	return signer, unlessSkipped(err)
}

// caAdvice steers users away from the obvious cure for a forbidden key store.
const caAdvice = "give kops' nodeupconfig.yaml and kube_env.yaml with -f, or set cluster.keyStore to a local folder that holds NAME.crt"

// trusted returns the certificates of the first of names that cluster.cas has, or else the key store.
func (s *certificateSection) trusted(ctx context.Context, names []string) (content.Digest, error) {
	for _, name := range names {
		if cluster := s.spec.Cluster; cluster != nil && cluster.CAs[name] != "" {
			certs, err := pki.ParseCertificates([]byte(cluster.CAs[name]))
			return s.host.Content.Add(pki.EncodeCertificates(certs...)), err
		}
	}
	if s.store == nil {
		return "", fmt.Errorf("asking kops-controller needs the certificate of the CA %s: %s, or give the signer a `cert` with the CA's path", names[0], caAdvice)
	}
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
	if i := slices.IndexFunc(missing, func(err error) bool { return errors.Is(err, fs.ErrPermission) }); i >= 0 {
		return "", fmt.Errorf("%w; do not give this node access to private/, which holds the CAs' keys: it needs only certificates, so %s", missing[i], caAdvice)
	}
	return "", errors.Join(missing...)
}

func unlessSkipped(err error) error {
	if errors.Is(err, fetch.ErrNoNetwork) {
		return nil
	}
	return err
}
