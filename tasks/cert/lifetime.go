package cert

import (
	"hash/fnv"
	"time"

	"nodectl/internal/node/pki"
)

const (
	day          = 24 * time.Hour
	leafValidity = 455 * day
	leafSpread   = 30 * day
	caValidity   = 3650 * day

	// earliestYear is older than nodectl: a clock that is before it has not been set.
	earliestYear = 2025
)

// life is how long a certificate issued on a node should last.
func (d *Desired) life(node string) time.Duration {
	switch {
	case d.Validity != 0:
		return d.Validity
	case d.Type == pki.CA:
		return caValidity
	}
	return leafValidity + share(leafSpread, node).Truncate(time.Hour)
}

// renewalTime is when a third of the life is left. The serial number, which is
// random, brings it forward a little, so that nodes built together do not all
// restart their services together.
func (d *Desired) renewalTime(facts certFacts) time.Time {
	start := facts.Issued
	if start.IsZero() {
		start = facts.NotBefore
	}
	life := facts.NotAfter.Sub(start)
	if d.RenewBefore != 0 && d.RenewBefore < life {
		return facts.NotAfter.Add(-d.RenewBefore - share(min(d.RenewBefore, life-d.RenewBefore)/20, facts.Serial))
	}
	return facts.NotAfter.Add(-life/3 - share(life/60, facts.Serial))
}

// share returns a fraction of whole that depends only on the seed.
func share(whole time.Duration, seed string) time.Duration {
	const parts = 1009
	hash := fnv.New32a()
	hash.Write([]byte(seed))
	return whole / parts * time.Duration(hash.Sum32()%parts)
}

// renewal says why a valid certificate is to be issued again, or warns that it
// should be and that this would gain nothing.
func (c *chooser) renewal(facts certFacts) (reason, warning string) {
	signer := c.signer.certFacts
	if c.Now.Before(facts.NotBefore) {
		reason = "not valid until " + stamp(facts.NotBefore)
		// Issuing again does not help if kops-controller sets the dates, or if the signer is
		// not valid yet either. If this clock was never set, the new dates would be wrong.
		if c.want.bootstrapped() || c.Now.Before(signer.NotBefore) || c.Now.Year() < earliestYear {
			return "", reason + "; check the clock"
		}
		return reason, ""
	}
	if c.Now.Before(c.want.renewalTime(facts)) {
		return "", ""
	}
	if !c.want.selfSigned() && !signer.NotAfter.After(facts.NotAfter) {
		return "", "expires at " + stamp(facts.NotAfter) + ", and renewing would gain nothing: its signer ends at " + stamp(signer.NotAfter)
	}
	return "renewal is due: it expires at " + stamp(facts.NotAfter), ""
}
