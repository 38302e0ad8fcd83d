package cert_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/control/rollback"
	"nodectl/internal/control/runner"
	"nodectl/internal/node/pki"
	"nodectl/internal/output/report"
)

const day = 24 * time.Hour

// node is a root folder with a clock of its own, driven as the commands drive it.
type node struct {
	t                 *testing.T
	root, state, spec string
	name              string
	now               time.Time
}

func newNode(t *testing.T) *node {
	t.Parallel()
	return &node{t: t, root: t.TempDir(), state: t.TempDir(), spec: filepath.Join(t.TempDir(), "spec.yaml"), name: "node", now: time.Now().Truncate(time.Second)}
}

func (n *node) env() *env.Env {
	e := env.New(env.Options{
		Root: n.root, StateDir: n.state, Sources: []string{n.spec}, NodeName: n.name, Log: zerolog.Nop(), Now: func() time.Time { return n.now },
	})
	n.t.Cleanup(e.Close)
	return e
}

// declare writes a spec: entries of `certificates`, and then any other sections.
func (n *node) declare(lines ...string) {
	text := "apiVersion: nodectl/v1\ncertificates:\n"
	for _, line := range lines {
		if strings.HasPrefix(line, "{") {
			line = "  - " + line
		}
		text += line + "\n"
	}
	require.NoError(n.t, os.WriteFile(n.spec, []byte(text), 0o600))
}

// try applies a new spec or, with no lines, the last one again.
func (n *node) try(lines ...string) *report.Report {
	if len(lines) > 0 {
		n.declare(lines...)
	}
	return runner.New(n.env()).Apply(n.t.Context(), runner.ApplyOptions{AllowRelease: true}).Report()
}

// apply is try for what must succeed, as planned, and leave nothing to do.
func (n *node) apply(lines ...string) *report.Report {
	n.t.Helper()
	if len(lines) > 0 {
		n.declare(lines...)
	}
	planned := query.Plan(n.t.Context(), n.env(), true).Report()
	r := n.succeeded(n.try())
	require.ElementsMatch(n.t, actions(planned), actions(r), "the plan was wrong")
	require.Empty(n.t, n.succeeded(n.try()).Changes, "a second run has work")
	return r
}

func (n *node) succeeded(r *report.Report) *report.Report {
	n.t.Helper()
	require.Nil(n.t, r.Error)
	return r
}

func (n *node) refused(lines ...string) string {
	n.t.Helper()
	r := n.try(lines...)
	require.NotNil(n.t, r.Error)
	require.True(n.t, r.Harmless, "the node was touched")
	return r.Error.Message
}

func (n *node) rotate(id string) *report.Report {
	return n.succeeded(runner.New(n.env()).Rotate(n.t.Context(), []string{id}).Report())
}

func (n *node) rollback(to int) *report.Report {
	n.t.Helper()
	return n.succeeded(runner.New(n.env()).Rollback(n.t.Context(), rollback.Options{To: &to}).Report())
}

func actions(r *report.Report) (list []string) {
	for _, change := range r.Changes {
		list = append(list, change.Action+" "+change.ID)
	}
	return list
}

func (n *node) change(r *report.Report, id string) report.Change {
	n.t.Helper()
	for _, change := range r.Changes {
		if change.ID == id {
			return change
		}
	}
	require.FailNow(n.t, "no change of "+id, "%v", actions(r))
	return report.Change{}
}

func (n *node) path(name string) string { return filepath.Join(n.root, name) }

func (n *node) read(name string) string {
	n.t.Helper()
	data, err := os.ReadFile(n.path(name))
	require.NoError(n.t, err)
	return string(data)
}

func (n *node) write(name string, data []byte) {
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.path(name)), 0o750))
	require.NoError(n.t, os.WriteFile(n.path(name), data, 0o600))
}

func (n *node) remove(names ...string) {
	for _, name := range names {
		require.NoError(n.t, os.Remove(n.path(name)))
	}
}

func (n *node) certs(name string) []*x509.Certificate {
	n.t.Helper()
	certs, err := pki.ParseCertificates([]byte(n.read(name)))
	require.NoError(n.t, err)
	return certs
}

func (n *node) cert(name string) *x509.Certificate { return n.certs(name)[0] }

// verify checks that STEM.crt belongs to STEM.key and is valid now under the CAs in a file.
func (n *node) verify(stem, caFile string) {
	n.t.Helper()
	_, err := tls.LoadX509KeyPair(n.path(stem+".crt"), n.path(stem+".key"))
	require.NoError(n.t, err)
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: n.now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	options.Roots.AppendCertsFromPEM([]byte(n.read(caFile)))
	options.Intermediates.AppendCertsFromPEM([]byte(n.read(stem + ".crt")))
	_, err = n.cert(stem + ".crt").Verify(options)
	require.NoError(n.t, err)
}

// ca and app are the entries that most tests use, with any further fields.
func ca(fields ...string) string {
	return "{" + strings.Join(append(fields, "name: ca, type: ca, cert: /pki/ca.crt, key: /pki/ca.key"), ", ") + "}"
}

func app(fields ...string) string { return leaf("app", "ca", append(fields, "ca: /app/ca.crt")...) }

func leaf(name, signer string, fields ...string) string {
	own := "name: " + name + ", type: server, signer: " + signer + ", cert: /" + name + "/tls.crt, key: /" + name + "/tls.key"
	return "{" + strings.Join(append(fields, own), ", ") + "}"
}
