package cert_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// leafAt is a leaf with its certificate and key at the given paths.
func leafAt(cert, key string, fields ...string) string {
	return "{" + strings.Join(append(fields, fmt.Sprintf("name: app, type: server, signer: ca, cert: %s, key: %s", cert, key)), ", ") + "}"
}

func (n *node) keyPair(cert, key string) tls.Certificate {
	n.t.Helper()
	pair, err := tls.LoadX509KeyPair(n.path(cert), n.path(key))
	require.NoError(n.t, err)
	return pair
}

func TestOneFileForCertificateAndKey(t *testing.T) {
	n := newNode(t)
	n.apply("{name: ca, type: ca, cert: /ca.pem, key: /ca.pem}", leafAt("/app.pem", "/app.pem", "chain: true", "ca: /ca.crt", "validity: 30d"))
	first, text := n.keyPair("/app.pem", "/app.pem"), n.read("/app.pem")
	assert.Len(t, first.Certificate, 2)
	assert.Equal(t, 1, strings.Count(text, "BEGIN PRIVATE KEY"), "the signer's key stays out of the chain")
	assert.NotContains(t, n.read("/ca.crt"), "PRIVATE")
	info, err := os.Stat(n.path("/app.pem"))
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())

	n.write("/app.pem", []byte(text[:len(text)/8]))
	n.apply()
	assert.Equal(t, text, n.read("/app.pem"), "damage is repaired from the store")

	n.now = n.now.Add(25 * day)
	n.apply()
	renewed := n.keyPair("/app.pem", "/app.pem")
	assert.Equal(t, first.PrivateKey, renewed.PrivateKey)
	assert.True(t, renewed.Leaf.NotAfter.After(first.Leaf.NotAfter))

	n.rotate("cert:app")
	assert.NotEqual(t, first.PrivateKey, n.keyPair("/app.pem", "/app.pem").PrivateKey)

	n.rollback(0)
	assert.NoFileExists(t, n.path("/app.pem"))
}

func TestMovingBetweenOneFileAndTwoKeepsThePairAndHidesTheKey(t *testing.T) {
	n := newNode(t)
	layouts := [][2]string{{"/a", "/a"}, {"/b", "/b"}, {"/a", "/b"}, {"/b", "/a"}, {"/c", "/d"}}
	n.apply(ca(), leafAt("/a", "/a"))
	want := n.keyPair("/a", "/a")
	for _, from := range layouts {
		for _, to := range layouts {
			for _, layout := range [][2]string{from, to} {
				cert, key := layout[0], layout[1]
				n.apply(ca(), leafAt(cert, key))
				got := n.keyPair(cert, key)
				require.Equal(t, want.Certificate, got.Certificate, "%v to %v", from, to)
				for _, path := range []string{"/a", "/b", "/c", "/d"} {
					text, err := os.ReadFile(n.path(path))
					require.Equal(t, path == cert || path == key, err == nil, "%v to %v: %s", from, to, path)
					require.Equal(t, path == key, strings.Contains(string(text), "PRIVATE KEY"), "%v to %v: %s", from, to, path)
				}
			}
		}
	}
}

func TestSplittingOneFileRemembersWhatWasAtTheNewPath(t *testing.T) {
	for _, layout := range [][2]string{{"/a", "/b"}, {"/b", "/a"}} {
		t.Run(layout[0], func(t *testing.T) {
			n := newNode(t)
			n.write("/b", []byte("original"))
			n.apply(ca(), leafAt("/a", "/a"))
			n.apply(ca(), leafAt(layout[0], layout[1]))
			n.apply(ca())
			assert.Equal(t, "original", n.read("/b"))
			assert.NoFileExists(t, n.path("/a"))
		})
	}
}

func TestURIAndEmailNames(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app(`altNames: ["spiffe://example.org/ns/Prod", "urn:uuid:1234", Ops@Example.org, localhost]`))
	cert := n.cert("/app/tls.crt")
	assert.Equal(t, "[spiffe://example.org/ns/Prod urn:uuid:1234] [Ops@example.org] [localhost]", fmt.Sprint(cert.URIs, cert.EmailAddresses, cert.DNSNames))
	assert.Len(t, n.apply(ca(), app(`altNames: ["spiffe://example.org/ns/prod", "urn:uuid:1234", Ops@Example.org, localhost]`)).Changes, 1, "case matters in a URI")
}
