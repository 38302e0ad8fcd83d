package cert_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/query"
	"nodectl/internal/testing/pkitest"
)

func TestRenewalKeepsTheKeyAndIsNotDrift(t *testing.T) {
	for fields, c := range map[string]struct{ early, due time.Duration }{
		"validity: 30s":                   {19 * time.Second, 20 * time.Second},
		"validity: 90d":                   {58 * day, 60 * day},
		"validity: 90d, renewBefore: 10d": {79 * day, 80 * day},
		"commonName: default":             {295 * day, 324 * day},
		"renewBefore: 900d":               {295 * day, 324 * day},
	} {
		t.Run(fields, func(t *testing.T) {
			n := newNode(t)
			n.apply(ca(), app(fields))
			start, key, first := n.now, n.read("app/tls.key"), n.cert("app/tls.crt")

			n.now = start.Add(c.early)
			assert.Empty(t, n.apply().Changes)
			n.now = start.Add(c.due)
			change := n.change(n.apply(), "cert:app")
			assert.Contains(t, change.Reason, "renewal is due")
			assert.False(t, change.Drift)
			assert.Equal(t, key, n.read("app/tls.key"))
			assert.Equal(t, first.NotAfter.Add(c.due), n.cert("app/tls.crt").NotAfter)
		})
	}
}

func TestDefaultValidityDiffersByNode(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())
	lives := map[time.Duration]bool{}
	for i := range 4 {
		n.name = fmt.Sprint("node-", i)
		n.rotate("cert:app")
		life := n.cert("app/tls.crt").NotAfter.Sub(n.now)
		assert.True(t, life >= 455*day && life <= 485*day, life)
		lives[life] = true
	}
	assert.Len(t, lives, 4)
}

func TestCertificatesIssuedTogetherAreNotRenewedTogether(t *testing.T) {
	n := newNode(t)
	lines := []string{ca()}
	for i := range 40 {
		lines = append(lines, fmt.Sprintf("{name: c%d, type: client, signer: ca, validity: 600d, cert: /%[1]d.crt, key: /%[1]d.key}", i))
	}
	n.apply(lines...)
	n.now = n.now.Add(395 * day)
	due := len(query.Plan(t.Context(), n.env(), false).Report().Changes)
	assert.True(t, due > 0 && due < 40, "%d are due", due)
}

func TestNodeThatWasOffForYearsRecovers(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())
	key := n.read("pki/ca.key")
	n.now = n.now.Add(4000 * day)

	assert.Contains(t, n.change(n.apply(), "cert:app").Reason, "expired at")
	assert.Equal(t, key, n.read("pki/ca.key"))
	n.verify("app/tls", "app/ca.crt")
}

func TestClockThatIsSetBack(t *testing.T) {
	n := newNode(t)
	n.apply(ca(), app())

	n.now = n.now.Add(-time.Hour)
	assert.Empty(t, n.apply().Changes)
	n.verify("app/tls", "app/ca.crt")

	today := n.now
	n.now = time.Unix(60, 0)
	unset := n.apply()
	assert.Empty(t, unset.Changes)
	assert.Contains(t, strings.Join(unset.Warnings, "\n"), "check the clock")

	n.now = today.Add(-30 * day)
	assert.Contains(t, n.change(n.apply(), "cert:app").Reason, "not valid until")
	n.verify("app/tls", "app/ca.crt")
}

func TestSignerLimitsTheLeaf(t *testing.T) {
	n := newNode(t)
	signer := pkitest.NewCAFor(t, "external", n.now, 30*day)
	n.write("ca.crt", signer.CertPEM)
	n.write("ca.key", signer.KeyPEM)
	start := n.now
	assert.Empty(t, n.apply(leaf("app", "{cert: /ca.crt, key: /ca.key}")).Warnings)
	assert.Equal(t, signer.Cert.NotAfter, n.cert("app/tls.crt").NotAfter)

	for offset, warning := range map[time.Duration]string{25 * day: "renewing would gain nothing", -5 * day: "check the clock"} {
		n.now = start.Add(offset)
		r := n.apply()
		assert.Empty(t, r.Changes)
		assert.Contains(t, strings.Join(r.Warnings, "\n"), warning)
	}

	n.now = start.Add(31 * day)
	r := n.try()
	require.NotNil(t, r.Error)
	assert.Contains(t, r.Error.Message, "the signer expired at")
}

func TestCappedLeafIsRenewedWithItsCA(t *testing.T) {
	n := newNode(t)
	n.apply(ca("validity: 30d"), app())
	n.now = n.now.Add(21 * day)

	assert.Empty(t, n.apply().Warnings)
	assert.Equal(t, n.now.Add(30*day).UTC(), n.cert("app/tls.crt").NotAfter)
}
