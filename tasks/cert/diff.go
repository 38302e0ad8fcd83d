package cert

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"nodectl/internal/node/pki"
	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
)

// surroundings are what Observe found besides the task's own files.
type surroundings struct {
	node        string
	signerCerts []*x509.Certificate
	signerErr   error
	owner       owner.Lookup
	// inherited holds the original files at the paths that this task takes over from another.
	inherited []file
}

// order is the work that Diff leaves to Prepare.
type order struct {
	choice
	// signerChanges means that the signer is as Prepare made it, not as it is on the node.
	signerChanges bool
	// repack asks for the key and the certificates to be encoded anew, because they move into
	// or out of one file. Copying the old bytes could put the key into a file that all may read.
	repack bool
	// keepsCertificates means that the valid certificate and its chain stay as they are.
	keepsCertificates bool
}

// Diff says what must change, and why.
func (d *Desired) Diff(s tasks.Situation) (tasks.Change, error) {
	seen := asState(s.Observed)
	around := cmp.Or(seen.around, &surroundings{})
	if s.Offline && d.bootstrapped() && !d.isCopy() {
		return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Create, Reason: "kops-controller issues only to a running node"}}}, nil
	}
	for _, f := range seen.pair() {
		if f.Exists() && f.Type != rootfs.File {
			return tasks.Change{}, fmt.Errorf("cannot write %s: it is %s; remove it, or name a regular file", f.Path, f.Type.Noun())
		}
	}
	c := &chooser{Situation: s, want: d, seen: seen, last: asState(s.Past.Last()), earlier: asState(s.Past.Earlier())}
	coming, wait := d.upstreamSigner(s, around.signerErr != nil)
	switch {
	case wait:
		return c.deferred("its signer " + d.Signer.label() + " is written first"), nil
	case coming != nil:
		c.signer = authority{certFacts: coming.CertFacts, accepted: []string{coming.CertFacts.Authority}, appended: coming.CertFacts.Bundle}
	case around.signerErr != nil:
		return tasks.Change{}, around.signerErr
	case !d.selfSigned():
		c.signer = d.Signer.authority(around.signerCerts)
	}
	to, err := c.goal(around)
	if err != nil {
		return tasks.Change{}, err
	}
	to.order.signerChanges = coming != nil
	return c.change(to, around)
}

func (c *chooser) action() tasks.Action {
	if c.seen.View().Absent {
		return tasks.Create
	}
	return tasks.Update
}

func (c *chooser) deferred(reason string) tasks.Change {
	return tasks.Change{Action: c.action(), Reason: reason, Deferred: true}
}

// goal returns the content that the files are to have, as far as it is known before Prepare.
func (c *chooser) goal(around *surroundings) (*state, error) {
	if c.want.isCopy() {
		return c.copyGoal(), nil
	}
	v, err := c.decide()
	if err != nil {
		return nil, err
	}
	to := &state{order: &order{choice: v}}
	to.Cert.Digest, to.Key.Digest = unknown, unknown
	if to.KeyFacts.Type = c.want.newKeyType(); v.keyFrom != nil {
		to.Key.Digest, to.KeyFacts = v.keyFrom.Key.Digest, v.keyFrom.KeyFacts
	}
	switch {
	case v.issue:
		to.CertFacts = c.forecast(v.keyFrom, around.node)
	case c.chainDiffers(v.valid.CertFacts):
		to.CertFacts, to.order.reason = v.valid.CertFacts, cmp.Or(v.reason, "the chain differs")
		to.CertFacts.Bundle = unknown
	default:
		to.CertFacts, to.Cert.Digest, to.order.keepsCertificates = v.valid.CertFacts, v.valid.Cert.Digest, true
	}
	if c.want.combined() {
		to.order.repack = !to.order.keepsCertificates || !v.valid.combined()
	} else {
		to.order.repack = v.keyFrom != nil && (v.keyFrom.combined() || c.last.combined())
	}
	if to.order.repack {
		to.Cert.Digest, to.Key.Digest = unknown, unknown
		to.order.reason = cmp.Or(to.order.reason, "the key and the certificate change files")
	}
	return to, nil
}

func (c *chooser) copyGoal() *state {
	to := &state{CertFacts: c.signer.certFacts, order: &order{}}
	switch to.Cert.Digest = c.signer.Bundle; c.seen.Cert.Digest {
	case to.Cert.Digest:
	case "":
		to.order.reason = "missing"
	default:
		to.order.reason = "it differs from the signer's certificate"
	}
	return to
}

// chainDiffers reports whether the chain must be rewritten. A CA that was taken over keeps the chain that it had.
func (c *chooser) chainDiffers(facts certFacts) bool {
	if c.want.Chain {
		return facts.Chain != c.signer.appended
	}
	return facts.Chain != "" && (c.want.Type != pki.CA || !facts.Issued.IsZero())
}

// forecast describes a certificate yet to be issued, for a plan and for the certificates it signs.
func (c *chooser) forecast(keyFrom *state, node string) certFacts {
	facts := certFacts{
		Profile: c.want.Profile, Issuer: cmp.Or(c.signer.CommonName, c.want.CommonName),
		NotAfter: c.Now.Add(c.want.life(node)), Authority: string(unknown), Bundle: unknown,
	}
	if !c.want.selfSigned() && facts.NotAfter.After(c.signer.NotAfter) {
		facts.NotAfter = c.signer.NotAfter
	}
	if keyFrom != nil && keyFrom.paired() {
		facts.Authority = keyFrom.CertFacts.Authority
	}
	return facts
}

// change adds paths, modes and owners to a goal, and compares it with the node.
func (c *chooser) change(to *state, around *surroundings) (tasks.Change, error) {
	change := tasks.Change{Found: c.found(around.inherited)}
	if warning := to.order.warning; warning != "" {
		change.Warnings = []string{warning}
	}
	decision, err := c.place(&to.Cert, c.want.Cert, c.seen.Cert, around.owner)
	if err == nil && !c.want.isCopy() {
		var forKey owner.Decision
		if forKey, err = c.place(&to.Key, c.want.Key, c.seen.Key, around.owner); forKey.Skipped != nil {
			decision = forKey
		}
	}
	if err != nil {
		return tasks.Change{}, err
	}
	if decision.Wait != "" {
		return c.deferred(strings.TrimPrefix(to.order.reason+", and "+decision.Wait, ", and ")), nil
	}
	change.Skipped = decision.Skipped
	moved := c.move(to)
	reasons := slices.DeleteFunc([]string{cmp.Or(moved, to.order.reason), attributes(c.seen.Cert, to.Cert), attributes(c.seen.Key, to.Key)},
		func(reason string) bool { return reason == "" })
	if len(reasons) > 0 {
		change.Action, change.Reason, change.To = c.action(), strings.Join(slices.Compact(reasons), "; "), to
	}
	return change, nil
}

// place gives a file of the goal its path, mode and owner. seen is the file that is there now.
func (c *chooser) place(to *file, at Place, seen file, declared owner.Lookup) (owner.Decision, error) {
	current := declared.Self
	if seen.Exists() {
		current = owner.IDs{UID: seen.UID, GID: seen.GID}
	}
	decision, err := declared.Decide(c.Situation, current)
	// An image often gets its users at the first boot. Its certificates wait for a
	// user only if they are to be written anyway, and are then written without it.
	if c.Offline && declared.Missing() && (c.Final || seen.Digest == to.Digest) {
		decision, err = owner.Decision{IDs: current, Skipped: declared.Skip("is left out: " + declared.Cause())}, nil
	}
	*to = file{Path: at.Path, Entry: rootfs.Entry{Type: rootfs.File, Digest: to.Digest, Mode: at.Mode, UID: decision.UID, GID: decision.GID, Attrs: seen.Attrs}}
	return decision, err
}

func attributes(has, want file) string {
	switch {
	case has.Digest == "":
		return ""
	case has.Mode != want.Mode:
		return "the mode of " + has.Path + " differs"
	case has.UID != want.UID || has.GID != want.GID:
		return "the owner of " + has.Path + " differs"
	}
	return ""
}
