package cert_test

import (
	"crypto/x509"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/testing/pkitest"
	"nodectl/tasks/tasktest"
)

func TestFirstRunIssuesWhatIsDeclared(t *testing.T) {
	n := newNode(t)
	r := n.apply(app("organizations: [b, a], altNames: [LocalHost, '::1', 127.0.0.1], chain: true, keyMode: 640"), ca("commonName: root"))

	assert.ElementsMatch(t, []string{"create cert:ca", "create cert:app"}, actions(r))
	n.verify("app/tls", "app/ca.crt")
	cert := n.cert("app/tls.crt")
	assert.Equal(t, "CN=app,O=a+O=b", cert.Subject.String())
	assert.Equal(t, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, cert.ExtKeyUsage)
	assert.NoError(t, cert.VerifyHostname("localhost"))
	assert.NoError(t, cert.VerifyHostname("::1"))
	assert.Equal(t, n.now.Add(-2*day).UTC(), cert.NotBefore)
	assert.Equal(t, n.now.Add(3650*day).UTC(), n.cert("pki/ca.crt").NotAfter)
	assert.True(t, strings.HasSuffix(n.read("app/tls.crt"), n.read("pki/ca.crt")))
	for name, mode := range map[string]os.FileMode{"app/tls.crt": 0o644, "app/tls.key": 0o640, "app/ca.crt": 0o644, "pki/ca.key": 0o600} {
		info, err := os.Stat(n.path(name))
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode(), name)
	}
}

func TestKeysReachNoReportAndNoDatabase(t *testing.T) {
	n := newNode(t)
	printed, err := json.Marshal(n.apply(ca(), app()))
	require.NoError(t, err)
	databases, _ := filepath.Glob(filepath.Join(n.state, "*.db"))
	require.Len(t, databases, 1)
	database, err := os.ReadFile(databases[0])
	require.NoError(t, err)

	for _, key := range []string{"pki/ca.key", "app/tls.key"} {
		assert.NotContains(t, string(printed)+string(database), strings.Split(n.read(key), "\n")[2])
	}
}

func TestLeafIsReissuedAndSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		entry, reason string
		newKey        bool
	}{
		"names":         {entry: app("altNames: [a.example]"), reason: `it has altNames "", not "a.example"`},
		"common name":   {entry: app("commonName: other"), reason: `it has commonName "app", not "other"`},
		"organizations": {entry: app("organizations: [x]"), reason: "organizations"},
		"type":          {entry: strings.Replace(app(), "server", "clientServer", 1), reason: `it has type "server"`},
		"signer":        {entry: leaf("app", "second", "ca: /app/ca.crt"), reason: "not signed by"},
		"validity":      {entry: app("validity: 1h"), reason: "validity differs"},
		"key type":      {entry: app("keyType: ed25519"), reason: "its key type is ecdsa-p256, not ed25519", newKey: true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			const second = "{name: second, type: ca, cert: /pki/2.crt, key: /pki/2.key}"
			n.apply(ca(), second, app())
			key, cert := n.read("app/tls.key"), n.read("app/tls.crt")

			r := n.apply(ca(), second, c.entry)
			assert.Equal(t, []string{"update cert:app"}, actions(r))
			assert.Contains(t, r.Changes[0].Reason, c.reason)
			assert.False(t, r.Changes[0].Drift)
			assert.NotEqual(t, cert, n.read("app/tls.crt"))
			assert.Equal(t, c.newKey, key != n.read("app/tls.key"))
			n.verify("app/tls", "app/ca.crt")
		})
	}
}

func TestChainAndModeNeedNoNewCertificate(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())
	alone := n.read("app/tls.crt")

	assert.Equal(t, "the chain differs", n.apply(ca(), app("chain: true")).Changes[0].Reason)
	assert.Equal(t, alone+n.read("pki/ca.crt"), n.read("app/tls.crt"))
	assert.Equal(t, "the chain differs; the mode of /app/tls.crt differs", n.apply(ca(), app("certMode: 600")).Changes[0].Reason)
	assert.Equal(t, alone, n.read("app/tls.crt"))
}

func TestDamageIsDriftAndIsPutBack(t *testing.T) {
	other := pkitest.NewCA(t, "ca")
	for name, damage := range map[string]func(n *node, stem string){
		"lost key":         func(n *node, stem string) { n.remove(stem + ".key") },
		"lost certificate": func(n *node, stem string) { n.remove(stem + ".crt") },
		"both lost":        func(n *node, stem string) { n.remove(stem+".crt", stem+".key") },
		"another key":      func(n *node, stem string) { n.write(stem+".key", other.KeyPEM) },
		"another pair":     func(n *node, stem string) { n.write(stem+".key", other.KeyPEM); n.write(stem+".crt", other.CertPEM) },
		"emptied":          func(n *node, stem string) { n.write(stem+".crt", nil) },
		"readable key":     func(n *node, stem string) { require.NoError(n.t, os.Chmod(n.path(stem+".key"), 0o644)) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.apply(ca(), app("chain: true"))
			whole := tasktest.Tree(n.root)(t)
			for id, stem := range map[string]string{"cert:ca": "pki/ca", "cert:app": "app/tls"} {
				damage(n, stem)
				r := n.apply()
				require.Len(t, r.Changes, 1)
				assert.True(t, n.change(r, id).Drift)
				assert.Equal(t, whole, tasktest.Tree(n.root)(t))
			}
		})
	}
}

func TestSignerThatTheSameRunWrites(t *testing.T) {
	n := newNode(t)
	declare := func(signer pkitest.CA) []string {
		text := func(pem []byte) string { return `"` + strings.ReplaceAll(string(pem), "\n", `\n`) + `"` }
		return []string{
			leaf("app", "{cert: /ext/ca.crt, key: /ext/ca.key}", "ca: /app/ca.crt"),
			"files: [{path: /ext/ca.crt, content: " + text(signer.CertPEM) + "}, {path: /ext/ca.key, content: " + text(signer.KeyPEM) + "}]",
		}
	}
	for range 2 {
		signer := pkitest.NewCA(t, "external")
		n.apply(declare(signer)...)
		assert.Equal(t, string(signer.CertPEM), n.read("app/ca.crt"))
		n.verify("app/tls", "app/ca.crt")
	}
}

func TestFailingSignerLeavesThePairAlone(t *testing.T) {
	n := newNode(t)
	signer := pkitest.NewCA(t, "external")
	n.write("ca.crt", signer.CertPEM)
	n.write("ca.key", signer.KeyPEM)
	const byPath = "{cert: /ca.crt, key: /ca.key}"
	n.apply(leaf("app", byPath))

	n.write("ca.key", pkitest.NewCA(t, "other").KeyPEM)
	before := tasktest.Tree(n.root)(t)
	assert.Contains(t, n.refused(leaf("app", byPath, "keyType: ed25519")), "the signer's key does not belong to its certificate")
	assert.Equal(t, before, tasktest.Tree(n.root)(t))

	n.remove("ca.key")
	assert.Empty(t, n.apply(leaf("app", byPath)).Changes, "the signer's key is needed only to sign")
}

func TestKeyStoreSignerLeavesNoKeyInAnImage(t *testing.T) {
	n := newNode(t)
	store, old, next := t.TempDir(), pkitest.NewCA(t, "old"), pkitest.NewCA(t, "next")
	promote := func(id string) {
		items := []pkitest.Item{{ID: "1", Cert: old.CertPEM, Key: old.KeyPEM}, {ID: "2", Cert: next.CertPEM, Key: next.KeyPEM}}
		require.NoError(t, os.MkdirAll(store+"/private/etcd", 0o750))
		require.NoError(t, os.WriteFile(store+"/private/etcd/keyset.yaml", pkitest.Keyset(id, items...), 0o600))
	}
	promote("1")
	n.apply(leaf("app", "etcd", "ca: /app/ca.crt, chain: true"), "cluster: {keyStore: "+store+"}")
	assert.Equal(t, "old", n.cert("app/tls.crt").Issuer.CommonName)
	assert.Len(t, n.certs("app/tls.crt"), 2)
	assert.Equal(t, string(old.CertPEM)+string(next.CertPEM), n.read("app/ca.crt"))

	promote("2")
	n.apply()
	assert.Equal(t, "next", n.cert("app/tls.crt").Issuer.CommonName)
	n.verify("app/tls", "app/ca.crt")
	stored := tasktest.Tree(n.state)(t)
	assert.Contains(t, stored, strings.Split(n.read("app/tls.key"), "\n")[2])
	assert.NotContains(t, stored, strings.Split(string(next.KeyPEM), "\n")[2])
}

func TestBadEntries(t *testing.T) {
	for want, lines := range map[string][]string{
		"spec.yaml:3:5: certificate app: its signer ca is no certificate": {app()},
		"its signer app is not of type ca":                                {ca(), app(), leaf("b", "app")},
		"names itself":                                                    {ca("signer: ca")},
		"form a cycle":                                                    {ca("signer: b"), "{name: b, type: ca, signer: ca, cert: /b.crt, key: /b.key}"},
		"needs both `cert` and `key`":                                     {"{name: ca, type: ca, cert: /ca.crt}"},
		"must be different files":                                         {ca(), leaf("app", "ca", "ca: /app/tls.crt")},
		"overwrite a file of its signer":                                  {leaf("app", "{cert: /x.crt, key: /x.key}", "ca: /x.key")},
		"at least 5s":                                                     {ca("validity: 1s")},
		"with another signer, mode or owner":                              {ca(), app(), leaf("b", "ca", "ca: /app/ca.crt, caMode: 600")},
		"/app/ca.crt is written by":                                       {ca(), app(), "files: [{path: /app/ca.crt, content: x}]"},
		"cannot read the signer /x.crt":                                   {leaf("app", "{cert: /x.crt, key: /x.key}")},
		"set cluster.keyStore":                                            {leaf("app", "{bootstrap: 'https://127.0.0.1:1', name: kubelet}")},
		"cannot read ca from the key store":                               {app(), "cluster: {keyStore: missing}"},
	} {
		t.Run(want, func(t *testing.T) { assert.Contains(t, newNode(t).refused(lines...), want) })
	}
}

func TestSymlinkIsNotReplaced(t *testing.T) {
	n := newNode(t)
	n.write("pki/other", nil)
	require.NoError(t, os.Symlink("other", n.path("pki/ca.key")))
	assert.Contains(t, n.refused(ca()), "cannot write /pki/ca.key: it is a symlink")
}
