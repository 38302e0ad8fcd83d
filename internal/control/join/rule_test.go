package join

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pki"
)

func newKey(t *testing.T) crypto.Signer {
	t.Helper()
	key, err := pki.GenerateKey(pki.ECDSAP256)
	require.NoError(t, err)
	return key
}

// sentBy returns the request that join makes for a node, as the API server stores it.
func sentBy(t *testing.T, node, user string, groups ...string) *request {
	t.Helper()
	r, err := newRequest(node, newKey(t), 0)
	require.NoError(t, err)
	r.Spec.Username, r.Spec.Groups = user, groups
	return r
}

func TestWhoMayAsk(t *testing.T) {
	for _, c := range []struct {
		user, group string
		proof       proof
		refused     bool
	}{
		{user: "system:node:n1", group: "system:nodes", proof: byKubelet},
		{user: "nodectl:node:n1", group: "nodectl:nodes", proof: byRenewal},
		{user: "system:bootstrap:abcdef", group: "system:bootstrappers", proof: byToken},
		{user: "system:node:n2", group: "system:nodes", refused: true},
		{user: "system:node:n10", group: "system:nodes", refused: true},
		{user: "nodectl:node:n2", group: "nodectl:nodes", refused: true},
		{user: "system:node:n1", group: "nodectl:nodes", refused: true},
		{user: "nodectl:node:n1", group: "system:nodes", refused: true},
		{user: "system:bootstrap:abcdef", group: "system:authenticated", refused: true},
		{user: "jane", group: "system:bootstrappers", refused: true},
		{user: "admin", group: "system:masters", refused: true},
		{user: "system:serviceaccount:default:n1", group: "system:serviceaccounts", refused: true},
	} {
		t.Run(c.user+" in "+c.group, func(t *testing.T) {
			got, err := examine(sentBy(t, "n1", c.user, c.group, "system:authenticated"))
			if c.refused {
				require.ErrorContains(t, err, "comes from "+c.user)
				return
			}
			require.NoError(t, err)
			require.Equal(t, claim{"n1", c.proof}, got)
		})
	}
}

func TestWhatMayBeAskedFor(t *testing.T) {
	signed := func(template x509.CertificateRequest, key crypto.Signer) func(*requestSpec) {
		der, err := x509.CreateCertificateRequest(rand.Reader, &template, key)
		require.NoError(t, err)
		return func(s *requestSpec) { s.Request = pem.EncodeToMemory(&pem.Block{Type: pemLabel, Bytes: der}) }
	}
	cn, o, ou := asn1.ObjectIdentifier{2, 5, 4, 3}, asn1.ObjectIdentifier{2, 5, 4, 10}, asn1.ObjectIdentifier{2, 5, 4, 11}
	subject := func(pairs ...any) func(*requestSpec) {
		var name pkix.Name
		for i := 0; i < len(pairs); i += 2 {
			name.ExtraNames = append(name.ExtraNames, pkix.AttributeTypeAndValue{Type: pairs[i].(asn1.ObjectIdentifier), Value: pairs[i+1]})
		}
		return signed(x509.CertificateRequest{Subject: name}, newKey(t))
	}
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	right, asCA := subjectOf("n1"), []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Value: []byte{0x30, 3, 1, 1, 0xff}}}

	for _, c := range []struct {
		name    string
		change  func(*requestSpec)
		refusal string
	}{
		{"the subject in another order", subject(cn, "nodectl:node:n1", o, group), ""},
		{"the usages in another order", func(s *requestSpec) { s.Usages = []string{"digital signature", "client auth"} }, ""},
		{"system:masters instead", subject(cn, "nodectl:node:n1", o, "system:masters"), "its subject"},
		{"system:masters too", subject(cn, "nodectl:node:n1", o, group, o, "system:masters"), "its subject"},
		{"no group", subject(cn, "nodectl:node:n1"), "its subject"},
		{"two common names", subject(cn, "admin", cn, "nodectl:node:n1", o, group), "its subject"},
		{"a further attribute", subject(cn, "nodectl:node:n1", o, group, ou, "x"), "its subject"},
		{"the kubelet's name", subject(cn, "system:node:n1", o, group), "its subject"},
		{"a bare name", subject(cn, "n1", o, group), "its subject"},
		{"no node", subject(cn, "nodectl:node:", o, group), "its subject"},
		{"a name that no Node has", subject(cn, "nodectl:node:n1\n", o, group), "its subject"},
		{"an alternative name", signed(x509.CertificateRequest{Subject: right, DNSNames: []string{"kubernetes"}}, newKey(t)), "extensions"},
		{"to be a CA", signed(x509.CertificateRequest{Subject: right, ExtraExtensions: asCA}, newKey(t)), "extensions"},
		{"a weak key", signed(x509.CertificateRequest{Subject: right}, weak), "2048"},
		{"another signer", func(s *requestSpec) { s.SignerName += "-kubelet" }, "its signer"},
		{"to serve", func(s *requestSpec) { s.Usages = []string{"client auth", "digital signature", "server auth"} }, "its usages"},
		{"too few usages", func(s *requestSpec) { s.Usages = []string{"client auth"} }, "its usages"},
		{"two requests", func(s *requestSpec) { s.Request = append(s.Request, s.Request...) }, "exactly one"},
		{"no request", func(s *requestSpec) { s.Request = nil }, "exactly one"},
		{"a wrong signature", func(s *requestSpec) {
			block, _ := pem.Decode(s.Request)
			block.Bytes[len(block.Bytes)-1] ^= 1
			s.Request = pem.EncodeToMemory(block)
		}, "not a valid"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := sentBy(t, "n1", "system:node:n1", "system:nodes")
			c.change(&r.Spec)
			if _, err := examine(r); c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
		})
	}
}

func TestWhatNamesVouchFor(t *testing.T) {
	examined := func(r *request, conditions ...condition) *candidate {
		c := &candidate{request: r}
		r.Status.Conditions = conditions
		c.claim, c.refusal = examine(r)
		return c
	}
	withToken := func(node string) *request { return sentBy(t, node, "system:bootstrap:abcdef", "system:bootstrappers") }
	token, twin, neighbour := examined(withToken("n1")), examined(withToken("n1")), examined(withToken("n2"))
	deniedTwin := examined(withToken("n1"), condition{Type: denied})
	kubelet := examined(sentBy(t, "n1", "system:node:n1", "system:nodes"))
	stranger := examined(sentBy(t, "n1", "system:node:n2", "system:nodes"))

	for _, c := range []struct {
		name      string
		request   *candidate
		beside    *candidate
		names     []string
		objection string
	}{
		{"a token alone", token, neighbour, nil, "proves no node"},
		{"another node is named", token, neighbour, []string{"n2"}, "proves no node"},
		{"its node is named", token, neighbour, []string{"n1"}, ""},
		{"two tokens for one node", token, twin, []string{"n1"}, "not the only request"},
		{"one of the two is named", token, twin, []string{token.Name}, ""},
		{"one of the two was denied", token, deniedTwin, []string{"n1"}, ""},
		{"a token beside the kubelet", token, kubelet, []string{"n1"}, "not the only request"},
		{"the kubelet beside a token", kubelet, token, nil, ""},
		{"a token beside a stranger", token, stranger, []string{"n1"}, ""},
		{"a stranger is named", stranger, neighbour, []string{"n1", stranger.Name}, "neither that node"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := objection(c.request, []*candidate{c.request, c.beside}, c.names)
			require.Contains(t, got, c.objection)
			require.Equal(t, c.objection == "", got == "", got)
		})
	}
}
