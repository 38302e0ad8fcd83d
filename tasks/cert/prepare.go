package cert

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/node/pki"
	"nodectl/internal/remote/bootstrap"
	"nodectl/tasks"
)

// Prepare makes the key and the certificate that Diff ordered, in the content store alone.
func (k *Kind) Prepare(ctx context.Context, op tasks.Op) (tasks.Prepared, error) {
	to := *asState(op.To)
	want, _ := op.Want.(*Desired)
	if to.order == nil || want == nil {
		return tasks.Prepared{To: op.To}, nil
	}
	p := &preparation{Kind: k, want: want, order: to.order, to: &to}
	to.order = nil
	warnings, err := p.run(ctx)
	if err != nil {
		return tasks.Prepared{}, err
	}
	if len(warnings) > 0 && len(to.Former) == 0 && to.Same(op.From) {
		return tasks.Prepared{Warnings: warnings}, nil
	}
	k.prepared.Store(op.ID, &to)
	return tasks.Prepared{To: &to, Warnings: warnings}, nil
}

// preparation fills in one state.
type preparation struct {
	*Kind
	want  *Desired
	order *order
	to    *state

	signer      Signer
	signerCerts []*x509.Certificate
}

func (p *preparation) run(ctx context.Context) (warnings []string, err error) {
	if err := p.findSigner(ctx); err != nil {
		return nil, err
	}
	if p.want.isCopy() {
		p.setCertificates(p.signerCerts, certFacts{})
		return nil, nil
	}
	if from := p.order.keyFrom; from != nil {
		p.to.Key.Digest = from.Key.Digest
	}
	if warnings, err = p.makeCertificate(ctx); err == nil && p.order.repack {
		err = p.repack(ctx)
	}
	return warnings, err
}

// repack writes the key and the certificates into one file, or into one each.
func (p *preparation) repack(ctx context.Context) error {
	key, err := p.key(ctx, p.to.Key.Digest)
	if err != nil {
		return fmt.Errorf("cannot read its key: %w", err)
	}
	keyPEM, err := pki.EncodeKey(key)
	if err != nil {
		return err
	}
	certs, err := p.certificates(ctx, p.to.Cert.Digest)
	if err != nil {
		return err
	}
	certPEM := pki.EncodeCertificates(certs...)
	if p.want.combined() {
		// The key comes first, which Postfix requires and others accept.
		keyPEM = append(keyPEM, certPEM...)
		certPEM = keyPEM
	}
	p.to.Key.Digest, p.to.Cert.Digest = p.host.Content.Add(keyPEM), p.host.Content.Add(certPEM)
	return nil
}

// makeCertificate issues a certificate, or gives the valid one its chain.
func (p *preparation) makeCertificate(ctx context.Context) (warnings []string, err error) {
	valid := p.order.valid
	if p.order.issue {
		// If a remote signer refuses a renewal, the valid certificate stays and the next run asks again.
		remote := p.signer.Bootstrap != "" || p.signer.KeyStore != ""
		if err = p.issue(ctx); err == nil || valid == nil || !remote || ctx.Err() != nil {
			return nil, err
		}
		warnings = []string{fmt.Sprintf("keeping the certificate that expires at %s: %v", stamp(valid.NotAfter()), err)}
	} else if p.order.keepsCertificates {
		p.to.Cert.Digest = valid.Cert.Digest
		return nil, nil
	}
	certs, err := p.certificates(ctx, valid.Cert.Digest)
	if err != nil {
		return nil, err
	}
	p.setCertificates(p.chained(certs[0]), valid.CertFacts)
	return warnings, nil
}

// findSigner takes a CA that this run changes from memory, as it may not be on the node yet.
func (p *preparation) findSigner(ctx context.Context) (err error) {
	if p.signer = p.want.Signer; p.want.selfSigned() {
		return nil
	}
	source := p.signer
	if p.order.signerChanges {
		remembered, _ := p.prepared.Load(p.signer.Task)
		ca, ok := remembered.(*state)
		if !ok {
			return fmt.Errorf("its signer %s has yet to be issued", p.signer.Task)
		}
		source.Stored, p.signer.StoredKey = ca.Cert.Digest, ca.Key.Digest
	}
	p.signerCerts, err = p.signerCertificates(ctx, source)
	return err
}

func (p *preparation) issue(ctx context.Context) error {
	key, err := p.ownKey(ctx)
	if err != nil {
		return err
	}
	facts := certFacts{Issued: p.host.Now().UTC(), Validity: p.want.Validity}
	var cert *x509.Certificate
	if p.want.bootstrapped() {
		cert, err = p.request(ctx, key)
	} else {
		cert, err = p.sign(ctx, key)
	}
	if err != nil {
		return err
	}
	signers := p.signerCerts
	if p.want.selfSigned() {
		signers = []*x509.Certificate{cert}
	}
	if facts.SignedBy = signedBy(cert, signers); facts.SignedBy == "" {
		return errors.New("the new certificate is not signed by a CA that is trusted for " + p.signer.label())
	}
	p.setCertificates(p.chained(cert), facts)
	return nil
}

func (p *preparation) ownKey(ctx context.Context) (crypto.Signer, error) {
	if p.order.keyFrom != nil {
		key, err := p.key(ctx, p.to.Key.Digest)
		if err != nil {
			return nil, fmt.Errorf("cannot read its key: %w", err)
		}
		return key, nil
	}
	key, err := pki.GenerateKey(p.want.newKeyType())
	if err != nil {
		return nil, err
	}
	encoded, err := pki.EncodeKey(key)
	p.to.Key.Digest = p.host.Content.Add(encoded)
	p.to.KeyFacts = keyFacts{ID: pki.KeyID(key.Public()), Type: p.want.newKeyType(), FromImage: p.host.Offline && p.want.Type != pki.CA}
	return key, err
}

func (p *preparation) sign(ctx context.Context, key crypto.Signer) (*x509.Certificate, error) {
	request := pki.Request{Profile: p.want.Profile, Public: key.Public(), Now: p.host.Now(), Validity: p.want.life(p.host.NodeName)}
	if old := p.order.keyFrom; p.want.Type == pki.CA && old != nil && old.paired() {
		certs, err := p.certificates(ctx, old.Cert.Digest)
		if err != nil {
			return nil, err
		}
		request.Renews = certs[0]
	}
	if p.want.selfSigned() {
		return pki.Issuer{Key: key}.Issue(request)
	}
	signerKey, err := p.signerKey(ctx, p.signer)
	if err != nil {
		return nil, err
	}
	cert, err := pki.Issuer{Cert: p.signerCerts[0], Key: signerKey}.Issue(request)
	if err != nil {
		return nil, fmt.Errorf("cannot have it signed by %s: %w", p.signer.label(), err)
	}
	return cert, nil
}

// request asks kops-controller, and refuses an answer that the next run would want replaced.
func (p *preparation) request(ctx context.Context, key crypto.Signer) (cert *x509.Certificate, err error) {
	client := bootstrap.Client{URL: p.signer.Bootstrap, Trusted: p.signerCerts, Now: p.host.Now}
	if p.signer.BootstrapCA != "" {
		if client.Trusted, err = p.certificates(ctx, p.signer.BootstrapCA); err != nil {
			return nil, err
		}
	}
	if client.AWS, err = p.fetcher.AWS().Config(ctx); err != nil {
		return nil, err
	}
	if cert, err = client.Certificate(ctx, p.signer.Name, key.Public()); err != nil {
		return nil, err
	}
	if flaw := p.want.nameFlaw(pki.ProfileOf(cert)); flaw != "" {
		return nil, fmt.Errorf("the certificate from kops-controller does not match the entry: %s", flaw)
	}
	if valid := p.order.valid; !p.host.Now().Before(cert.NotAfter) || valid != nil && !cert.NotAfter.After(valid.NotAfter()) {
		return nil, errors.New("kops-controller offered one that ends as early as " + stamp(cert.NotAfter))
	}
	return cert, nil
}

func (p *preparation) chained(cert *x509.Certificate) []*x509.Certificate {
	certs := []*x509.Certificate{cert}
	if !p.want.Chain {
		return certs
	}
	return slices.Concat(certs, p.signer.chain(p.signerCerts))
}

// setCertificates gives the certificate file its content, and records the facts that cannot be read from it.
func (p *preparation) setCertificates(certs []*x509.Certificate, origin certFacts) {
	p.to.Cert.Digest, p.to.CertFacts = p.host.Content.Add(pki.EncodeCertificates(certs...)), factsOf(certs)
	p.to.CertFacts.inherit(origin)
}
