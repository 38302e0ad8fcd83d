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
	// inherited is what nodectl found at the paths that another task is leaving to this one.
	inherited []file
}

// order is the work that Diff leaves to Prepare.
type order struct {
	verdict
	// signerChanges means that the signer is as Prepare made it, not as it is on the node.
	signerChanges bool
	// repack asks for the key and the certificates to be encoded anew, because they move into
	// or out of one file. Copying the old bytes could put the key into a file that all may read.
	repack bool
	// keepsCertificates means that the sound certificate and its chain stay as they are.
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
	j := &judge{Situation: s, want: d, seen: seen, last: asState(s.Past.Last()), earlier: asState(s.Past.Earlier())}
	coming, wait := d.upstreamSigner(s, around.signerErr != nil)
	switch {
	case wait:
		return j.deferred("its signer " + d.Signer.label() + " is written first"), nil
	case coming != nil:
		j.signer = authority{certFacts: coming.CertFacts, accepted: []string{coming.CertFacts.Authority}, appended: coming.CertFacts.Bundle}
	case around.signerErr != nil:
		return tasks.Change{}, around.signerErr
	case !d.selfSigned():
		j.signer = d.Signer.authority(around.signerCerts)
	}
	to, err := j.goal(around)
	if err != nil {
		return tasks.Change{}, err
	}
	to.order.signerChanges = coming != nil
	return j.change(to, around)
}

func (j *judge) action() tasks.Action {
	if j.seen.View().Absent {
		return tasks.Create
	}
	return tasks.Update
}

func (j *judge) deferred(reason string) tasks.Change {
	return tasks.Change{Action: j.action(), Reason: reason, Deferred: true}
}

// goal returns the content that the files are to have, as far as it is known before Prepare.
func (j *judge) goal(around *surroundings) (*state, error) {
	if j.want.isCopy() {
		return j.copyGoal(), nil
	}
	v, err := j.decide()
	if err != nil {
		return nil, err
	}
	to := &state{order: &order{verdict: v}}
	to.Cert.Digest, to.Key.Digest = unknown, unknown
	if to.KeyFacts.Type = j.want.newKeyType(); v.keyFrom != nil {
		to.Key.Digest, to.KeyFacts = v.keyFrom.Key.Digest, v.keyFrom.KeyFacts
	}
	switch {
	case v.issue:
		to.CertFacts = j.forecast(v.keyFrom, around.node)
	case j.chainDiffers(v.sound.CertFacts):
		to.CertFacts, to.order.reason = v.sound.CertFacts, cmp.Or(v.reason, "the chain differs")
		to.CertFacts.Bundle = unknown
	default:
		to.CertFacts, to.Cert.Digest, to.order.keepsCertificates = v.sound.CertFacts, v.sound.Cert.Digest, true
	}
	if j.want.combined() {
		to.order.repack = !to.order.keepsCertificates || !v.sound.combined()
	} else {
		to.order.repack = v.keyFrom != nil && (v.keyFrom.combined() || j.last.combined())
	}
	if to.order.repack {
		to.Cert.Digest, to.Key.Digest = unknown, unknown
		to.order.reason = cmp.Or(to.order.reason, "the key and the certificate change files")
	}
	return to, nil
}

func (j *judge) copyGoal() *state {
	to := &state{CertFacts: j.signer.certFacts, order: &order{}}
	switch to.Cert.Digest = j.signer.Bundle; j.seen.Cert.Digest {
	case to.Cert.Digest:
	case "":
		to.order.reason = "missing"
	default:
		to.order.reason = "it differs from the signer's certificate"
	}
	return to
}

// chainDiffers lets a CA that was found with its chain keep it.
func (j *judge) chainDiffers(facts certFacts) bool {
	if j.want.Chain {
		return facts.Chain != j.signer.appended
	}
	return facts.Chain != "" && (j.want.Type != pki.CA || !facts.Issued.IsZero())
}

// forecast describes a certificate yet to be issued, for a plan and for the certificates it signs.
func (j *judge) forecast(keyFrom *state, node string) certFacts {
	facts := certFacts{
		Profile: j.want.Profile, Issuer: cmp.Or(j.signer.CommonName, j.want.CommonName),
		NotAfter: j.Now.Add(j.want.life(node)), Authority: string(unknown), Bundle: unknown,
	}
	if !j.want.selfSigned() && facts.NotAfter.After(j.signer.NotAfter) {
		facts.NotAfter = j.signer.NotAfter
	}
	if keyFrom != nil && keyFrom.paired() {
		facts.Authority = keyFrom.CertFacts.Authority
	}
	return facts
}

// change adds paths, modes and owners to a goal, and compares it with the node.
func (j *judge) change(to *state, around *surroundings) (tasks.Change, error) {
	change := tasks.Change{Found: j.found(around.inherited)}
	if warning := to.order.warning; warning != "" {
		change.Warnings = []string{warning}
	}
	decision, err := j.place(&to.Cert, j.want.Cert, j.seen.Cert, around.owner)
	if err == nil && !j.want.isCopy() {
		var forKey owner.Decision
		if forKey, err = j.place(&to.Key, j.want.Key, j.seen.Key, around.owner); forKey.Skipped != nil {
			decision = forKey
		}
	}
	if err != nil {
		return tasks.Change{}, err
	}
	if decision.Wait != "" {
		return j.deferred(strings.TrimPrefix(to.order.reason+", and "+decision.Wait, ", and ")), nil
	}
	change.Skipped = decision.Skipped
	moved := j.move(to)
	reasons := slices.DeleteFunc([]string{cmp.Or(moved, to.order.reason), attributes(j.seen.Cert, to.Cert), attributes(j.seen.Key, to.Key)},
		func(reason string) bool { return reason == "" })
	if len(reasons) > 0 {
		change.Action, change.Reason, change.To = j.action(), strings.Join(slices.Compact(reasons), "; "), to
	}
	return change, nil
}

// place gives a file of the goal its path, mode and owner. seen is the file that is there now.
func (j *judge) place(to *file, at Place, seen file, declared owner.Lookup) (owner.Decision, error) {
	current := declared.Self
	if seen.Exists() {
		current = owner.IDs{UID: seen.UID, GID: seen.GID}
	}
	decision, err := declared.Decide(j.Situation, current)
	// An image often gets its users at the first boot. Its certificates wait for a
	// user only if they are to be written anyway, and are then written without it.
	if j.Offline && declared.Missing() && (j.Final || seen.Digest == to.Digest) {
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
