package cert_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"nodectl/internal/testing/pkitest"
	"nodectl/tasks/tasktest"
)

func TestReleaseRemovesLeavesAndKeepsCAs(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())
	n.apply("files: []")
	assert.NoDirExists(t, n.path("app"))
	assert.FileExists(t, n.path("pki/ca.key"))

	n.rollback(0)
	assert.Empty(t, tasktest.Tree(n.root)(t))
}

func TestSharedCAFileStaysWhileAnyoneNamesIt(t *testing.T) {
	n := newNode(t)
	a, b, c := leaf("a", "ca", "ca: /shared.crt"), leaf("b", "ca", "ca: /shared.crt"), leaf("c", "ca", "ca: /pki/ca.crt")
	n.apply(ca(), a, b, c)
	n.rotate("cert:ca")

	assert.ElementsMatch(t, []string{"delete cert:a", "delete cert:c"}, actions(n.apply(ca(), b)))
	n.verify("b/tls", "shared.crt")
	n.verify("b/tls", "pki/ca.crt")
	n.apply(ca())
	assert.NoFileExists(t, n.path("shared.crt"))
}

func TestMovingReleasesTheOldPaths(t *testing.T) {
	n := newNode(t)
	n.write("app/tls.crt", []byte("first found"))
	n.write("new/tls.key", []byte("second found"))
	found := tasktest.Tree(n.root)(t)
	n.apply(ca(), app())
	first := tasktest.Tree(n.root)(t)
	pair := n.read("app/tls.crt") + n.read("app/tls.key")

	change := n.change(n.apply(ca(), strings.ReplaceAll(app(), "/app/", "/new/")), "cert:app")
	assert.Contains(t, change.Reason, "moved from /app/tls.key and /app/tls.crt")
	assert.False(t, change.Drift)
	assert.Equal(t, pair, n.read("new/tls.crt")+n.read("new/tls.key"))
	assert.Equal(t, "first found", n.read("app/tls.crt"))
	assert.NoFileExists(t, n.path("app/tls.key"))
	assert.NoFileExists(t, n.path("app/ca.crt"))

	n.rollback(1)
	assert.Equal(t, first, tasktest.Tree(n.root)(t))
	n.rollback(2)
	n.rollback(0)
	assert.Equal(t, found, tasktest.Tree(n.root)(t))
}

func TestCertificatesThatSwapPaths(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), leaf("a", "ca"), leaf("b", "ca"))
	n.apply(ca(), strings.ReplaceAll(leaf("a", "ca"), "/a/", "/b/"), strings.ReplaceAll(leaf("b", "ca"), "/b/", "/a/"))
	assert.Equal(t, "a", n.cert("b/tls.crt").Subject.CommonName)
	n.verify("a/tls", "pki/ca.crt")
	n.verify("b/tls", "pki/ca.crt")

	n.rollback(0)
	assert.Empty(t, tasktest.Tree(n.root)(t))
}

func TestRollback(t *testing.T) {
	// Each case begins after run 1, and then goes back to it.
	for name, c := range map[string]struct {
		since              func(n *node)
		oldCert, untouched bool
		newKey             bool
	}{
		"keeps a renewed certificate": {untouched: true, since: func(n *node) { n.now = n.now.Add(400 * day); n.apply() }},
		"keeps a rotated certificate": {untouched: true, newKey: true, since: func(n *node) { n.rotate("cert:app") }},
		"keeps a rotated CA":          {untouched: true, since: func(n *node) { n.rotate("cert:ca") }},
		"restores the earlier names":  {oldCert: true, since: func(n *node) { n.apply(ca(), app("commonName: x")) }},
		"restores the earlier key":    {oldCert: true, since: func(n *node) { n.apply(ca(), app("keyType: ed25519")) }},
		"restores what was released":  {oldCert: true, since: func(n *node) { n.apply(ca("onRemove: release")); n.apply("files: []") }},
		"puts back nothing expired":   {since: func(n *node) { n.now = n.now.Add(500 * day); n.apply(ca(), app("commonName: x")) }},
		"puts back no rotated key":    {newKey: true, since: func(n *node) { n.apply(ca(), app("commonName: x")); n.rotate("cert:app") }},
		"follows a CA rotated since":  {since: func(n *node) { n.apply(ca(), app("commonName: x")); n.rotate("cert:ca") }},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.apply(ca(), app())
			cert, key := n.read("app/tls.crt"), n.read("app/tls.key")
			c.since(n)
			before := tasktest.Tree(n.root)(t)

			n.rollback(1)
			n.verify("app/tls", "app/ca.crt")
			n.verify("app/tls", "pki/ca.crt")
			assert.Equal(t, "app", n.cert("app/tls.crt").Subject.CommonName)
			assert.Equal(t, c.oldCert, cert == n.read("app/tls.crt"))
			assert.Equal(t, c.newKey, key != n.read("app/tls.key"))
			assert.Equal(t, c.untouched, before == tasktest.Tree(n.root)(t))
		})
	}
}

func TestFoundCertificateIsNotPutBackOnceExpired(t *testing.T) {
	n := newNode(t)
	found := pkitest.NewCAFor(t, "snakeoil", n.now, time.Hour)
	n.write("app/tls.crt", found.CertPEM)
	n.write("app/tls.key", found.KeyPEM)
	n.apply(ca(), app())
	n.rollback(0)
	assert.Equal(t, string(found.CertPEM), n.read("app/tls.crt"))

	n.apply(ca(), app())
	n.now = n.now.Add(day)
	assert.Contains(t, strings.Join(n.rollback(0).Warnings, "\n"), "left in place")
	assert.Equal(t, "app", n.cert("app/tls.crt").Subject.CommonName)
}

func TestMovingLeavesNoFolderBehind(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())
	n.apply(ca(), strings.ReplaceAll(app(), "/app/", "/new/"))
	assert.NoDirExists(t, n.path("app"))
}
