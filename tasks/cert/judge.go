package cert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/pki"
	"nodectl/tasks"
)

// judge picks the certificate and key that a task is to have.
type judge struct {
	tasks.Situation
	want   *Desired
	signer authority
	// The journal's states are empty where it knows none.
	seen, last, earlier *state
}

// verdict is what to build on.
type verdict struct {
	// sound is a pair that satisfies the spec, if there is one.
	sound *state
	// issue asks for a new certificate, for the key of keyFrom or else for a new key.
	issue   bool
	keyFrom *state

	reason, warning string
}

func (j *judge) decide() (verdict, error) {
	previous, _ := j.Previous.(*Desired)
	switch {
	case j.Force:
		return verdict{issue: true, reason: "rotation was asked for"}, nil
	case j.want.Type == pki.CA:
		return j.decideCA()
	case previous != nil && previous.Type == pki.CA && j.seen.CertFacts.Type == pki.CA && !j.Rollback:
		return verdict{}, j.refuseCA("it is a CA, not a " + string(j.want.Type) + " certificate")
	}
	return j.decideLeaf(), nil
}

func (j *judge) decideLeaf() verdict {
	reason := j.flaw(j.seen)
	if reason == "" {
		return j.keep(j.seen, "")
	}
	if j.flaw(j.last) == "" {
		return j.keep(j.last, reason)
	}
	holders := []*state{j.last, j.seen}
	if j.seen.paired() {
		slices.Reverse(holders)
	}
	var keyFrom *state
	if i := slices.IndexFunc(holders, func(s *state) bool { return s.hasKey() && j.keyFlaw(s) == "" }); i >= 0 {
		keyFrom = holders[i]
	}
	// A key that was rotated away comes back only where signing would need the network.
	if j.flaw(j.earlier) == "" && (keyFrom == nil || keyFrom.KeyFacts.ID == j.earlier.KeyFacts.ID || j.want.bootstrapped()) {
		return j.keep(j.earlier, reason)
	}
	return verdict{issue: true, keyFrom: keyFrom, reason: reason}
}

// keep builds on a sound pair, and renews it if it is time.
func (j *judge) keep(sound *state, reason string) verdict {
	v := verdict{sound: sound, keyFrom: sound, reason: reason}
	if j.Rollback && j.want.bootstrapped() {
		return v
	}
	renewal, warning := j.renewal(sound.CertFacts)
	v.issue, v.reason, v.warning = renewal != "", cmp.Or(reason, renewal), warning
	return v
}

// flaw says how a pair falls short of the spec. Only the chain and the files' attributes are left out.
func (j *judge) flaw(s *state) string {
	facts := s.CertFacts
	if flaw := s.damage(); flaw != "" {
		return flaw
	}
	if flaw := cmp.Or(j.want.nameFlaw(facts.Profile), j.keyFlaw(s), j.signerFlaw(facts)); flaw != "" {
		return flaw
	}
	switch {
	case !j.Now.Before(facts.NotAfter):
		return "expired at " + stamp(facts.NotAfter)
	case !facts.Issued.IsZero() && facts.Validity != j.want.Validity:
		return "validity differs"
	}
	return ""
}

func (s *state) damage() string {
	switch {
	case s.Cert.Digest == "" && s.Key.Digest == "":
		return "missing"
	case s.Cert.Digest == "":
		return "the certificate is missing"
	case s.Key.Digest == "":
		return "the key is missing"
	case !s.hasCert():
		return s.Cert.Path + " holds no certificate"
	case !s.hasKey():
		return s.Key.Path + " holds no usable key"
	case !s.paired():
		return "the key does not match the certificate"
	}
	return ""
}

func (d *Desired) nameFlaw(has pki.Profile) string {
	for _, field := range []struct{ name, has, want string }{
		{"type", string(has.Type), string(d.Type)},
		{"commonName", has.CommonName, d.CommonName},
		{"organizations", strings.Join(has.Organizations, ", "), strings.Join(d.Organizations, ", ")},
		{"altNames", strings.Join(has.AltNames, ", "), strings.Join(d.AltNames, ", ")},
	} {
		// kops-controller chooses the names, so only those that the spec gives are held against it.
		if field.has != field.want && (field.want != "" || !d.bootstrapped()) {
			return fmt.Sprintf("it has %s %q, not %q", field.name, field.has, field.want)
		}
	}
	return ""
}

func (j *judge) keyFlaw(s *state) string {
	switch {
	case !j.want.takesKey(s.KeyFacts.Type):
		return fmt.Sprintf("its key type is %s, not %s", s.KeyFacts.Type, j.want.newKeyType())
	case s.KeyFacts.FromImage && !j.Offline:
		return "its key was made for an image"
	}
	return ""
}

func (j *judge) signerFlaw(facts certFacts) string {
	switch {
	case j.want.selfSigned() && facts.SignedBy != facts.Authority:
		return "it is not self-signed"
	case !j.want.selfSigned() && !slices.Contains(j.signer.accepted, facts.SignedBy):
		return "it is not signed by the present key of its signer, " + j.want.Signer.label()
	}
	return ""
}
