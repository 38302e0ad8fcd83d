package join

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"time"

	"nodectl/internal/control/env"
	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// DefaultKubeconfig is the file that a join writes.
const DefaultKubeconfig = "/etc/nodectl.kubeconfig"

// The API's limits on the lifetime that a request asks for.
const (
	shortestLifetime = 10 * time.Minute
	longestLifetime  = math.MaxInt32 * time.Second
)

// Options are the flags of join. Out and Lifetime default to those of the last join.
type Options struct {
	Out      string
	Lifetime time.Duration
	// Token takes the place of a kubeconfig.
	Token *Token
	// Renew asks for a certificate even if the present one is not due.
	Renew bool
	// NoWait leaves the request for a later command to pick up.
	NoWait  bool
	Timeout time.Duration
}

// Ask gets this node a certificate, unless it has one that is not due.
func Ask(ctx context.Context, e *env.Env, o Options) (*report.Join, error) {
	switch {
	case e.Offline():
		return nil, errors.New("cannot join under --root: every machine made from that tree would have the same key")
	case o.Lifetime != 0 && (o.Lifetime < shortestLifetime || o.Lifetime > longestLifetime):
		return nil, errors.New("--lifetime is from 10 minutes to 68 years")
	}
	var logged string
	for began, sent := e.Now(), false; ; {
		m, err := askOnce(ctx, e, o, sent)
		switch {
		case err != nil && (o.NoWait || !mayPass(err)):
			return nil, err
		case err == nil && (o.NoWait || m.Pending.Key == ""):
			return m.report(), nil
		}
		progress := fmt.Sprint(err)
		if err == nil {
			sent, progress = true, m.Pending.WaitsFor
		}
		waited := e.Now().Sub(began)
		if waited >= o.Timeout {
			return nil, fmt.Errorf("gave up after %s: %s; run `nodectl fleet join` again to carry on", o.Timeout, progress)
		}
		if progress != logged {
			e.Log.Info().Msg(progress)
			logged = progress
		}
		// A whole fleet may be waiting, so it asks less often as time goes by.
		if err := kube.Pause(ctx, min(250*time.Millisecond+waited/10, 5*time.Second, o.Timeout-waited)); err != nil {
			return nil, err
		}
	}
}

// mayPass is true while the API server is away. A server that the CA has not signed stays so.
func mayPass(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return kube.Unreachable(err) && !untrusted
}

// askOnce reads the record afresh, since the timer may have moved the request on.
func askOnce(ctx context.Context, e *env.Env, o Options, sent bool) (*member, error) {
	held, err := lock(ctx, e.StateDir)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	before, err := readRecord(e.StateDir)
	if err != nil {
		return nil, err
	}
	m := &member{env: e, record: before, stored: before}
	if !sent {
		err = m.begin(ctx, o)
		if err != nil && m.Denial == "" {
			// A mistaken join must not disturb the renewal of a good one.
			m.record = before
			err = errors.Join(err, m.save())
		}
		return m, err
	}
	if err := m.readOwn(); err != nil {
		return nil, err
	}
	switch {
	case m.Denial != "":
		return nil, errors.New(m.Denial)
	case !m.isDue():
		return m, nil
	}
	choices, err := m.choices(false)
	if err != nil {
		return nil, err
	}
	return m, m.advance(ctx, choices)
}

// begin puts the options in the record, and sends a request if one is needed.
func (m *member) begin(ctx context.Context, o Options) error {
	e := m.env
	m.Node, m.Denial = cmp.Or(e.NodeName, m.Node, e.Parts.Host.NodeName), ""
	m.Kubeconfig, m.Lifetime = cmp.Or(o.Out, m.Kubeconfig, DefaultKubeconfig), cmp.Or(o.Lifetime, m.Lifetime)
	if !isNodeName(m.Node) {
		return fmt.Errorf("%q cannot be the name of a Node: give --node-name, in lower case", m.Node)
	}
	newTerms := m.stored.Node != "" && (m.Node != m.stored.Node || m.Lifetime != m.stored.Lifetime)
	if newTerms {
		m.Pending.Key = ""
	}
	if err := m.readOwn(); err != nil {
		return err
	}
	choices, err := m.given(o)
	if err != nil {
		return err
	}
	if o.Renew || newTerms || m.isDue() || !m.own.sameCluster(choices[0]) {
		return m.advance(ctx, choices)
	}
	m.Pending = pending{}
	return m.save()
}

// given records the credentials that the flags name, and returns only those. With no such flag it returns all that there are.
func (m *member) given(o Options) (_ []*credentials, err error) {
	var c *credentials
	switch {
	case o.Token != nil:
		if m.Pending.Token, err = o.Token.kubeconfig(); err == nil {
			c, err = parseCredentials(m.Pending.Token)
		}
	case m.env.Kubeconfig != "" && m.env.Kubeconfig != m.Kubeconfig:
		m.Source, m.Pending.Token = m.env.Kubeconfig, ""
		c, err = readCredentials(m.Source)
	default:
		return m.choices(m.env.Kubeconfig != "")
	}
	return []*credentials{c}, err
}

func (m *member) report() *report.Join {
	r := &report.Join{Node: m.Node, User: userPrefix + m.Node, Kubeconfig: m.Kubeconfig, Result: report.Joined}
	if m.Pending.Key != "" {
		r.Result, r.Note = report.JoinPending, m.Pending.WaitsFor
		return r
	}
	r.NotAfter, r.Renewal = m.own.cert.NotAfter, renewal(m.own.cert)
	// The signer backdates the end of a long certificate too.
	if got := lifetime(m.own.cert); got < time.Hour || got < m.Lifetime-signerBackdate {
		r.Note = fmt.Sprintf("the signer gave the certificate only %s: a renewal must be asked for, approved and picked up within half of that", got)
	}
	return r
}
