package cert_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/runner"
	"nodectl/internal/testing/pkitest"
	"nodectl/tasks/tasktest"
)

func TestRenewedCAKeepsItsLeavesValid(t *testing.T) {
	n := newNode(t)
	n.apply(ca("validity: 90d"), app("validity: 40d"))
	n.now = n.now.Add(50 * day)
	n.apply(ca("validity: 90d"), app("validity: 40d, chain: true"))
	old, key, leaf := n.cert("pki/ca.crt"), n.read("pki/ca.key"), n.cert("app/tls.crt")
	n.write("old-ca.crt", []byte(n.read("pki/ca.crt")))

	n.now = n.now.Add(11 * day)
	r := n.apply()
	assert.False(t, n.change(r, "cert:ca").Drift || n.change(r, "cert:app").Drift)
	renewed := n.cert("pki/ca.crt")
	assert.True(t, renewed.NotAfter.After(old.NotAfter))
	assert.Equal(t, key, n.read("pki/ca.key"))
	assert.Equal(t, old.RawSubject, renewed.RawSubject)
	assert.Equal(t, old.SubjectKeyId, renewed.SubjectKeyId)
	assert.Equal(t, leaf.Raw, n.cert("app/tls.crt").Raw)
	assert.Equal(t, renewed.Raw, n.certs("app/tls.crt")[1].Raw)
	assert.Equal(t, n.read("pki/ca.crt"), n.read("app/ca.crt"))
	n.verify("app/tls", "app/ca.crt")
	n.verify("app/tls", "old-ca.crt")
}

func TestLeavesFollowARotatedCA(t *testing.T) {
	n := newNode(t)
	const middle = "{name: middle, type: ca, signer: ca, chain: true, cert: /pki/middle.crt, key: /pki/middle.key}"
	n.apply(ca("ca: /trust/root.crt"), middle, app(), leaf("deep", "middle", "chain: true, ca: /deep/ca.crt"))
	keys := func() []string {
		return []string{n.read("app/tls.key"), n.read("pki/middle.key"), n.read("deep/tls.key")}
	}
	caKey, others := n.read("pki/ca.key"), keys()

	n.rotate("cert:ca")
	assert.NotEqual(t, caKey, n.read("pki/ca.key"))
	assert.Equal(t, others, keys())
	assert.Equal(t, n.read("pki/ca.crt"), n.read("trust/root.crt"))
	assert.Equal(t, n.read("pki/middle.crt"), n.read("deep/ca.crt"))
	n.verify("app/tls", "app/ca.crt")
	n.verify("deep/tls", "pki/ca.crt")
	assert.Empty(t, n.apply().Changes)

	assert.Equal(t, []string{"update cert:app"}, actions(n.rotate("cert:app")))
	assert.NotEqual(t, others[0], n.read("app/tls.key"))
	n.verify("app/tls", "app/ca.crt")
}

func TestACAThatWasDeclaredAsFilesKeepsItsKey(t *testing.T) {
	n := newNode(t)
	n.apply(ca())
	cert, key := n.read("pki/ca.crt"), n.read("pki/ca.key")
	n.rollback(0)
	n.apply(fmt.Sprintf("  []\nfiles: [{path: /pki/ca.crt, content: %q}, {path: /pki/ca.key, content: %q}]", cert, key))

	n.apply(ca(), app())
	assert.Equal(t, key, n.read("pki/ca.key"))
	n.verify("app/tls", "pki/ca.crt")
	n.rotate("cert:ca")
	n.rollback(3)
	assert.Equal(t, key, n.read("pki/ca.key"))
	n.apply(ca())
	n.rotate("cert:ca")
	n.rollback(0)
	assert.NoDirExists(t, n.path("pki"))
}

func TestExistingCA(t *testing.T) {
	found, other := pkitest.NewCA(t, "ca"), pkitest.NewCA(t, "ca")
	for name, c := range map[string]struct {
		cert, key     []byte
		entry, refuse string
	}{
		"is adopted":       {cert: found.CertPEM, key: found.KeyPEM, entry: ca()},
		"a key alone":      {key: found.KeyPEM, entry: ca()},
		"another name":     {cert: found.CertPEM, key: found.KeyPEM, entry: ca("commonName: x"), refuse: `it has commonName "ca", not "x"`},
		"another key type": {cert: found.CertPEM, key: found.KeyPEM, entry: ca("keyType: ed25519"), refuse: "its key type is"},
		"no key":           {cert: found.CertPEM, entry: ca(), refuse: "the key is missing"},
		"the wrong key":    {cert: found.CertPEM, key: other.KeyPEM, entry: ca(), refuse: "the key does not match"},
		"rubbish":          {cert: []byte("x"), key: found.KeyPEM, entry: ca(), refuse: "holds no certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			for path, data := range map[string][]byte{"pki/ca.crt": c.cert, "pki/ca.key": c.key} {
				if data != nil {
					n.write(path, data)
				}
			}
			if c.refuse != "" {
				assert.Contains(t, n.refused(c.entry, app()), c.refuse)
				return
			}
			n.apply(c.entry, app())
			assert.Equal(t, string(found.KeyPEM), n.read("pki/ca.key"))
			n.write("found.crt", found.CertPEM)
			n.verify("app/tls", "found.crt")
		})
	}
}

func TestManagedCAIsReplacedOnlyAsTheErrorSays(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())
	assert.Contains(t, n.refused("{name: ca, type: client, signer: b, cert: /pki/ca.crt, key: /pki/ca.key}", "{name: b, type: ca, cert: /b.crt, key: /b.key}"), "it is a CA")
	assert.Contains(t, n.refused(ca("commonName: new"), app()), "move its two files away and run `nodectl forget cert:ca`")

	n.remove("pki/ca.crt", "pki/ca.key")
	require.NoError(t, runner.New(n.env()).Forget(t.Context(), []string{"cert:ca"}))
	n.apply()
	assert.Equal(t, "new", n.cert("app/tls.crt").Issuer.CommonName)
	n.verify("app/tls", "app/ca.crt")

	n.rollback(1)
	assert.Equal(t, "ca", n.cert("app/tls.crt").Issuer.CommonName)
	n.verify("app/tls", "pki/ca.crt")
}

func TestMovedCAKeepsItsKeyAndOverwritesNoOther(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())
	key, moved := n.read("pki/ca.key"), strings.ReplaceAll(ca(), "/pki/", "/new/")
	n.write("new/ca.key", pkitest.NewCA(t, "ca").KeyPEM)
	before := tasktest.Tree(n.root)(t)
	assert.Contains(t, n.refused(moved, app()), "another one is there")
	assert.Equal(t, before, tasktest.Tree(n.root)(t))

	n.remove("new/ca.key")
	r := n.succeeded(n.try())
	assert.Equal(t, []string{"update cert:ca"}, actions(r))
	assert.Equal(t, key, n.read("new/ca.key"))
	assert.NoFileExists(t, n.path("pki/ca.key"))
}

func TestLeafThatNamesTheCAsOwnFilePicksUpItsRenewal(t *testing.T) {
	n := newNode(t)
	client := leaf("app", "ca", "ca: /pki/ca.crt, reloads: [app]")
	n.apply(ca(), client)

	r := n.apply(ca("validity: 4000d"), client)
	assert.Equal(t, []string{"update cert:ca"}, actions(r))
	require.Len(t, r.Skipped, 1)
	assert.Equal(t, "reload service:app.service", r.Skipped[0].Action+" "+r.Skipped[0].ID)
}
