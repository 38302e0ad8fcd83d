package cert

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"nodectl/internal/node/pki"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
)

// Observe reads the real files. What has not changed since nodectl left it is not parsed again.
func (k *Kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	o := &observer{Kind: k, owners: k.fs.Owners(), signers: map[Signer]surroundings{}}
	observations := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		if seen, err := o.observe(ctx, subject); err != nil {
			observations[i].Err = err
		} else {
			observations[i].State = seen
		}
	}
	passOnOriginals(subjects, observations)
	return observations
}

// passOnOriginals tells a task that takes over another's path what nodectl first found there.
func passOnOriginals(subjects []tasks.Subject, observations []tasks.Observation) {
	originals := map[string]file{}
	for i, seen := range observations {
		for _, former := range asState(seen.State).Former {
			originals[former.Path], _ = asState(subjects[i].Past.Found()).at(former.Path)
		}
	}
	for _, observation := range observations {
		seen := asState(observation.State)
		for _, f := range seen.pair() {
			if original, leaving := originals[f.Path]; leaving && seen.around != nil {
				seen.around.inherited = append(seen.around.inherited, original)
			}
		}
	}
}

// observer shares look-ups across one batch.
type observer struct {
	*Kind
	owners  *rootfs.Owners
	signers map[Signer]surroundings
}

func (o *observer) observe(ctx context.Context, subject tasks.Subject) (*state, error) {
	want, _ := subject.Want.(*Desired)
	last := asState(subject.Past.Last())
	seen := &state{Cert: file{Path: last.Cert.Path}, Key: file{Path: last.Key.Path}}
	others := last.pair()
	if want != nil {
		seen.Cert.Path, seen.Key.Path, seen.around = want.Cert.Path, want.Key.Path, o.surroundings(ctx, want)
	} else {
		others = asState(subject.Past.Found()).pair()
	}
	for _, other := range others {
		if _, covered := seen.at(other.Path); !covered {
			seen.Former = append(seen.Former, file{Path: other.Path})
		}
	}
	err := errors.Join(o.look(&seen.Cert), o.look(&seen.Key))
	for i := range seen.Former {
		err = errors.Join(err, o.look(&seen.Former[i]))
	}
	if err != nil {
		return nil, err
	}
	return seen, errors.Join(o.readKey(ctx, seen, last), o.readCertificate(ctx, seen, last, want))
}

func (o *observer) look(f *file) (err error) {
	if f.Path != "" {
		f.Entry, err = o.fs.Observe(f.Path)
	}
	return err
}

func (o *observer) surroundings(ctx context.Context, want *Desired) *surroundings {
	around, known := o.signers[want.Signer]
	if !known {
		if around.node = o.host.NodeName; !want.selfSigned() {
			around.signerCerts, around.signerErr = o.signerCertificates(ctx, want.Signer)
		}
		o.signers[want.Signer] = around
	}
	around.owner = owner.LookUp(ctx, o.owners, want.Owner, want.Group)
	return &around
}

// read returns nothing for a file that is missing or too large to be PEM. Other failures
// are errors, because a key that cannot be read just now must not be replaced as lost.
func (o *observer) read(ctx context.Context, f file) ([]byte, error) {
	if f.Digest == "" {
		return nil, nil
	}
	data, err := o.material(ctx, f.Digest, "")
	if err != nil && !errors.Is(err, content.ErrTooLarge) {
		return nil, fmt.Errorf("cannot read %s: %w", f.Path, err)
	}
	return data, nil
}

func (o *observer) readKey(ctx context.Context, seen, last *state) error {
	if seen.Key.Digest == last.Key.Digest && last.hasKey() {
		seen.KeyFacts = last.KeyFacts
		return nil
	}
	data, err := o.read(ctx, seen.Key)
	if key, damage := pki.ParseKey(data); damage == nil {
		seen.KeyFacts = keyFacts{ID: pki.KeyID(key.Public()), Type: pki.KeyTypeOf(key.Public())}
		seen.KeyFacts.FromImage = last.KeyFacts.FromImage && last.KeyFacts.ID == seen.KeyFacts.ID
	}
	return err
}

func (o *observer) readCertificate(ctx context.Context, seen, last *state, want *Desired) error {
	var signers []*x509.Certificate
	if want != nil && !want.isCopy() {
		signers = seen.around.signerCerts
	}
	signerKnown := len(signers) == 0 || slices.ContainsFunc(signers, func(ca *x509.Certificate) bool { return pki.AuthorityID(ca) == last.CertFacts.SignedBy })
	if seen.Cert.Digest == last.Cert.Digest && last.hasCert() && signerKnown {
		seen.CertFacts = last.CertFacts
		return nil
	}
	data, err := o.read(ctx, seen.Cert)
	if certs, damage := pki.ParseCertificates(data); damage == nil {
		facts := factsOf(certs)
		if known := last.CertFacts; facts.Serial == known.Serial && facts.KeyID == known.KeyID && facts.NotAfter.Equal(known.NotAfter) {
			facts.inherit(known)
		}
		facts.SignedBy = cmp.Or(signedBy(certs[0], signers), signedBy(certs[0], certs[:1]), facts.SignedBy)
		seen.CertFacts = facts
	}
	return err
}
