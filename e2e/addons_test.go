//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/node/pki"
	"nodectl/internal/remote/channel"
	"nodectl/internal/storage/content"
)

func TestAddons(t *testing.T) {
	t.Parallel()
	kube, node := addonCluster(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T, *addonSite)
	}{
		{"takeover", addonsAreTakenOverFromKops},
		{"drift", addonDriftIsRepairedAndOthersFieldsStay},
		{"secret", addonSecretsAreNeverShown},
		{"immutable", addonImmutableFieldIsNamed},
		{"crd", addonsWaitForCRDs},
		{"choice", addonEntryIsChosenByTheServersVersion},
		{"rolling", addonUpdatesMarkNodes},
		{"pki", addonPKIIsMadeOnce},
		{"guards", addonPruneNeedsConsent},
		{"claims", addonClaimsOutliveTheirStatefulSet},
		{"selector", addonPruneSpecIsFollowed},
		{"port", addonIsAppliedAgainAfterAPrune},
		{"typo", addonTypoPrunesNothing},
		{"move", addonObjectsMayMove},
		{"orphan", addonOrphansGoOnlyOnOptIn},
		{"lag", addonsCatchUpWithARollbackOfTheNode},
		{"hold", addonHoldEndsWithTheNextVersion},
		{"kubectl", addonsAreAppliedAsKubectlWould},
		{"elsewhere", addonsAreLeftToOtherNodes},
		{"pod", addonsUseThePodsAccount},
		{"retire", addonPartsStayWhileNeeded},
		{"kill", addonUpgradeResumesFromEveryPoint},
		{"lease", addonLeaseIsWaitedFor},
		{"exclusion", addonLeaseTellsHostsApart},
		{"rbac", addonRBACIsEnough},
		{"conformance", addonKindConforms},
	} {
		t.Run(story.name, func(t *testing.T) { story.run(t, newAddonSite(t, kube, node, story.name, "system:masters")) })
	}
	t.Run("outage", func(t *testing.T) {
		addonOutageSparesTheNode(t, newAddonSite(t, kube, node, "outage", "system:masters"), kube)
	})
}

func addonsAreTakenOverFromKops(t *testing.T, s *addonSite) {
	objects := []string{addonConfigMap("a", "old: x, kept: x"), addonConfigMap("b", ""), addonDaemonSet("a", "")}
	manifest := s.expand(manifestOf(objects...))
	s.kube.Apply(manifest, "--server-side", "--field-manager=kops")
	record := `{"channel":"s3://bucket/channel.yaml","id":"k8s-1.16","manifestHash":"` + channel.Hash([]byte(manifest)) + `","systemGeneration":1}`
	s.kubectl("annotate namespace kube-system addons.k8s.io/SITE=" + record)

	s.channel("id: k8s-1.16", objects...)
	assert.Empty(t, s.apply().Changes)
	assert.Empty(t, s.writes())
	assert.Equal(t, record, s.record("SITE"))

	// What kops applied is nodectl's to drop: a field, and an object that no prune spec selects.
	s.channel("id: k8s-1.16", addonConfigMap("a", "kept: x"), addonDaemonSet("a", ""))
	assert.Empty(t, s.apply().Drifted())
	assert.JSONEq(t, `{"kept": "x"}`, s.get("configmap/SITE-a", ".data"))
	assert.Empty(t, s.present("configmap/SITE-b"))
	writes := slices.DeleteFunc(s.writes(), func(write string) bool { return strings.Contains(write, "leases/") })
	assert.Equal(t, "patch namespaces/kube-system", writes[len(writes)-1], "the version is written last")

	// And kops can drop what nodectl applied.
	s.kube.Apply(s.expand(addonConfigMap("a", "next: x")), "--server-side", "--field-manager=kops")
	assert.JSONEq(t, `{"next": "x"}`, s.get("configmap/SITE-a", ".data"))

	s.run(0, "rollback", "--to", "0", "--cluster")
	assert.NotEmpty(t, s.present("daemonset/SITE"), "it was there before nodectl")
}

func addonDriftIsRepairedAndOthersFieldsStay(t *testing.T, s *addonSite) {
	s.inline("", addonConfigMap("a", "colour: red"), addonConfigMap("b", ""), addonDaemonSet("a", ""))
	assert.Equal(t, []string{"create addon:drift"}, s.apply().Actions())

	s.kubectl(`patch configmap SITE-a -p {"data":{"theirs":"x"}}`)
	s.kubectl("rollout restart daemonset SITE")
	s.requireSettled()

	s.kubectl(`patch configmap SITE-a -p {"data":{"colour":"blue"}}`)
	s.kubectl("delete configmap SITE-b")
	before := s.writes()
	plan := s.says(3, "plan", "--exit-code")
	assert.Regexp(t, `(?s)ConfigMap kube-system/drift-a.*- +colour: blue\n.*\+ +colour: red`, plan)
	assert.NotContains(t, plan, "DaemonSet")
	assert.Equal(t, before, s.writes())

	assert.Equal(t, []string{"addon:drift"}, s.apply().Drifted())
	assert.JSONEq(t, `{"colour": "red", "theirs": "x"}`, s.get("configmap/SITE-a", ".data"))
	assert.NotEmpty(t, s.present("configmap/SITE-b"))
	s.requireSettled()

	s.kubectl("delete configmap nodectl-addon-SITE")
	assert.Equal(t, "its inventory is missing", s.apply().Changes[0].Reason)
	s.requireSettled()
}

func addonSecretsAreNeverShown(t *testing.T, s *addonSite) {
	secret := func(password string) string {
		return kubeObject("v1", "Secret", "SITE", "stringData: {user: unchanging, password: "+password+"}")
	}
	// kubectl leaves a copy of the data in an annotation.
	s.create(secret("password-zero"))
	s.inline("", secret("password-one"))
	shown := s.says(0, "plan") + s.says(0, "apply")
	s.inline("", secret("password-two"))
	plan := s.says(0, "plan")
	assert.Regexp(t, `\+ +password: !masked \(hidden, changed\)`, plan)
	assert.NotRegexp(t, `\+ +user:`, plan)
	shown += plan + s.says(0, "plan", "-o", "json") + s.says(0, "apply") + s.says(0, "history", "-p") + s.says(0, "history", "2", "-p", "-o", "json") +
		s.says(0, "render", "--manifests") + s.says(0, "render") + s.record("SITE") + s.get("configmap/nodectl-addon-SITE", ".data") +
		s.node.Sh("cat "+s.path("state")+"/*.db | tr -cd '[:print:]'")
	assert.Equal(t, base64.StdEncoding.EncodeToString([]byte("password-two")), s.get("secret/SITE", ".data.password"))
	s.requireSettled()

	for _, value := range []string{"password-zero", "password-one", "password-two", "unchanging"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(value))
		for _, form := range []string{value, encoded, string(content.Sum([]byte(value)))[:12], string(content.Sum([]byte(encoded)))[:12]} {
			assert.NotContains(t, shown, form)
		}
	}
	assert.Contains(t, s.says(0, "render", "--manifests", "--show-secrets"), "password: password-two")

	s.inline("", kubeObject("v1", "Secret", "SITE", "stringData: {user: x}"))
	s.apply()
	assert.JSONEq(t, `{"user": "eA=="}`, s.get("secret/SITE", ".data"))
}

func addonImmutableFieldIsNamed(t *testing.T, s *addonSite) {
	s.inline("", addonConfigMap("a", "v: one"), addonDaemonSet("old", ""))
	s.apply()
	record, uid := s.record("SITE"), s.get("daemonset/SITE", ".metadata.uid")

	s.inline("", addonConfigMap("a", "v: two"), addonDaemonSet("new", ""))
	before := s.writes()
	assert.Contains(t, s.node.Try(s.command("plan")).String(), "spec.selector is immutable")
	assert.Contains(t, s.run(7, "apply").Error.Message, "cannot change DaemonSet.apps kube-system/immutable: spec.selector is immutable")
	assert.Equal(t, before, s.writes(), "half of the version went in")
	assert.Equal(t, record, s.record("SITE"))

	// Deleting would not help an object that is wrong in another way too.
	s.inline("allowRecreate: [DaemonSet]", addonConfigMap("a", "v: one"), addonDaemonSet("new", "restartPolicy: Never"))
	assert.Contains(t, s.run(7, "apply").Error.Message, "restartPolicy")
	assert.Equal(t, uid, s.get("daemonset/SITE", ".metadata.uid"))

	s.inline("allowRecreate: [DaemonSet]", addonConfigMap("a", "v: two"), addonDaemonSet("new", ""))
	s.apply()
	assert.Equal(t, "new", s.get("daemonset/SITE", ".spec.selector.matchLabels.app"))
	assert.NotEqual(t, record, s.record("SITE"))
	s.requireSettled()
}

func addonsWaitForCRDs(t *testing.T, s *addonSite) {
	user := inlineAddon("crd-user", "", strings.Replace(widget, "name: SITE", "name: other", 1))
	owner := inlineAddon("crd-owner", "", widget, widgetCRD)
	lost := inlineAddon("crd-lost", "", kubeObject("nobody.example.com/v1", "Gadget", "g", ""), addonConfigMap("a", ""))

	s.spec(fmt.Sprintf("addons: {inline: [%s, %s, %s]}", lost, user, owner))
	said := s.says(7, "apply")
	assert.Contains(t, said, "Gadget.nobody.example.com kube-system/g waits for a CRD that no addon declares")
	assert.NotContains(t, said, "Widget.crd.example.com kube-system/other waits")
	assert.Len(t, s.present("widget/SITE", "widget/other", "configmap/SITE-a"), 3)
	assert.NotEmpty(t, s.record("crd-user"))
	assert.Empty(t, s.record("crd-lost"))
}

func addonEntryIsChosenByTheServersVersion(t *testing.T, s *addonSite) {
	for _, version := range []string{"old", "new"} {
		s.write(version+".yaml", s.expand(addonConfigMap("a", "v: "+version)))
	}
	s.write("channel.yaml", `
kind: Addons
metadata: {name: choice}
spec:
  addons:
    - {id: new, kubernetesVersion: ">=1.30.0", manifest: new.yaml, manifestHash: abc}
    - {id: old, kubernetesVersion: "<1.30.0", manifest: old.yaml}
    - {name: choice-none, kubernetesVersion: "<1.10.0", manifest: old.yaml}
`)
	s.spec("cluster: {kubernetesVersion: 1.20.0}\naddons: {channels: [channel.yaml]}")
	said := s.says(0, "apply")
	assert.Contains(t, said, "the manifestHash of choice does not match its manifest")
	assert.Contains(t, said, "none of its entries is for Kubernetes "+rig.KubernetesVersion)
	assert.Equal(t, "new", s.get("configmap/SITE-a", ".data.v"))
	assert.Contains(t, s.says(0, "render", "--manifests"), "v: old")
	s.requireSettled()
}

func addonUpdatesMarkNodes(t *testing.T, s *addonSite) {
	s.create(addonNode("master", `node-role.kubernetes.io/master: ""`), addonNode("plane", `node-role.kubernetes.io/control-plane: ""`),
		addonNode("worker", `node-role.kubernetes.io/node: ""`), addonNode("plain", ""))
	defer s.kubectl("delete nodes --all")
	marked := func() []string {
		defer s.kubectl("annotate nodes --all kops.k8s.io/needs-update-")
		return strings.Fields(s.kube.Kubectl("get", "nodes", "-o", `jsonpath={.items[?(@.metadata.annotations.kops\.k8s\.io/needs-update=="")].metadata.name}`))
	}
	s.channel("needsRollingUpdate: all", addonConfigMap("a", "v: first"))
	s.apply()
	s.kubectl("delete configmap SITE-a")
	s.apply()
	assert.Empty(t, marked(), "neither an install nor a repair is an update")

	for role, nodes := range map[string][]string{
		"control-plane": {"rolling-master", "rolling-plane"},
		"workers":       {"rolling-worker"},
		"all":           {"rolling-master", "rolling-plain", "rolling-plane", "rolling-worker"},
	} {
		s.channel("needsRollingUpdate: "+role, addonConfigMap("a", "v: "+role))
		s.apply()
		assert.Equal(t, nodes, marked(), role)
	}
}

func (s *addonSite) installIssuerCRD() {
	s.kube.Kubectl("apply", "--server-side", "-f", rig.Repo(s.t, "../shared/data/cert-manager/crds/cert-manager.io_issuers.yaml"))
	rig.Eventually(s.t, time.Minute, func() error { return s.kube.TryKubectl("get", "--raw=/apis/cert-manager.io/v1").Err() })
}

func addonPKIIsMadeOnce(t *testing.T, s *addonSite) {
	s.channel("needsPKI: true", addonDaemonSet("a", ""))
	assert.Contains(t, s.run(7, "apply").Error.Message, "Issuer.cert-manager.io kube-system/pki waits for a CRD")
	assert.NotEmpty(t, s.record("SITE"), "the manifest does not depend on the PKI")
	data := s.get("secret/SITE-ca", ".data")

	s.installIssuerCRD()
	for _, broken := range []string{addonDaemonSet("a", "restartPolicy: Never"), addonDaemonSet("immutable", "")} {
		s.channel("needsPKI: true", broken)
		s.run(7, "apply")
		assert.Equal(t, "pki-ca", s.get("issuer/SITE", ".spec.ca.secretName"), "the PKI does not depend on the manifest")
		s.kubectl("delete issuer SITE")
	}
	s.channel("needsPKI: true", addonDaemonSet("a", ""))
	assert.Equal(t, []string{"update addon:pki"}, s.apply().Actions())
	s.requireSettled()
	assert.Equal(t, data, s.get("secret/SITE-ca", ".data"))
	assert.Equal(t, "kubernetes.io/tls", s.get("secret/SITE-ca", ".type"))

	pem := func(key string) []byte {
		decoded, err := base64.StdEncoding.DecodeString(s.get("secret/SITE-ca", `.data.tls\.`+key))
		require.NoError(t, err)
		return decoded
	}
	certs, err := pki.ParseCertificates(pem("crt"))
	require.NoError(t, err)
	key, err := pki.ParseKey(pem("key"))
	require.NoError(t, err)
	assert.True(t, pki.Matches(certs[0], key))
	assert.Equal(t, pki.RSA2048, pki.KeyTypeOf(key.Public()))
	assert.Equal(t, pki.NewProfile(pki.CA, "pki", nil, []string{"pki"}), pki.ProfileOf(certs[0]))
	assert.WithinDuration(t, time.Now().AddDate(0, 0, 3650), certs[0].NotAfter, 24*time.Hour)
}

func addonRBACIsEnough(t *testing.T, s *addonSite) {
	s.installIssuerCRD()
	s.create(addonNode("a", "pool: rbac"))
	s.write("kubeconfig", s.kube.User("least", "nodectl:addons").Kubeconfig())
	s.channel("needsPKI: true, needsRollingUpdate: all", addonConfigMap("a", ""), addonConfigMap("b", ""))
	assert.Contains(t, s.run(7, "apply").Error.Message, `needs more RBAC rights: namespaces "kube-system" is forbidden: User "least" cannot get`)

	rights, err := os.ReadFile(rig.Repo(t, "packaging/rbac/addons.yaml"))
	require.NoError(t, err)
	s.kube.Apply(string(rights))
	rig.Eventually(t, 10*time.Second, func() error { return s.node.Try(s.command("apply")).Err() })
	s.channel("needsPKI: true, needsRollingUpdate: all", addonConfigMap("a", ""))
	s.apply()
	assert.Contains(t, s.get("node/SITE-a", ".metadata.annotations"), "needs-update")

	s.spec("addons: {removeOrphans: true, inline: [" + inlineAddon("rbac-pool", "keepWhileUsed: true, retire: {afterNodes: {pool: rbac}}", addonConfigMap("c", "")) + "]}")
	s.apply()
	s.kubectl("delete node SITE-a")
	s.spec("addons: {}")
	s.apply()
	assert.Empty(t, s.present("configmap/SITE-a", "configmap/SITE-b", "configmap/SITE-c", "configmap/nodectl-addon-SITE"))

	s.inline("", addonDaemonSet("a", ""))
	assert.Contains(t, s.run(7, "apply").Error.Message, `cannot get resource "daemonsets"`)
}

func addonOutageSparesTheNode(t *testing.T, s *addonSite, kube *rig.Kube) {
	working := s.node.Read(s.path("kubeconfig"))
	s.spec("files: [{path: /etc/outage, content: new}]\naddons: {inline: [" + inlineAddon("SITE", "", addonConfigMap("a", "")) + "]}")
	offline := s.run(0, "apply", "--root", s.node.Sh("mktemp -d"))
	require.Len(t, offline.Skipped, 1)
	assert.Equal(t, "addon:outage", offline.Skipped[0].ID)
	assert.Empty(t, s.kube.Requests(s.name))
	s.node.Sh("rm -rf " + s.path("state"))

	s.write("kubeconfig", s.kube.Token("expired").Kubeconfig())
	assert.Contains(t, s.node.Try(s.command("plan")).String(), "does not accept the kubeconfig's credentials")

	s.write("kubeconfig", working)
	kube.Stop()
	down := s.run(7, "apply")
	assert.Equal(t, "partial", down.Result)
	assert.Regexp(t, "cannot reach the API server at https://127.0.0.1:6443: .*connection refused", down.Error.Message)
	assert.Equal(t, "new", s.node.Read("/etc/outage"))

	kube.Start()
	assert.Equal(t, []string{"create addon:outage"}, s.apply().Actions())
}
