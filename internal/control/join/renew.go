package join

import (
	"context"
	"fmt"
	"time"

	"nodectl/internal/control/env"
	"nodectl/internal/output/report"
)

// renewDeadline bounds how long a renewal holds up the run behind it.
const renewDeadline = 15 * time.Second

// Renew takes a request that is due or pending one step on, and never waits for approval. If nothing is due it only
// reads files. It returns warnings, since a run must go on whatever becomes of the certificate.
func Renew(ctx context.Context, e *env.Env) []string {
	m, err := readMember(e)
	if err == nil && m.shouldRenew() {
		err = m.renew(ctx)
	}
	return m.warnings(err)
}

func (m *member) shouldRenew() bool { return m.Node != "" && m.Denial == "" && m.isDue() }

func (m *member) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, renewDeadline, fmt.Errorf("no answer within %s", renewDeadline))
	defer cancel()
	held, err := lock(ctx, m.env.StateDir)
	if err != nil {
		return err
	}
	defer held.Close()
	// A join may have held the lock.
	fresh, err := readMember(m.env)
	if *m = *fresh; err != nil || !m.shouldRenew() {
		return err
	}
	choices, err := m.choices(true)
	if err == nil {
		err = m.advance(ctx, choices)
	}
	if err == nil && m.Pending.Key == "" {
		m.env.Log.Info().Msgf("%s has a new certificate, which expires %s", m.Kubeconfig, report.Stamp(m.own.cert.NotAfter))
	}
	return err
}

// Expiries has an entry if the node has joined and has a certificate. It only reads files.
func Expiries(e *env.Env) []report.Expiry {
	// Warnings tells of any error.
	m, _ := readMember(e)
	if m.own == nil {
		return nil
	}
	return []report.Expiry{{ID: "kubeconfig:" + m.Kubeconfig, NotAfter: m.own.cert.NotAfter}}
}

// Warnings says what the renewal of the node's certificate needs, if anything. It only reads files.
func Warnings(e *env.Env) []string {
	m, err := readMember(e)
	return m.warnings(err)
}

// warnings says how long the node can still sign in, and what stands between it and a new certificate.
func (m *member) warnings(err error) []string {
	var obstacle string
	switch {
	case m.Node == "" && err != nil:
		return []string{err.Error()}
	case err != nil:
		obstacle = err.Error()
	case m.Denial != "":
		obstacle = m.Denial
	case !m.shouldRenew():
		return nil
	case m.Pending.WaitsFor != "":
		obstacle = m.Pending.WaitsFor
	default:
		obstacle = "no request has reached the cluster yet; the timer sends one, and so does `nodectl fleet join`"
	}
	switch {
	case m.own == nil:
		return []string{fmt.Sprintf("this node has no certificate in %s: %s", m.Kubeconfig, obstacle)}
	case m.canSignIn():
		return []string{fmt.Sprintf("the certificate in %s expires %s, and is not renewed yet: %s", m.Kubeconfig, report.Stamp(m.own.cert.NotAfter), obstacle)}
	}
	return []string{fmt.Sprintf("the certificate in %s expired %s, so this node gets no new spec: %s", m.Kubeconfig, report.Stamp(m.own.cert.NotAfter), obstacle)}
}
