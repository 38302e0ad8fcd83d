package cert

import (
	"cmp"
	"fmt"
)

// decideCA never chooses a new key for a CA that has had one.
func (c *chooser) decideCA() (choice, error) {
	base, err := c.baseCA()
	if err != nil {
		return choice{}, err
	}
	if base.Cert.Digest == "" && base.Key.Digest == "" {
		return choice{issue: true, reason: "missing"}, nil
	}
	if mismatch := c.mismatch(base); mismatch != "" {
		return choice{}, c.refuseCA(mismatch)
	}
	var reason string
	if base != c.seen {
		reason = cmp.Or(c.flaw(c.seen), "its key was replaced")
	}
	if flaw := c.flaw(base); flaw != "" {
		return choice{issue: true, keyFrom: base, reason: cmp.Or(reason, flaw)}, nil
	}
	return c.keep(base, reason), nil
}

// baseCA returns the state that holds the key which the CA must keep.
func (c *chooser) baseCA() (*state, error) {
	base := c.seen
	if c.last.paired() && (!c.seen.paired() || c.seen.KeyFacts.ID != c.last.KeyFacts.ID || c.mismatch(c.seen) != "") {
		base = c.last
		// Another key at the CA's old paths is drift. At new paths it belongs to someone else.
		id := c.last.KeyFacts.ID
		if c.seen.Key.Path != c.last.Key.Path && c.seen.hasKey() && c.seen.KeyFacts.ID != id ||
			c.seen.Cert.Path != c.last.Cert.Path && c.seen.hasCert() && c.seen.CertFacts.KeyID != id {
			return nil, fmt.Errorf("cannot move the CA to %s: another one is there; remove it, or take it over after `nodectl forget %s`", c.seen.Cert.Path, c.ID)
		}
	}
	if c.earlier.paired() && (!base.paired() || c.mismatch(base) != "") {
		return c.earlier, nil
	}
	return base, nil
}

// mismatch says why the CA in s cannot become the declared one by being issued again.
func (c *chooser) mismatch(s *state) string {
	if s.Cert.Digest == "" && s.hasKey() {
		return c.keyFlaw(s)
	}
	if damage := s.damage(); damage != "" {
		return damage
	}
	if flaw := cmp.Or(c.want.nameFlaw(s.CertFacts.Profile), c.keyFlaw(s)); flaw != "" {
		return flaw
	}
	if s.CertFacts.Authority == "" {
		return "it may not sign certificates"
	}
	// A managed CA is issued again when its signer changes. One that is taken over must already have the declared signer.
	if !c.last.paired() && !c.earlier.paired() {
		return c.signerFlaw(s.CertFacts)
	}
	return ""
}

func (c *chooser) refuseCA(why string) error {
	remedy := "move its two files away"
	if c.last.hasKey() {
		remedy += fmt.Sprintf(" and run `nodectl forget %s`", c.ID)
	}
	return fmt.Errorf("the CA at %s does not match its entry: %s; correct the entry or, to replace the CA, %s", c.want.Cert.Path, why, remedy)
}
