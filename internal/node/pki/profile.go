package pki

import (
	"crypto/x509"
	"slices"
	"strings"
)

// Type is what a certificate may be used for.
type Type string

// The types of certificate.
const (
	CA           Type = "ca"
	Client       Type = "client"
	Server       Type = "server"
	ClientServer Type = "clientServer"
)

// Profile is what a certificate says of its holder. Its lists are sorted.
type Profile struct {
	Type          Type     `json:"type,omitempty"`
	CommonName    string   `json:"commonName,omitempty"`
	Organizations []string `json:"organizations,omitempty"`
	AltNames      []string `json:"altNames,omitempty"`
}

// ProfileOf reads a certificate's profile. Type is empty if it is none of the four.
func ProfileOf(cert *x509.Certificate) Profile {
	names := slices.Concat(cert.DNSNames, cert.EmailAddresses)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	return NewProfile(typeOf(cert), cert.Subject.CommonName, cert.Subject.Organization, names)
}

// NewProfile puts names in the one form in which they are compared.
func NewProfile(kind Type, commonName string, organizations, altNames []string) Profile {
	var names []string
	for _, name := range altNames {
		if name = normalAltName(strings.TrimSpace(name)); name != "" {
			names = append(names, name)
		}
	}
	return Profile{Type: kind, CommonName: commonName, Organizations: sortedSet(organizations), AltNames: sortedSet(names)}
}

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func typeOf(cert *x509.Certificate) Type {
	client := slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	server := slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	switch {
	case cert.IsCA:
		return CA
	case client && server:
		return ClientServer
	case client:
		return Client
	case server:
		return Server
	}
	return ""
}

// Subject formats the profile's names for output.
func (p Profile) Subject() string {
	subject := "CN=" + p.CommonName
	for _, organization := range p.Organizations {
		subject += ", O=" + organization
	}
	return subject
}
