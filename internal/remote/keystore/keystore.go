// Package keystore reads CAs from a kops key store, or from PEM files laid out beside each other.
package keystore

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"nodectl/internal/node/host"
	"nodectl/internal/node/pki"
	"nodectl/internal/remote/fetch"
)

// Keyset is one name's material, in PEM form.
type Keyset struct {
	// Certificate is the primary one, and Key its key.
	Certificate, Key []byte
	// Trusted holds every certificate that has not been distrusted, the primary one first.
	Trusted []byte
}

// Store is a folder or an s3:// prefix. It is not safe for concurrent use.
type Store struct {
	host     *host.Host
	fetcher  *fetch.Fetcher
	location string
	read     map[string]answer
}

type answer struct {
	data []byte
	err  error
}

// New returns the store at a location. It does no I/O.
func New(h *host.Host, fetcher *fetch.Fetcher, location string) *Store {
	return &Store{host: h, fetcher: fetcher, location: strings.TrimSuffix(location, "/"), read: map[string]answer{}}
}

// Certificates returns a keyset with no Key. A name that is not there is
// fs.ErrNotExist, and one that may not be read fs.ErrPermission.
func (s *Store) Certificates(ctx context.Context, name string) (*Keyset, error) {
	certs, err := s.certificates(ctx, name)
	if err != nil {
		return nil, s.cannotRead(name, err)
	}
	return keysetOf(certs), nil
}

// Keypair returns a keyset with its Key.
func (s *Store) Keypair(ctx context.Context, name string) (*Keyset, error) {
	certs, err := s.certificates(ctx, name)
	if err != nil {
		return nil, s.cannotRead(name, err)
	}
	keyset := keysetOf(certs)
	if keyset.Key, err = s.keyFor(ctx, name, certs[0]); err != nil {
		return nil, s.cannotRead("the key of "+name, err)
	}
	return keyset, nil
}

func keysetOf(certs []*x509.Certificate) *Keyset {
	return &Keyset{Certificate: pki.EncodeCertificates(certs[0]), Trusted: pki.EncodeCertificates(certs...)}
}

func (s *Store) cannotRead(what string, err error) error {
	return fmt.Errorf("cannot read %s from the key store %s: %w", what, fetch.Redact(s.location), err)
}

// certificates prefers private/, the only place that today's kops keeps current.
func (s *Store) certificates(ctx context.Context, name string) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	err := s.search(ctx, name, []string{"private/" + name + bundleName, "issued/" + name + bundleName, name + ".crt"}, func(items []item) bool {
		for _, it := range items {
			if it.cert != nil {
				certs = append(certs, it.cert)
			}
		}
		return len(certs) > 0
	})
	return certs, err
}

// keyFor matches by public key, since the two bundles of an old store need not agree on IDs.
func (s *Store) keyFor(ctx context.Context, name string, cert *x509.Certificate) ([]byte, error) {
	var found []byte
	err := s.search(ctx, name, []string{"private/" + name + bundleName, name + ".key"}, func(items []item) bool {
		return slices.ContainsFunc(items, func(it item) bool {
			key, err := pki.ParseKey(it.key)
			found = it.key
			return err == nil && pki.Matches(cert, key)
		})
	})
	return found, err
}

const bundleName = "/keyset.yaml"

// search passes the items of each path to take, until that returns true. It skips
// only paths that are missing or forbidden: after a temporary failure, a later path
// could give an outdated answer.
func (s *Store) search(ctx context.Context, name string, paths []string, take func([]item) bool) error {
	if name == "" || name == ".." || strings.ContainsAny(name, "/?#%") {
		return errors.New("that is not the name of a keyset")
	}
	var nearest error
	for _, path := range paths {
		items, err := s.items(ctx, path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case forbidden(err):
			nearest = cmp.Or(nearest, fmt.Errorf("%w: %s", fs.ErrPermission, path))
		case err != nil:
			return err
		case take(items):
			return nil
		default:
			nearest = fmt.Errorf("%s lacks it, or has one that does not belong with the certificate", path)
		}
	}
	return cmp.Or(nearest, fmt.Errorf("%w: tried %s", fs.ErrNotExist, strings.Join(paths, ", ")))
}

// forbidden reports whether access was denied. S3 also says that of a missing
// object, if the caller may not list the bucket.
func forbidden(err error) bool {
	refusal, ok := errors.AsType[*awshttp.ResponseError](err)
	return errors.Is(err, fs.ErrPermission) || ok && refusal.HTTPStatusCode() == http.StatusForbidden
}

func (s *Store) items(ctx context.Context, path string) ([]item, error) {
	file, known := s.read[path]
	if !known {
		s.host.Diagnostics.MarkVolatile()
		file.data, file.err = s.fetcher.Read(ctx, s.location+"/"+path, pki.MaxPEM)
		s.read[path] = file
	}
	if file.err != nil {
		return nil, file.err
	}
	items, err := parse(path, file.data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return items, nil
}

func parse(path string, data []byte) ([]item, error) {
	switch {
	case strings.HasSuffix(path, bundleName):
		return parseBundle(data)
	case strings.HasSuffix(path, ".key"):
		_, err := pki.ParseKey(data)
		if errors.Is(err, pki.ErrEncrypted) {
			err = fmt.Errorf("%w; a key store has no passphrase, so name the signer as {cert, key, passphraseFile}", err)
		}
		return []item{{key: data}}, err
	}
	certs, err := pki.ParseCertificates(data)
	items := make([]item, len(certs))
	for i, cert := range certs {
		items[i].cert = cert
	}
	return items, err
}
