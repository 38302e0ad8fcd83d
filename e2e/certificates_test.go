//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/bootstraptest"
	"nodectl/internal/testing/pkitest"
)

// caAndLeaf ends inside the leaf's entry, so that a test can add to it.
const caAndLeaf = `
apiVersion: nodectl/v1
certificates:
  - {name: ca, type: ca, cert: /etc/pki/ca.crt, key: /etc/pki/ca.key}
  - name: app
    type: server
    signer: ca
    altNames: [localhost]
    cert: /etc/app/tls.crt
    key: /etc/app/tls.key
    ca: /etc/app/ca.crt
`

// leafIsSound fails unless the key is the certificate's, and the certificate the CA's.
const leafIsSound = `cd /etc/app
	[ "$(openssl pkey -in tls.key -pubout)" = "$(openssl x509 -in tls.crt -noout -pubkey)" ]
	openssl verify -x509_strict -CAfile ca.crt tls.crt`

const leafSerial = "openssl x509 -in /etc/app/tls.crt -noout -serial"

func TestOpenSSLVerifiesChainsOfEveryKeyType(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh(`mkdir /pki; cd /pki
		openssl req -x509 -newkey rsa:2048 -nodes -subj /C=NZ/CN=root -addext keyUsage=keyCertSign -days 2 -keyout root.key -out root.crt`)
	shown := map[string]string{"ecdsa-p256": "P-256", "ecdsa-p384": "P-384", "ed25519": "ED25519", "rsa-2048": "(2048 bit)", "rsa-4096": "(4096 bit)"}
	spec := "apiVersion: nodectl/v1\ncertificates:\n  - {name: root, type: ca, cert: /pki/root.crt, key: /pki/root.key}\n"
	for keyType := range shown {
		spec += strings.ReplaceAll(`
  - {name: $T-ca, type: ca, keyType: $T, signer: root, cert: /pki/$T-ca.crt, key: /pki/$T-ca.key}
  - {name: $T, type: clientServer, keyType: $T, signer: $T-ca, altNames: [localhost, 127.0.0.1], chain: true, cert: /pki/$T.crt, key: /pki/$T.key}
`, "$T", keyType)
	}
	node.Apply(spec)

	for keyType, text := range shown {
		for _, purpose := range []string{"sslserver -verify_hostname localhost -verify_ip 127.0.0.1", "sslclient"} {
			node.Sh(fmt.Sprintf("cd /pki; openssl verify -x509_strict -CAfile root.crt -untrusted %s.crt -purpose %s %[1]s.crt", keyType, purpose))
		}
		assert.Contains(t, node.Sh("openssl pkey -noout -text_pub -in /pki/"+keyType+".key"), text)
	}
	assert.Equal(t, "unchanged", node.Apply(spec).Result)
}

func TestRenewalReloadsItsServiceAndAFailedRotationIsUndone(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Apply(caAndLeaf + `    validity: 1h
    renewBefore: 3596s
    owner: app
    reloads: [app]
services:
  - {name: add-user, state: once, unit: "[Service]\nType=oneshot\nExecStart=useradd app"}
  - name: app
    health: {settle: 0s}
    unit: |
      [Service]
      ExecStart=sleep infinity
      ExecReload=cp /etc/app/tls.crt /run/loaded.crt
checks:
  - {name: allowed, exec: [test, "!", -e, /run/refuse], timeout: 1s}
`)
	assert.Equal(t, "app 644\napp 644\napp 600", node.Sh("stat -c '%U %a' /etc/app/{ca.crt,tls.crt,tls.key}"))
	key, serial := node.Read("/etc/app/tls.key"), node.Sh(leafSerial)

	node.Eventually(20*time.Second, "! nodectl plan --exit-code")
	renewal := node.Nodectl("reconcile")
	assert.Equal(t, []string{"update cert:app", "reload service:app.service"}, renewal.Actions())
	assert.Empty(t, renewal.Drifted())
	assert.Equal(t, key, node.Read("/etc/app/tls.key"))
	assert.NotEqual(t, serial, node.Sh(leafSerial))
	node.Sh("cmp /etc/app/tls.crt /run/loaded.crt")

	const sums = "sha256sum /etc/pki/* /etc/app/* /run/loaded.crt"
	before := node.Sh(sums)
	node.Write("/run/refuse", "")
	assert.Equal(t, 4, node.TryNodectl("rotate", "cert:ca", "cert:app").Exit.Code)
	assert.Equal(t, before, node.Sh(sums))
}

func TestRotationKilledAnywhereResumesToAMatchingPair(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.Tags("crashpoints"))
	node.Apply(caAndLeaf)

	torn := 0
	for point := 1; ; point++ {
		rotation := node.Try(fmt.Sprintf("NODECTL_CRASH_AT=%d nodectl rotate cert:app", point))
		if !strings.Contains(rotation.Stderr, "crash point") {
			require.Zero(t, rotation.Code, rotation.Stderr)
			break
		}
		if node.Try(leafIsSound).Code != 0 {
			torn++
		}
		node.Sh("nodectl resume\n" + leafIsSound)
		require.Equal(t, "ca.crt\ntls.crt\ntls.key", node.Sh("ls -A /etc/app"))
	}
	assert.Equal(t, 2, torn, "only the two crash points between the two renames part them")
}

func TestImageGetsNewLeafKeysOnItsFirstLiveRun(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Write(rig.SpecPath, caAndLeaf)
	node.Sh("mkdir /image; nodectl apply --root /image -f " + rig.SpecPath + "; cp -a /image/. /")

	// A repair has no undo, and must not part the pair when its second rename fails.
	node.Sh("mount --bind /etc/app/tls.crt /etc/app/tls.crt")
	assert.Equal(t, 5, node.TryApply(caAndLeaf).Exit.Code)
	node.Sh(leafIsSound + "\numount /etc/app/tls.crt")

	first := node.Apply(caAndLeaf)
	assert.Equal(t, []string{"update cert:app"}, first.Actions())
	assert.Contains(t, first.Changes[0].Reason, "its key was made for an image")
	node.Sh(leafIsSound + "\ncmp /image/etc/pki/ca.key /etc/pki/ca.key")
	assert.NotEqual(t, node.Read("/image/etc/app/tls.key"), node.Read("/etc/app/tls.key"))
	assert.Equal(t, "unchanged", node.Apply(caAndLeaf).Result)
}

func TestRenewalOutlastsTheKeyStore(t *testing.T) {
	t.Parallel()
	node, ca := rig.NewNode(t), pkitest.NewCA(t, "etcd")
	node.Write("/srv/pki/private/etcd/keyset.yaml", string(pkitest.Keyset("1", pkitest.Item{ID: "1", Cert: ca.CertPEM, Key: ca.KeyPEM})))
	node.Apply(`
apiVersion: nodectl/v1
cluster: {keyStore: /srv/pki}
certificates:
  - {name: app, type: client, signer: etcd, validity: 1h, renewBefore: 3598s, cert: /etc/app/tls.crt, key: /etc/app/tls.key, ca: /etc/app/ca.crt}
`)
	serial := node.Sh(leafSerial)

	node.Sh("rm -r /srv/pki")
	node.Eventually(20*time.Second, `nodectl reconcile || true; [ "$(`+leafSerial+`)" != `+serial+` ]`)
	node.Sh(leafIsSound)
}

func TestBootstrapAsksOnlyWhenDueAndSurvivesARefusal(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	controller := bootstraptest.Start(t, node.Network.Listen("127.0.0.1:3988"))
	for name, ca := range map[string]pkitest.CA{"ca": controller.ClusterCA, "etcd-clients-ca-cilium": controller.EtcdCA} {
		node.Write("/srv/pki/issued/"+name+"/keyset.yaml", string(pkitest.Keyset("", pkitest.Item{ID: "1", Cert: ca.CertPEM})))
	}
	nodectl := fmt.Sprintf("AWS_REGION=%s AWS_ACCESS_KEY_ID=%s AWS_SECRET_ACCESS_KEY=%s AWS_SESSION_TOKEN=%s nodectl ",
		bootstraptest.Region, bootstraptest.AccessKey, bootstraptest.SecretKey, bootstraptest.SessionToken)
	const spec = `
apiVersion: nodectl/v1
cluster: {keyStore: /srv/pki}
certificates:
  - name: app
    type: client
    signer: {bootstrap: "https://127.0.0.1:3988", name: etcd-client-cilium}
    cert: /etc/app/tls.crt
    key: /etc/app/tls.key
    ca: /etc/app/ca.crt
`
	assert.Equal(t, []string{"create cert:app"}, node.Plan(spec).Actions())
	assert.Zero(t, controller.Requests.Load())

	controller.Refusal.Store(http.StatusForbidden)
	assert.Equal(t, 1, node.Try(nodectl+"apply").Code)
	assert.False(t, node.Exists("/etc/app"))

	controller.Refusal.Store(0)
	controller.Validity.Store(int64(time.Hour))
	node.Sh(nodectl + "apply\n" + nodectl + "apply\n" + leafIsSound)
	assert.EqualValues(t, 2, controller.Requests.Load())
	key, serial := node.Read("/etc/app/tls.key"), node.Sh(leafSerial)

	node.Write(rig.SpecPath, spec+"    renewBefore: 3598s\n")
	node.Eventually(20*time.Second, "! nodectl plan --exit-code")
	controller.Refusal.Store(http.StatusConflict)
	assert.Regexp(t, "keeping the certificate that expires at .*409 Conflict", node.Sh(nodectl+"apply 2>&1"))
	assert.Equal(t, serial, node.Sh(leafSerial))

	controller.Refusal.Store(0)
	controller.Validity.Store(int64(24 * time.Hour))
	node.Sh(nodectl + "reconcile\n" + nodectl + "reconcile\n" + leafIsSound)
	assert.EqualValues(t, 4, controller.Requests.Load())
	assert.NotEqual(t, serial, node.Sh(leafSerial))
	assert.Equal(t, key, node.Read("/etc/app/tls.key"))
}
