package cert

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"nodectl/internal/node/pki"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// state is a task's files and what is public about them.
type state struct {
	Cert file `json:"cert,omitzero"`
	Key  file `json:"key,omitzero"`
	// Former are paths that the task is giving up.
	Former []file `json:"former,omitempty"`

	// CertFacts and KeyFacts are zero where the file is missing or holds something else.
	CertFacts certFacts `json:"certFacts,omitzero"`
	KeyFacts  keyFacts  `json:"keyFacts,omitzero"`

	// around is set in what was observed of a declared task, and order in the answer of Diff.
	around *surroundings
	order  *order
}

// file is what is at a path, or is to be.
type file struct {
	Path string `json:"path"`
	rootfs.Entry
}

// unknown is the digest of what Prepare has yet to make.
const unknown content.Digest = "unknown"

type certFacts struct {
	pki.Profile
	Serial    string    `json:"serial"`
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
	KeyID     string    `json:"keyID"`
	Issuer    string    `json:"issuer,omitempty"`
	// Authority is the pki.AuthorityID of a CA. SignedBy is that of the signer, once its signature has been verified.
	Authority string `json:"authority,omitempty"`
	SignedBy  string `json:"signedBy,omitempty"`
	// Bundle is the hash of all certificates in the file, and Chain of those after the first. Neither is in the content store.
	Bundle content.Digest `json:"bundle"`
	Chain  content.Digest `json:"chain,omitempty"`
	// Issued is when nodectl had it made, if it did, and Validity what the spec then said.
	Issued   time.Time     `json:"issued,omitzero"`
	Validity time.Duration `json:"validity,omitempty"`
}

type keyFacts struct {
	ID   string      `json:"id"`
	Type pki.KeyType `json:"type"`
	// FromImage marks a leaf's key made under --root, which many nodes may come to share.
	FromImage bool `json:"fromImage,omitempty"`
}

func factsOf(certs []*x509.Certificate) certFacts {
	cert := certs[0]
	facts := certFacts{
		Profile: pki.ProfileOf(cert), Serial: fmt.Sprintf("%X", cert.SerialNumber.Bytes()), NotBefore: cert.NotBefore, NotAfter: cert.NotAfter,
		KeyID: pki.KeyID(cert.PublicKey), Issuer: cert.Issuer.CommonName, Bundle: sum(certs), Chain: sum(certs[1:]),
	}
	if pki.CanSign(cert) {
		facts.Authority = pki.AuthorityID(cert)
	}
	return facts
}

func sum(certs []*x509.Certificate) content.Digest {
	if len(certs) == 0 {
		return ""
	}
	return content.Sum(pki.EncodeCertificates(certs...))
}

// asState returns an empty state where the journal knows none.
func asState(s tasks.State) *state {
	if known, _ := s.(*state); known != nil {
		return known
	}
	return &state{}
}

func (s *state) hasCert() bool { return !s.CertFacts.NotAfter.IsZero() }
func (s *state) hasKey() bool  { return s.KeyFacts.ID != "" }
func (s *state) paired() bool  { return s.hasKey() && s.KeyFacts.ID == s.CertFacts.KeyID }

// combined reports whether one file holds both the key and the certificate.
func (s *state) combined() bool { return s.Key.Path != "" && s.Key.Path == s.Cert.Path }

// NotAfter is when the task's own certificate ends, or zero if there is none.
func (s *state) NotAfter() time.Time {
	if s.Key.Path == "" {
		return time.Time{}
	}
	return s.CertFacts.NotAfter
}

// pair lists the declared files, in the order they are switched in.
func (s *state) pair() []file {
	if s.combined() {
		return []file{s.Key}
	}
	return slices.DeleteFunc([]file{s.Key, s.Cert}, func(f file) bool { return f.Path == "" })
}

func (s *state) files() []file { return append(s.pair(), s.Former...) }

func (s *state) at(path string) (file, bool) {
	for _, f := range s.files() {
		if f.Path == path {
			return f, true
		}
	}
	return file{Path: path}, false
}

// Same compares the paths that both states cover, so that a move is not drift.
func (s *state) Same(other tasks.State) bool {
	return !slices.ContainsFunc(s.files(), func(mine file) bool {
		theirs, covered := asState(other).at(mine.Path)
		return covered && !theirs.Same(mine.Entry)
	})
}

// Content lists what the files hold.
func (s *state) Content() []content.Digest {
	var digests []content.Digest
	for _, f := range s.files() {
		digests = append(digests, f.Content()...)
	}
	return present(digests...)
}

func present(digests ...content.Digest) []content.Digest {
	return slices.DeleteFunc(digests, func(d content.Digest) bool { return d == "" || d == unknown })
}

// View shows facts and no text: a key is secret, and a diff of PEM tells nothing.
func (s *state) View() tasks.View {
	view := tasks.View{Absent: !slices.ContainsFunc(s.files(), file.Exists)}
	add := func(name, value string) {
		if value != "" {
			view.Fields = append(view.Fields, tasks.Field{Name: name, Value: value})
		}
	}
	facts := s.CertFacts
	if s.hasCert() && s.Key.Path == "" {
		add("holds", facts.Subject()+" until "+stamp(facts.NotAfter))
	} else if s.hasCert() {
		add("type", string(facts.Type))
		add("subject", facts.Subject())
		add("names", strings.Join(facts.AltNames, ", "))
		add("issuer", facts.Issuer)
		add("serial", cmp.Or(facts.Serial, "(new)"))
		add("expires", stamp(facts.NotAfter))
	}
	add("key type", string(s.KeyFacts.Type))
	add("cert", s.Cert.describe())
	add("key", s.Key.describe())
	return view
}

func (f file) describe() string {
	if f.Digest == "" {
		return ""
	}
	return fmt.Sprintf("%s %04o %d:%d", f.Path, f.Mode, f.UID, f.GID)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// inherit copies the facts that the journal has, and the certificate itself does not hold.
func (f *certFacts) inherit(known certFacts) {
	f.SignedBy, f.Issued, f.Validity = known.SignedBy, known.Issued, known.Validity
}
