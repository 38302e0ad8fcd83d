package keystore

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"nodectl/internal/node/pki"
)

// bundle is a kops keyset.yaml.
type bundle struct {
	Kind string `yaml:"kind"`
	Spec struct {
		PrimaryID string `yaml:"primaryId"`
		Keys      []struct {
			ID         string `yaml:"id"`
			Public     string `yaml:"publicMaterial"`
			Private    string `yaml:"privateMaterial"`
			Distrusted string `yaml:"distrustTimestamp"`
		} `yaml:"keys"`
	} `yaml:"spec"`
}

// item is a certificate, a key in PEM form, or both.
type item struct {
	cert *x509.Certificate
	key  []byte
}

// lineInError finds the only part of a YAML error that is safe to show.
var lineInError = regexp.MustCompile(`line \d+`)

// parseBundle returns the trusted items: the primary one, then the others from
// the largest ID down. Its errors quote nothing from data, which holds keys.
func parseBundle(data []byte) ([]item, error) {
	var b bundle
	if err := yaml.Unmarshal(data, &b); err != nil {
		return nil, fmt.Errorf("it is not a kops Keyset: %s is not the YAML that kops writes", cmp.Or(lineInError.FindString(err.Error()), "its text"))
	}
	if b.Kind != "Keyset" {
		return nil, errors.New("it is not a kops Keyset: it lacks `kind: Keyset`")
	}
	type ranked struct {
		item
		id      *big.Int
		primary int
	}
	var found []ranked
	for _, key := range b.Spec.Keys {
		id, numeric := parseID(key.ID)
		if !numeric || key.Distrusted != "" {
			continue
		}
		decoded, err := decodeItem(key.Public, key.Private)
		if err != nil {
			return nil, fmt.Errorf("item %s: %w", id, err)
		}
		entry := ranked{item: decoded, id: id}
		if key.ID == b.Spec.PrimaryID {
			entry.primary = 1
		}
		found = append(found, entry)
	}
	if len(found) == 0 {
		return nil, errors.New("it has no trusted item")
	}
	slices.SortStableFunc(found, func(a, b ranked) int { return cmp.Or(b.primary-a.primary, b.id.Cmp(a.id)) })
	items := make([]item, len(found))
	for i := range found {
		items[i] = found[i].item
	}
	return items, nil
}

// parseID reads a decimal number, which is too long for 64 bits.
func parseID(id string) (*big.Int, bool) {
	const longest = 100
	if len(id) > longest {
		return nil, false
	}
	return new(big.Int).SetString(id, 10)
}

func decodeItem(public, private string) (item, error) {
	certPEM, certErr := base64.StdEncoding.DecodeString(public)
	keyPEM, keyErr := base64.StdEncoding.DecodeString(private)
	if certErr != nil || keyErr != nil {
		return item{}, errors.New("its material is not base64")
	}
	if len(certPEM) == 0 {
		return item{key: keyPEM}, nil
	}
	certs, err := pki.ParseCertificates(certPEM)
	if err != nil {
		return item{}, err
	}
	return item{cert: certs[0], key: keyPEM}, nil
}
