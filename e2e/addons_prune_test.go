//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func addonPruneNeedsConsent(t *testing.T, s *addonSite) {
	stays := addonConfigMap("stays", "")
	guarded := []string{"namespace/SITE", "customresourcedefinition/widgets.SITE.example.com", "persistentvolumeclaim/SITE"}
	s.inline("", stays, addonConfigMap("replaced", ""), widgetCRD, clusterObject("v1", "Namespace", "SITE", ""), clusterObject("v1", "Namespace", "default", ""),
		kubeObject("v1", "PersistentVolumeClaim", "SITE", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}"),
		clusterObject("networking.k8s.io/v1", "IngressClass", "SITE", "spec: {controller: example.com/x}"))
	s.apply()

	before := s.writes()
	s.inline("allowDelete: [Namespace]", "# nothing")
	assert.Contains(t, s.says(0, "apply"), "its manifest is empty")
	assert.Equal(t, before, s.writes())

	// Someone's own object of the same name is not nodectl's to delete.
	s.kubectl("delete configmap SITE-replaced")
	s.create(addonConfigMap("replaced", ""))
	s.inline("", stays)
	assert.Contains(t, s.says(0, "apply"), "Namespace guards is no longer declared and is kept: list Namespace in addons.allowDelete")
	assert.Equal(t, guarded, s.present(append(guarded, "ingressclass/SITE")...))
	s.requireSettled()

	const consent = "allowDelete: [Namespace, CustomResourceDefinition, PersistentVolumeClaim]"
	s.inline(consent, stays, "{apiVersion: SITE.example.com/v1, kind: Widget, metadata: {name: w, namespace: SITE}}")
	assert.Contains(t, s.says(0, "apply"), "declared objects would go with it")
	assert.Equal(t, guarded[:2], s.present(guarded...))

	s.inline(consent, stays)
	s.apply()
	assert.Empty(t, s.present(guarded...))
	assert.Len(t, s.present("configmap/SITE-stays", "configmap/SITE-replaced", "namespace/default"), 3)
	s.requireSettled()
}

func addonClaimsOutliveTheirStatefulSet(t *testing.T, s *addonSite) {
	set := func(app string) string {
		return kubeObject("apps/v1", "StatefulSet", "SITE", fmt.Sprintf(`spec: {selector: {matchLabels: {app: %[1]s}},
 template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, image: i}]}}, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
 volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]}`, app))
	}
	stays := addonConfigMap("stays", "")
	s.inline("", stays, set("old"))
	s.apply()
	uid := s.get("statefulset/SITE", ".metadata.uid")

	s.inline("allowRecreate: [StatefulSet]", stays, set("new"))
	assert.Contains(t, s.run(7, "apply").Error.Message, "list PersistentVolumeClaim in addons.allowDelete")
	s.inline("", stays)
	assert.Contains(t, s.says(0, "apply"), "list PersistentVolumeClaim in addons.allowDelete")
	assert.Equal(t, uid, s.get("statefulset/SITE", ".metadata.uid"))

	s.inline("allowDelete: [PersistentVolumeClaim]", stays)
	s.apply()
	assert.Empty(t, s.present("statefulset/SITE"))
}

func addonPruneSpecIsFollowed(t *testing.T, s *addonSite) {
	s.create(addonConfigMap("left", ""), addonConfigMap("declared", "dropped: x"), kubeObject("v1", "ServiceAccount", "SITE", ""),
		kubeObject("v1", "Secret", "SITE", ""), "{apiVersion: v1, kind: Namespace, metadata: {name: SITE, labels: {site: SITE}}}")
	s.kubectl("create configmap SITE-foreign")
	s.channel(`prune: {kinds: [{kind: ConfigMap, labelSelector: site=SITE}, {kind: ServiceAccount}, {kind: Namespace, labelSelector: site=SITE},
 {kind: Secret, labelSelector: site=SITE, namespaces: [default]}, {group: policy, kind: PodSecurityPolicy, labelSelector: site=SITE}]}`, addonConfigMap("declared", "kept: x"))

	assert.Contains(t, s.says(0, "apply"), "prunes ServiceAccount with an empty selector")
	spared := []string{"configmap/SITE-declared", "configmap/SITE-foreign", "serviceaccount/SITE", "secret/SITE", "namespace/SITE"}
	assert.Equal(t, spared, s.present(append(spared, "configmap/SITE-left")...))
	assert.JSONEq(t, `{"kept": "x"}`, s.get("configmap/SITE-declared", ".data"), "what kubectl applied is taken over")
	s.requireSettled()
}

func addonIsAppliedAgainAfterAPrune(t *testing.T, s *addonSite) {
	for _, name := range []string{"SITE-old", "SITE-new"} {
		s.inline("", kubeObject("v1", "Service", name, "spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]}"))
		s.apply()
	}
	assert.Equal(t, []string{"service/SITE-new"}, s.present("service/SITE-old", "service/SITE-new"))
	s.requireSettled()
}

func addonTypoPrunesNothing(t *testing.T, s *addonSite) {
	old := addonDaemonSet("a", "")
	renamed := strings.Replace(old, "name: SITE", "name: SITE-new", 1)
	s.inline("", old, addonConfigMap("a", "v: first"))
	s.apply()
	for _, broken := range []string{
		strings.Replace(old, "apps/v1", "aps/v1", 1),
		strings.Replace(old, "kube-system", "kube-sytsem", 1),
		strings.Replace(renamed, "image:", "imag:", 1),
		strings.Replace(renamed, "name: c,", "name: C,", 1),
	} {
		s.inline("", broken, addonConfigMap("a", "v: second"))
		failed := s.run(7, "apply")
		assert.Contains(t, failed.Error.Message, "nothing is pruned until then")
		assert.Empty(t, failed.Drifted(), "what the failed run before did is no drift")
		assert.NotEmpty(t, s.present("daemonset/SITE"), broken)
	}
	s.inline("", renamed)
	s.apply()
	assert.Equal(t, []string{"daemonset/SITE-new"}, s.present("daemonset/SITE", "daemonset/SITE-new", "configmap/SITE-a"))
	s.requireSettled()
}

func addonObjectsMayMove(t *testing.T, s *addonSite) {
	one, two := addonConfigMap("one", ""), addonConfigMap("two", "")
	declare := func(first, second []string) {
		s.spec(fmt.Sprintf("addons: {inline: [%s, %s]}", inlineAddon("move-1", "", first...), inlineAddon("Move_2", "", second...)))
	}
	declare([]string{one, addonConfigMap("moved", "by: first")}, []string{two, addonConfigMap("moved", "by: second")})
	assert.Contains(t, s.says(0, "apply"), "is left to addon:move-1, which declares it differently")
	s.requireSettled()
	uid := s.get("configmap/SITE-moved", ".metadata.uid")

	declare([]string{one}, []string{two, addonConfigMap("moved", "by: second")})
	s.apply()
	assert.Equal(t, uid+"second", s.get("configmap/SITE-moved", ".metadata.uid}{.data.by"))
	s.requireSettled()

	// An object that changes hands and nothing else is still pruned in the end.
	shared := addonConfigMap("shared", "")
	for _, step := range [][2][]string{{{one, shared}, {two, shared}}, {{one}, {two, shared}}} {
		declare(step[0], step[1])
		assert.Empty(t, s.apply().Drifted())
		assert.NotEmpty(t, s.present("configmap/SITE-shared"))
		s.requireSettled()
	}
	declare([]string{one}, []string{two})
	s.apply()
	assert.Empty(t, s.present("configmap/SITE-shared"))
}

func addonOrphansGoOnlyOnOptIn(t *testing.T, s *addonSite) {
	parts := []string{"configmap/SITE-a", "configmap/nodectl-addon-SITE"}
	install := func(settings string) {
		s.inline(settings, addonConfigMap("a", ""))
		s.apply()
	}
	// The spec being applied decides, not the one that declared the addon.
	install("removeOrphans: true")
	s.spec("addons: {removeOrphans: false}")
	assert.Contains(t, s.says(0, "apply"), "it has left the spec and stays installed")
	assert.Equal(t, parts, s.present(parts...))
	s.requireSettled()

	s.spec("addons: {removeOrphans: true}")
	assert.Equal(t, []string{"delete addon:orphan"}, s.apply().Actions())
	assert.Empty(t, s.present(parts...))
	assert.Empty(t, s.record("SITE"))
	s.requireSettled()

	install("")
	assert.Equal(t, []string{"delete addon:orphan"}, s.run(0, "rollback", "--cluster", "--allow-release").Actions())
	assert.Empty(t, s.present(parts...))

	install("")
	s.run(0, "rollback")
	assert.Equal(t, parts, s.present(parts...), "only --cluster touches addons")
	s.spec("")
	assert.Contains(t, s.says(0, "apply"), "nodectl forget addon:orphan")
	s.says(0, "forget", "addon:orphan")
	assert.NotContains(t, s.says(0, "apply"), "addon:orphan")
	assert.Equal(t, parts, s.present(parts...))
}

func addonsCatchUpWithARollbackOfTheNode(t *testing.T, s *addonSite) {
	for _, colour := range []string{"red", "blue"} {
		s.channel("", addonConfigMap("a", "colour: "+colour))
		s.apply()
	}
	assert.Contains(t, s.says(0, "rollback"), "nodectl rollback --cluster")
	assert.Contains(t, s.says(0, "history", "-n", "1"), "rollback")
	assert.Equal(t, "blue", s.get("configmap/SITE-a", ".data.colour"))
	s.run(0, "rollback", "--cluster")
	assert.Equal(t, "red", s.get("configmap/SITE-a", ".data.colour"))
	assert.Contains(t, s.says(0, "rollback", "--cluster"), "--allow-release")
	assert.NotEmpty(t, s.present("configmap/SITE-a"))
	s.run(0, "rollback", "--cluster", "--allow-release", "--to", "0")
	assert.Empty(t, s.present("configmap/SITE-a"))
}

func addonPartsStayWhileNeeded(t *testing.T, s *addonSite) {
	central := func(version string) string {
		return inlineAddon("SITE", "keepWhileUsed: true", addonConfigMap(version, ""), kubeObject("v1", "Secret", "SITE-"+version, ""))
	}
	pool := func(version string) string {
		return inlineAddon("SITE-pool", "retire: {afterNodes: {pool: SITE, version: old}}", addonDaemonSet("a",
			fmt.Sprintf("volumes: [{name: c, configMap: {name: SITE-%[1]s}}, {name: s, secret: {secretName: SITE-%[1]s}}]", version)))
	}
	s.spec(fmt.Sprintf("addons: {inline: [%s, %s]}", central("v1"), pool("v1")))
	s.apply()
	s.create(addonNode("old", "pool: SITE, version: old"), addonNode("new", "pool: SITE, version: new"), kubeObject("v1", "ServiceAccount", "SITE", ""),
		kubeObject("v1", "Pod", "SITE", "spec: {serviceAccountName: SITE, containers: [{name: c, image: i, envFrom: [{secretRef: {name: SITE-v1}}]}]}"))

	s.spec(fmt.Sprintf("addons: {inline: [%s, %s]}", central("v2"), pool("v2")))
	s.apply()
	assert.Equal(t, []string{"secret/SITE-v1"}, s.present("secret/SITE-v1", "configmap/SITE-v1"))
	s.requireSettled()
	s.kubectl("delete pod SITE")
	assert.Empty(t, s.apply().Drifted())
	assert.Empty(t, s.present("secret/SITE-v1"))

	// An addon that is renamed hands its objects over.
	uid := s.get("daemonset/SITE", ".metadata.uid")
	s.spec(fmt.Sprintf("addons: {inline: [%s, %s]}", central("v2"), strings.Replace(pool("v2"), "SITE-pool", "SITE-renamed", 1)))
	assert.ElementsMatch(t, []string{"create addon:retire-renamed", "delete addon:retire-pool"}, s.apply().Actions())
	assert.Equal(t, uid, s.get("daemonset/SITE", ".metadata.uid"))

	s.spec(fmt.Sprintf("addons: {inline: [%s]}", central("v2")))
	assert.Contains(t, s.says(0, "apply"), "nodes such as retire-old need it")
	assert.NotEmpty(t, s.present("daemonset/SITE"))
	s.kubectl("delete node SITE-old")
	assert.Equal(t, []string{"delete addon:retire-renamed"}, s.apply().Actions())
	assert.Empty(t, s.present("daemonset/SITE"))
	s.requireSettled()
}
