package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Backdate is how long before its issue a certificate is valid, for peers whose clocks are behind.
const Backdate = 48 * time.Hour

// Request is a certificate to be made.
type Request struct {
	Profile
	Public   crypto.PublicKey
	Now      time.Time
	Validity time.Duration
	// Renews is the CA certificate being replaced, if any. Its subject, key ID
	// and constraints carry over, so that what it signed stays valid.
	Renews *x509.Certificate
}

// Issuer signs. With no Cert, the certificate is self-signed.
type Issuer struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// Issue makes a certificate that ends no later than its issuer's.
func (i Issuer) Issue(request Request) (*x509.Certificate, error) {
	template := request.template()
	parent := template
	if i.Cert != nil {
		if err := i.check(request.Now); err != nil {
			return nil, err
		}
		if parent = i.Cert; template.NotAfter.After(parent.NotAfter) {
			template.NotAfter = parent.NotAfter
		}
		// The library leaves this out where both subjects are the same, and
		// OpenSSL then takes the certificate for a self-signed one.
		template.AuthorityKeyId = parent.SubjectKeyId
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, request.Public, i.Key)
	if err != nil {
		return nil, fmt.Errorf("cannot sign: %w", err)
	}
	return x509.ParseCertificate(der)
}

func (i Issuer) check(now time.Time) error {
	switch {
	case !CanSign(i.Cert):
		return errors.New("the signer is not a CA")
	case !Matches(i.Cert, i.Key):
		return errors.New("the signer's key does not belong to its certificate")
	case !now.Before(i.Cert.NotAfter):
		return fmt.Errorf("the signer expired at %s", i.Cert.NotAfter.Format(time.RFC3339))
	}
	return nil
}

// CanSign reports whether cert may sign certificates.
func CanSign(cert *x509.Certificate) bool {
	return cert.IsCA && (cert.KeyUsage == 0 || cert.KeyUsage&x509.KeyUsageCertSign != 0)
}

// SignedBy reports whether ca issued cert, whatever the time.
func SignedBy(cert, ca *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, ca.RawSubject) &&
		ca.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// template leaves the serial number to the library, which draws it at random.
func (r Request) template() *x509.Certificate {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.CommonName, Organization: r.Organizations},
		NotBefore:             r.Now.Add(-Backdate),
		NotAfter:              r.Now.Add(r.Validity),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
	}
	for _, name := range r.AltNames {
		addAltName(template, name)
	}
	if r.Type == CA {
		template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	}
	if r.Type == Client || r.Type == ClientServer {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	if r.Type == Server || r.Type == ClientServer {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		// Only RSA can encipher a key.
		if _, ok := r.Public.(*rsa.PublicKey); ok {
			template.KeyUsage |= x509.KeyUsageKeyEncipherment
		}
	}
	if old := r.Renews; old != nil {
		template.RawSubject, template.SubjectKeyId = old.RawSubject, old.SubjectKeyId
		template.ExtraExtensions = slices.DeleteFunc(slices.Clone(old.Extensions), func(e pkix.Extension) bool {
			authorityKeyID := asn1.ObjectIdentifier{2, 5, 29, 35}
			return e.Id.Equal(authorityKeyID)
		})
	}
	return template
}
