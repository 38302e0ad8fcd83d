package cert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/pki"
	"nodectl/tasks"
)

// chooser picks the certificate and key that a task is to have.
type chooser struct {
	tasks.Situation
	want   *Desired
	signer authority
	// last and earlier come from the journal, and are empty if it has none.
	seen, last, earlier *state
}

// choice says which existing key and certificate are kept, and whether a new certificate is needed.
type choice struct {
	// valid is a pair that satisfies the spec, if there is one.
	valid *state
	// issue asks for a new certificate, for the key of keyFrom or else for a new key.
	issue   bool
	keyFrom *state

	reason, warning string
}

func (c *chooser) decide() (choice, error) {
	previous, _ := c.Previous.(*Desired)
	switch {
	case c.Force:
		return choice{issue: true, reason: "rotation was asked for"}, nil
	case c.want.Type == pki.CA:
		return c.decideCA()
	case previous != nil && previous.Type == pki.CA && c.seen.CertFacts.Type == pki.CA && !c.Rollback:
		return choice{}, c.refuseCA("it is a CA, not a " + string(c.want.Type) + " certificate")
	}
	return c.decideLeaf(), nil
}

func (c *chooser) decideLeaf() choice {
	reason := c.flaw(c.seen)
	if reason == "" {
		return c.keep(c.seen, "")
	}
	if c.flaw(c.last) == "" {
		return c.keep(c.last, reason)
	}
	holders := []*state{c.last, c.seen}
	if c.seen.paired() {
		slices.Reverse(holders)
	}
	var keyFrom *state
	if i := slices.IndexFunc(holders, func(s *state) bool { return s.hasKey() && c.keyFlaw(s) == "" }); i >= 0 {
		keyFrom = holders[i]
	}
	// A key that was rotated away comes back only where signing would need the network.
	if c.flaw(c.earlier) == "" && (keyFrom == nil || keyFrom.KeyFacts.ID == c.earlier.KeyFacts.ID || c.want.bootstrapped()) {
		return c.keep(c.earlier, reason)
	}
	return choice{issue: true, keyFrom: keyFrom, reason: reason}
}

// keep chooses a valid pair, and asks for its renewal if that is due.
func (c *chooser) keep(valid *state, reason string) choice {
	v := choice{valid: valid, keyFrom: valid, reason: reason}
	if c.Rollback && c.want.bootstrapped() {
		return v
	}
	renewal, warning := c.renewal(valid.CertFacts)
	v.issue, v.reason, v.warning = renewal != "", cmp.Or(reason, renewal), warning
	return v
}

// flaw says how a pair falls short of the spec. Only the chain and the files' attributes are left out.
func (c *chooser) flaw(s *state) string {
	facts := s.CertFacts
	if flaw := s.damage(); flaw != "" {
		return flaw
	}
	if flaw := cmp.Or(c.want.nameFlaw(facts.Profile), c.keyFlaw(s), c.signerFlaw(facts)); flaw != "" {
		return flaw
	}
	switch {
	case !c.Now.Before(facts.NotAfter):
		return "expired at " + stamp(facts.NotAfter)
	case !facts.Issued.IsZero() && facts.Validity != c.want.Validity:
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
		// kops-controller chooses the names, so only those that the spec gives are compared.
		if field.has != field.want && (field.want != "" || !d.bootstrapped()) {
			return fmt.Sprintf("it has %s %q, not %q", field.name, field.has, field.want)
		}
	}
	return ""
}

func (c *chooser) keyFlaw(s *state) string {
	switch {
	case !c.want.takesKey(s.KeyFacts.Type):
		return fmt.Sprintf("its key type is %s, not %s", s.KeyFacts.Type, c.want.newKeyType())
	case s.KeyFacts.FromImage && !c.Offline:
		return "its key was made for an image"
	}
	return ""
}

func (c *chooser) signerFlaw(facts certFacts) string {
	switch {
	case c.want.selfSigned() && facts.SignedBy != facts.Authority:
		return "it is not self-signed"
	case !c.want.selfSigned() && !slices.Contains(c.signer.accepted, facts.SignedBy):
		return "it is not signed by the present key of its signer, " + c.want.Signer.label()
	}
	return ""
}
