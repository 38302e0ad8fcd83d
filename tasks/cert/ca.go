package cert

import (
	"cmp"
	"fmt"
)

// decideCA never chooses a new key for a CA that has had one.
func (j *judge) decideCA() (verdict, error) {
	base, err := j.baseCA()
	if err != nil {
		return verdict{}, err
	}
	if base.Cert.Digest == "" && base.Key.Digest == "" {
		return verdict{issue: true, reason: "missing"}, nil
	}
	if misfit := j.misfit(base); misfit != "" {
		return verdict{}, j.refuseCA(misfit)
	}
	var reason string
	if base != j.seen {
		reason = cmp.Or(j.flaw(j.seen), "its key was replaced")
	}
	if flaw := j.flaw(base); flaw != "" {
		return verdict{issue: true, keyFrom: base, reason: cmp.Or(reason, flaw)}, nil
	}
	return j.keep(base, reason), nil
}

// baseCA is the state that holds the CA's true key.
func (j *judge) baseCA() (*state, error) {
	base := j.seen
	if j.last.paired() && (!j.seen.paired() || j.seen.KeyFacts.ID != j.last.KeyFacts.ID || j.misfit(j.seen) != "") {
		base = j.last
		// What was put at its own paths is drift, but what it finds at new ones is somebody's.
		id := j.last.KeyFacts.ID
		if j.seen.Key.Path != j.last.Key.Path && j.seen.hasKey() && j.seen.KeyFacts.ID != id ||
			j.seen.Cert.Path != j.last.Cert.Path && j.seen.hasCert() && j.seen.CertFacts.KeyID != id {
			return nil, fmt.Errorf("cannot move the CA to %s: another one is there; remove it, or take it over after `nodectl forget %s`", j.seen.Cert.Path, j.ID)
		}
	}
	if j.earlier.paired() && (!base.paired() || j.misfit(base) != "") {
		return j.earlier, nil
	}
	return base, nil
}

// misfit says why no certificate for the key of s could stand in for the CA that is there.
func (j *judge) misfit(s *state) string {
	if s.Cert.Digest == "" && s.hasKey() {
		return j.keyFlaw(s)
	}
	if damage := s.damage(); damage != "" {
		return damage
	}
	if flaw := cmp.Or(j.want.nameFlaw(s.CertFacts.Profile), j.keyFlaw(s)); flaw != "" {
		return flaw
	}
	if s.CertFacts.Authority == "" {
		return "it may not sign certificates"
	}
	// A CA that nodectl has managed follows its signer. One that it finds must be as declared.
	if !j.last.paired() && !j.earlier.paired() {
		return j.signerFlaw(s.CertFacts)
	}
	return ""
}

func (j *judge) refuseCA(why string) error {
	remedy := "move its two files away"
	if j.last.hasKey() {
		remedy += fmt.Sprintf(" and run `nodectl forget %s`", j.ID)
	}
	return fmt.Errorf("the CA at %s does not match its entry: %s; correct the entry or, to replace the CA, %s", j.want.Cert.Path, why, remedy)
}
