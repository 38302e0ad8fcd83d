package pki

import (
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

// IsAltName reports whether name is an IP address, a URI, an e-mail address or a DNS name that a certificate can hold.
func IsAltName(name string) bool {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Zone() == ""
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return false
	}
	if uri, ok := parseURI(name); ok {
		return uri.Host == "" || net.ParseIP(uri.Hostname()) != nil || isDNSName(uri.Hostname())
	}
	if mailbox, domain, ok := strings.Cut(name, "@"); ok {
		return mailbox != "" && !strings.ContainsAny(mailbox, `()<>[]:;\,"`) && isDNSName(domain)
	}
	// A name of four numbers is a mistyped IP address.
	looksLikeIP := strings.Trim(name, "0123456789.") == "" && strings.Count(name, ".") == 3
	return !looksLikeIP && len(name) <= maxDNSName && isDNSName(strings.TrimPrefix(name, "*."))
}

const maxDNSName, maxDNSLabel = 253, 63

func isDNSName(name string) bool {
	for label := range strings.SplitSeq(strings.ToLower(name), ".") {
		if label == "" || len(label) > maxDNSLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
			return false
		}
	}
	return true
}

// parseURI requires a host or a URN, so that host:443 and OpenSSL's DNS:host are not taken for URIs.
func parseURI(name string) (*url.URL, bool) {
	uri, err := url.Parse(name)
	return uri, err == nil && (uri.Scheme != "" && uri.Host != "" || uri.Scheme == "urn" && uri.Opaque != "")
}

// normalAltName returns the spelling in which names are compared. Case matters in a URI and before an @.
func normalAltName(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Unmap().String()
	}
	if uri, ok := parseURI(name); ok {
		return uri.String()
	}
	if mailbox, domain, ok := strings.Cut(name, "@"); ok {
		return mailbox + "@" + strings.ToLower(domain)
	}
	return strings.ToLower(name)
}

func addAltName(template *x509.Certificate, name string) {
	uri, isURI := parseURI(name)
	switch ip := net.ParseIP(name); {
	case ip != nil:
		template.IPAddresses = append(template.IPAddresses, ip)
	case isURI:
		template.URIs = append(template.URIs, uri)
	case strings.Contains(name, "@"):
		template.EmailAddresses = append(template.EmailAddresses, name)
	default:
		template.DNSNames = append(template.DNSNames, name)
	}
}
