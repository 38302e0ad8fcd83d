package compile

import (
	"cmp"
	"context"
	"slices"
	"time"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/pki"
	"nodectl/internal/remote/keystore"
	"nodectl/tasks"
	"nodectl/tasks/cert"
	"nodectl/tasks/file"
)

// certificateSection compiles certificates, which refer to each other.
type certificateSection struct {
	*compiler
	byName, byPath map[string]*spec.Certificate
	// store is nil where the spec names none.
	store *keystore.Store
}

func certID(name string) tasks.ID { return tasks.NewID("cert", name) }

func (c *compiler) certificates(ctx context.Context) {
	s := &certificateSection{compiler: c, byName: map[string]*spec.Certificate{}, byPath: map[string]*spec.Certificate{}}
	if cluster := c.spec.Cluster; cluster != nil && cluster.KeyStore != "" {
		s.store = keystore.New(c.host, c.fetch, cluster.KeyStore)
	}
	for i := range c.spec.Certificates {
		declared := &c.spec.Certificates[i]
		s.byName[declared.Name], s.byPath[declared.Cert] = declared, declared
	}
	var withCA []func()
	for i := range c.spec.Certificates {
		declared := &c.spec.Certificates[i]
		e, want := s.certificate(ctx, declared)
		if e != nil && declared.CA != "" {
			withCA = append(withCA, func() { s.caFile(declared, e, *want) })
		}
		if e != nil && declared.Kubeconfig != nil {
			s.kubeconfig(ctx, declared, e, want.Signer)
		}
	}
	// A `ca` may name the file of a signer that is declared further down.
	for _, add := range withCA {
		add()
	}
}

// certificate declares one certificate. It returns a nil entry if the declaration has a problem.
func (s *certificateSection) certificate(ctx context.Context, declared *spec.Certificate) (*entry, *cert.Desired) {
	signer, err := s.signer(ctx, declared)
	if err != nil {
		s.fail(declared.At.Errorf("certificate %s: %w", declared.Name, err))
	}
	commonName := declared.CommonName
	if signer.Bootstrap == "" {
		commonName = cmp.Or(commonName, declared.Name)
	}
	want := &cert.Desired{
		Profile: pki.NewProfile(pki.Type(declared.Type), commonName, declared.Organizations, declared.AltNames),
		KeyType: pki.KeyType(declared.KeyType), Validity: time.Duration(declared.Validity), RenewBefore: time.Duration(declared.RenewBefore),
		Signer: signer, Chain: declared.Chain && declared.Signer != nil, Owner: declared.Owner, Group: declared.Group,
		Cert: placeOf(declared.Cert, declared.CertMode, 0o644), Key: placeOf(declared.Key, declared.KeyMode, 0o600),
	}
	if declared.Cert == declared.Key {
		want.Cert = want.Key
	}
	e := s.add(declared.At, certID(declared.Name), want)
	e.link(declared.Entry, want.Type == pki.CA)
	e.trigger(declared.Triggers)
	e.followSigner(signer)
	e.owners = []string{declared.Owner, declared.Group}
	if problem := certificateProblem(declared, signer); problem != "" {
		s.fail(declared.At.Errorf("certificate %s: %s", declared.Name, problem))
		return nil, nil
	}
	e.writes = slices.Compact([]string{declared.Cert, declared.Key})
	if want.Type == pki.CA {
		// If an earlier spec wrote these paths as files, releasing those would delete the CA's key.
		e.Succeeds = slices.Compact([]tasks.ID{file.ID(declared.Cert), file.ID(declared.Key)})
	}
	return e, want
}

func certificateProblem(declared *spec.Certificate, signer cert.Signer) string {
	const shortest = 5 * time.Second
	signerFiles := []string{signer.Cert, signer.Key, signer.PassphraseFile}
	switch {
	case declared.Cert == "" || declared.Key == "":
		return "it needs both `cert` and `key`, the paths to write"
	case declared.CA == declared.Key || declared.CA == declared.Cert && declared.Signer != nil:
		return "`ca` and the certificate's own `cert` and `key` must be different files"
	case slices.Contains(signerFiles, declared.Cert) || slices.Contains(signerFiles, declared.Key) ||
		declared.CA != "" && (declared.CA == signer.Key || declared.CA == signer.PassphraseFile):
		return "it would overwrite a file of its signer"
	case declared.Validity != 0 && time.Duration(declared.Validity) < shortest:
		return "`validity` must be at least " + shortest.String()
	case signer.Bootstrap != "" && (declared.Validity != 0 || declared.Type == string(pki.CA)):
		return "kops-controller issues no CA, and chooses the `validity` itself"
	}
	return ""
}

func placeOf(path string, mode *spec.Mode, otherwise spec.Mode) cert.Place {
	return cert.Place{Path: path, Mode: uint32(*cmp.Or(mode, &otherwise))}
}

func (e *entry) followSigner(signer cert.Signer) {
	if signer.Task != "" {
		e.After = append(e.After, signer.Task)
		return
	}
	e.reads = slices.DeleteFunc([]string{signer.Cert, signer.Key, signer.PassphraseFile}, func(path string) bool { return path == "" })
}

// caFile declares the `ca` of a certificate. The file is a task of its own, named
// by its path, so that it stays for as long as any certificate names it.
func (s *certificateSection) caFile(declared *spec.Certificate, owner *entry, of cert.Desired) {
	source := cert.Signer{Name: of.Signer.Name, Task: of.Signer.Task, Cert: of.Signer.Cert, Stored: of.Signer.Stored}
	if declared.Signer == nil {
		source = cert.Signer{Name: declared.Name, Task: owner.ID, Cert: declared.Cert}
	}
	if declared.CA == source.Cert {
		if writer := s.byID[cmp.Or(source.Task, tasks.NewID("file", source.Cert))]; writer != nil && writer != owner {
			writer.trigger(declared.Triggers)
		}
		return
	}
	want := &cert.Desired{Signer: source, Cert: placeOf(declared.CA, declared.CAMode, 0o644), Owner: of.Owner, Group: of.Group}
	e := s.byID[certID(declared.CA)]
	if e == nil {
		e = s.add(declared.At, certID(declared.CA), want)
		e.PartOf, e.writes, e.owners = owner.ID, []string{declared.CA}, owner.owners
		if e.followSigner(source); len(e.reads) > 0 {
			// A task that the certificate waits for may create the signer's files.
			e.link(declared.Entry, false)
		}
	} else if first, _ := e.Want.(*cert.Desired); !shareable(first, want) {
		s.fail(declared.At.Errorf("%s is also the `ca` at %s, with another signer, mode or owner; make them agree, or use two paths", declared.CA, e.at))
	}
	e.Keep = e.Keep || owner.Keep
	e.trigger(declared.Triggers)
	if source.Task != owner.ID {
		owner.After = append(owner.After, e.ID)
	}
}

// shareable lets owners differ where anyone may read the file.
func shareable(a, b *cert.Desired) bool {
	const worldReadable = 0o004
	return a.Signer.Cert == b.Signer.Cert && a.Signer.Stored == b.Signer.Stored && a.Cert == b.Cert &&
		(a.Cert.Mode&worldReadable != 0 || a.Owner == b.Owner && a.Group == b.Group)
}
