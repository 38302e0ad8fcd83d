package fetch

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"nodectl/internal/node/pki"
)

// access is what a private web server needs. The zero value suits a public one.
type access struct {
	headers map[string]string
	// cas are trusted beside the system's.
	cas []*x509.Certificate
}

func accessOf(source Source) (access, error) {
	a := access{headers: source.Headers}
	if source.CA == "" {
		return a, nil
	}
	name, text := "the ca", []byte(source.CA)
	var err error
	if !pki.IsPEM(source.CA) {
		name = "the ca " + source.CA
		text, err = readPEMFile(source.CA)
	}
	if err == nil {
		a.cas, err = pki.ParseCertificates(text)
	}
	if err != nil {
		return a, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return a, nil
}

func readPEMFile(path string) ([]byte, error) {
	file, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, pki.MaxPEM))
}

// transport returns shared, or a copy of it that also trusts the source's CAs.
// The system's CAs stay, since private servers often redirect to public storage.
func (a access) transport(shared *http.Transport) *http.Transport {
	if len(a.cas) == 0 {
		return shared
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, ca := range a.cas {
		roots.AddCert(ca)
	}
	own := newTransport()
	own.TLSClientConfig, own.DisableKeepAlives = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, true
	return own
}

func (a access) addHeaders(request *http.Request) {
	for name, value := range a.headers {
		if strings.EqualFold(name, "Host") {
			request.Host = value
		} else {
			request.Header.Set(name, value)
		}
	}
}

// withholdHeaders keeps the headers from any other server that a redirect leads to. net/http
// does that only for a few well-known headers, and trusts subdomains and other ports.
func (a access) withholdHeaders(redirected *http.Request, first *url.URL) {
	if sameServer(first, redirected.URL) {
		return
	}
	for name := range a.headers {
		redirected.Header.Del(name)
	}
	redirected.Host = ""
}

// sameServer also accepts the step from http to https on the usual ports.
func sameServer(from, to *url.URL) bool {
	endpoint := func(u *url.URL) string {
		if u.Scheme == "https" {
			return "https:" + cmp.Or(u.Port(), "443")
		}
		return "http:" + cmp.Or(u.Port(), "80")
	}
	upgraded := endpoint(from) == "http:80" && endpoint(to) == "https:443"
	return strings.EqualFold(from.Hostname(), to.Hostname()) && (endpoint(from) == endpoint(to) || upgraded)
}
