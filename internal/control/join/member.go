package join

import (
	"context"
	"crypto"
	"errors"
	"fmt"

	"nodectl/internal/control/env"
	"nodectl/internal/node/pki"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// member is a node's side of joining: its record, and the kubeconfig that it has now.
type member struct {
	env *env.Env
	record
	// stored is the record as it is on disk.
	stored record
	// own is nil unless the kubeconfig holds a certificate for this node.
	own *identity
}

// errSpent means that a request can give no usable certificate, and that a new one may.
var errSpent = errors.New("a new request is needed")

// readMember reads nothing under --root, where the record's paths would be this machine's.
func readMember(e *env.Env) (*member, error) {
	if e.Offline() {
		return &member{env: e}, nil
	}
	stored, err := readRecord(e.StateDir)
	m := &member{env: e, record: stored, stored: stored}
	if err != nil || m.Node == "" {
		return m, err
	}
	return m, m.readOwn()
}

func (m *member) readOwn() (err error) {
	if m.own, err = readIdentity(m.Kubeconfig); m.own != nil && nodeOf(m.own.cert.Subject) != m.Node {
		m.own = nil
	}
	return err
}

func (m *member) save() error {
	if m.record == m.stored {
		return nil
	}
	if err := m.write(m.env.StateDir); err != nil {
		return fmt.Errorf("cannot record the join: %w", err)
	}
	m.stored = m.record
	return nil
}

func (m *member) canSignIn() bool { return m.own != nil && m.env.Now().Before(m.own.cert.NotAfter) }

func (m *member) isDue() bool {
	return m.own == nil || m.Pending.Key != "" || !m.env.Now().Before(renewal(m.own.cert))
}

// advance takes the request one step on, with the first credentials that the server accepts. The caller holds the lock.
func (m *member) advance(ctx context.Context, choices []*credentials) (err error) {
	for _, c := range choices {
		err = m.advanceWith(ctx, c)
		if errors.Is(err, errSpent) {
			m.env.Log.Warn().Msg(err.Error())
			err = m.advanceWith(ctx, c)
		}
		if !kube.NoAccess(err) || kube.Unreachable(err) {
			break
		}
	}
	if kube.Denied(err) {
		err = fmt.Errorf("%w; packaging/rbac/fleet.yaml has the rights", err)
	}
	return errors.Join(err, m.save())
}

func (m *member) advanceWith(ctx context.Context, c *credentials) error {
	key, err := m.pendingKey()
	if err != nil {
		return err
	}
	if m.own != nil && pki.Matches(m.own.cert, key) {
		// A crash came between writing the kubeconfig and the record.
		m.Pending = pending{}
		return nil
	}
	r, err := m.findOrSend(ctx, c.client(), key)
	if err != nil {
		return err
	}
	claim, refusal := examine(r)
	switch {
	case r.condition(denied) != nil:
		m.Pending, m.Denial = pending{}, fmt.Sprintf("the request %s was denied (%s); `nodectl fleet join` asks again", r.Name, r.condition(denied))
		return errors.New(m.Denial)
	case r.condition(failed) != nil:
		return m.spend(r, "the signer refused it: "+r.condition(failed).String())
	case len(r.Status.Certificate) > 0:
		return m.install(r, key, c)
	case r.condition(approved) != nil:
		m.Pending.WaitsFor = fmt.Sprintf("the request %s is approved, and waits for kube-controller-manager to sign it", r.Name)
	case refusal != nil:
		m.Pending = pending{}
		return fmt.Errorf("the request %s cannot be approved: %w; run `nodectl fleet join` with the kubelet's kubeconfig, and the Node's name in --node-name", r.Name, refusal)
	case claim.proof == byToken:
		m.Pending.WaitsFor = fmt.Sprintf("the request %s waits for an operator to run `nodectl fleet approve %s`", r.Name, m.Node)
	default:
		m.Pending.WaitsFor = fmt.Sprintf("the request %s waits for an operator to run `nodectl fleet approve`", r.Name)
	}
	return nil
}

// pendingKey returns the key of the pending request, or a new one. Either way it is on disk.
func (m *member) pendingKey() (crypto.Signer, error) {
	key, err := pki.ParseKey([]byte(m.Pending.Key))
	if err != nil {
		if key, err = pki.GenerateKey(pki.ECDSAP256); err != nil {
			return nil, err
		}
		encoded, err := pki.EncodeKey(key)
		if err != nil {
			return nil, err
		}
		m.Pending.Key, m.Pending.WaitsFor = string(encoded), ""
	}
	return key, m.save()
}

// findOrSend also sends a request again that the cluster has cleaned away.
func (m *member) findOrSend(ctx context.Context, client *kube.Client, key crypto.Signer) (*request, error) {
	object, err := client.Get(ctx, requests, "", requestName(m.Node, key))
	if object == nil && err == nil {
		object, err = m.send(ctx, client, key)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot ask for a certificate: %w", err)
	}
	r := &request{}
	return r, kube.Decode(object, r)
}

func (m *member) send(ctx context.Context, client *kube.Client, key crypto.Signer) (*kube.Object, error) {
	r, err := newRequest(m.Node, key, m.Lifetime)
	if err != nil {
		return nil, err
	}
	object, err := r.object()
	if err != nil {
		return nil, err
	}
	return client.Create(ctx, requests, object)
}

func (m *member) install(r *request, key crypto.Signer, c *credentials) error {
	certs, err := pki.ParseCertificates(r.Status.Certificate)
	switch {
	case err != nil || !pki.Matches(certs[0], key) || nodeOf(certs[0].Subject) != m.Node:
		return m.spend(r, "its certificate is not for this node and its key")
	case !m.env.Now().Before(certs[0].NotAfter):
		return m.spend(r, "by this node's clock its certificate expired at "+report.Stamp(certs[0].NotAfter))
	}
	own, err := writeIdentity(m.Kubeconfig, c.cluster, certs, m.Pending.Key)
	if err == nil {
		m.own, m.Pending = own, pending{}
	}
	return err
}

// spend gives up a request. The next one has a new key, and so a new name.
func (m *member) spend(r *request, why string) error {
	m.Pending.Key, m.Pending.WaitsFor = "", ""
	return fmt.Errorf("%w in place of %s: %s", errSpent, r.Name, why)
}

// choices lists the credentials to ask with, best first. It fails only if there are none.
func (m *member) choices(ownFirst bool) ([]*credentials, error) {
	var all []*credentials
	var problems []error
	add := func(c *credentials, err error) {
		if problems = append(problems, err); err == nil {
			all = append(all, c)
		}
	}
	if m.Pending.Token != "" {
		add(parseCredentials(m.Pending.Token))
	}
	if ownFirst && m.canSignIn() {
		add(m.own.credentials, nil)
	}
	for _, path := range []string{m.Source, kubeletKubeconfig()} {
		if path != "" {
			add(readCredentials(path))
		}
	}
	if !ownFirst && m.canSignIn() {
		add(m.own.credentials, nil)
	}
	if all == nil {
		return nil, errors.Join(append(problems, errors.New("cannot find the kubelet's credentials to ask for a certificate with: "+
			"run `nodectl fleet join` with --kubeconfig, or with --token-file, --server and --ca-file"))...)
	}
	return all, nil
}
