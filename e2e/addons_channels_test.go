//go:build e2e

package e2e

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/node/pki"
	"nodectl/internal/remote/channel"
)

// The channels that kops generates for its own test clusters, one after another on one cluster.
func TestAddonsOfKops(t *testing.T) {
	t.Parallel()
	kube, node := addonCluster(t)
	node.Put(rig.Repo(t, "../shared/data/kops/channels"), "/channels")
	site := func(t *testing.T, name, cluster string) *addonSite {
		s := newAddonSite(t, kube, node, name, "system:masters")
		s.spec("addons: {channels: [/channels/" + cluster + "/bootstrap-channel.yaml]}")
		return s
	}

	t.Run("privateflannel is applied, upgraded and rolled back", func(t *testing.T) {
		s := site(t, "flannel", "privateflannel")
		assert.Len(t, s.run(0, "plan").Changes, 10)
		assert.Empty(t, s.writes(), "plan wrote")

		first := s.apply()
		assert.Len(t, first.Changes, 10)
		assert.Contains(t, first.Actions(), "create addon:networking.flannel")
		//nolint:testifylint // the bytes must be those that kops writes
		assert.Equal(t, `{"channel":"/channels/privateflannel/bootstrap-channel.yaml","id":"k8s-1.12",`+
			`"manifestHash":"0b180b32473059784ae4bc805d19bc5596a25a86a84041755b792a4766501627","systemGeneration":1}`, s.record("coredns.addons.k8s.io"))
		s.requireSettled()

		const manifest, budget = "/channels/privateflannel/coredns.addons.k8s.io/k8s-1.12.yaml", "poddisruptionbudget/kube-dns"
		old, record := s.node.Read(manifest), s.record("coredns.addons.k8s.io")
		var kept []string
		for doc := range strings.SplitSeq(old, "\n---\n") {
			if !strings.Contains(doc, "kind: PodDisruptionBudget") {
				kept = append(kept, doc)
			}
		}
		s.node.Write(manifest, manifestOf(kept...))
		s.node.Sh("sed -i s/" + channel.Hash([]byte(old)) + "/" + channel.Hash([]byte(manifestOf(kept...))) + "/ /channels/privateflannel/bootstrap-channel.yaml")
		require.NotEmpty(t, s.present(budget))
		upgrade := s.apply()
		assert.Equal(t, []string{"update addon:coredns.addons.k8s.io"}, upgrade.Actions())
		assert.Empty(t, upgrade.Drifted())
		assert.Empty(t, s.present(budget))
		s.requireSettled()

		s.node.Sh("rm -r /channels/privateflannel")
		assert.Equal(t, []string{"update addon:coredns.addons.k8s.io"}, s.run(0, "rollback", "--cluster").Actions())
		assert.NotEmpty(t, s.present(budget))
		assert.Equal(t, record, s.record("coredns.addons.k8s.io"))
	})

	t.Run("privateciliumadvanced survives a kill", func(t *testing.T) {
		s := site(t, "cilium", "privateciliumadvanced")
		killed := s.node.Try("NODECTL_CRASH_AT=14 " + s.command("apply"))
		require.Contains(t, killed.Stderr, "crash point: addon-")
		assert.Empty(t, s.record("networking.cilium.io"))

		assert.Equal(t, "applied", s.run(0, "resume").Result)
		assert.NotEmpty(t, s.record("networking.cilium.io"))
		assert.NotEmpty(t, s.present("daemonset/cilium"))
		s.requireSettled()
	})

	t.Run("channels come from https and s3", func(t *testing.T) {
		s := newAddonSite(t, kube, node, "remote", "system:masters")
		files := http.StripPrefix("/bucket", http.FileServer(http.Dir(rig.Repo(t, "../shared/data/kops/channels-legacy"))))
		node.Network.Serve("127.0.0.1:9000", files)
		web := &httptest.Server{Listener: node.Network.Listen("127.0.0.1:8443"), Config: &http.Server{Handler: files, ReadHeaderTimeout: time.Minute}}
		web.StartTLS()
		defer web.Close()
		s.write("ca.crt", string(pki.EncodeCertificates(web.Certificate())))
		s.spec(`
cluster: {kubernetesVersion: 1.18.0}
addons:
  channels: [s3://bucket/metrics-server/addon.yaml, "https://127.0.0.1:8443/bucket/kubernetes-dashboard/addon.yaml?token=hush"]`)
		env := "SSL_CERT_FILE=" + s.path("ca.crt") + " AWS_ENDPOINT_URL=http://127.0.0.1:9000 AWS_REGION=us-east-1 AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test "

		objects := s.node.Sh(env + s.command("render", "--manifests"))
		assert.Contains(t, objects, "name: metrics-server")
		assert.Contains(t, objects, "kubernetesui/dashboard:v2.0.1")

		s.spec(`addons: {channels: ["https://127.0.0.1:8443/bucket/kubernetes-dashboard/addon.yaml?token=hush"]}`)
		assert.NotContains(t, s.node.Sh(env+s.command("apply")+" 2>&1"), "hush")
		assert.JSONEq(t, `{"channel": "https://127.0.0.1:8443/bucket/kubernetes-dashboard/addon.yaml", "systemGeneration": 1}`, s.record("kubernetes-dashboard"))
	})

	// This one is last, since it leaves webhooks that no pod serves.
	t.Run("many-addons goes as far as it can without pods", func(t *testing.T) {
		s := site(t, "many", "many-addons")
		waiting := regexp.MustCompile(`(\w+)\.cert-manager\.io kube-system/(\S+) waits for the webhook webhook.cert-manager.io of addon:certmanager.io: no endpoints`)
		said := s.says(7, "apply")
		var waiters []string
		for _, match := range waiting.FindAllStringSubmatch(said, -1) {
			waiters = append(waiters, match[1]+" "+match[2])
		}
		assert.ElementsMatch(t, []string{
			"Issuer metrics-server.addons.k8s.io",
			"Issuer aws-load-balancer-controller.addons.k8s.io", "Issuer aws-load-balancer-selfsigned-issuer", "Certificate aws-load-balancer-serving-cert",
			"Issuer snapshot-controller.addons.k8s.io", "Certificate snapshot-validation-service",
		}, waiters)
		assert.Contains(t, said, "validation-webhook.snapshot.storage.k8s.io is held back")
		assert.NotContains(t, said, "cannot")
		assert.NotEmpty(t, s.record("certmanager.io"))
		assert.Empty(t, s.record("snapshot-controller.addons.k8s.io"))

		// Taking the webhooks out of the path stands in for their pod coming up.
		for _, kind := range []string{"mutating", "validating"} {
			s.kubectl("patch " + kind + `webhookconfiguration cert-manager-webhook -p {"webhooks":[{"name":"webhook.cert-manager.io","objectSelector":{"matchLabels":{"no":"such"}}}]}`)
		}
		var rest rig.Report
		rig.Eventually(t, 20*time.Second, func() error {
			rest = rig.Decode(t, s.node.Try(s.command("apply", "-o", "json")))
			return rest.Exit.Err()
		})
		assert.Empty(t, rest.Drifted(), "what an unfinished run did is no drift")
		assert.NotEmpty(t, s.record("snapshot-controller.addons.k8s.io"))
		s.requireSettled()
	})
}
