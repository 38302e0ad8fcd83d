//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// TestAddonsThatMustComeUp has the cluster's real controllers count the pods.
func TestAddonsThatMustComeUp(t *testing.T) {
	t.Parallel()
	kube := rig.NewKube(t, rig.Audit(), rig.ControllerManager("--controllers=deployment,replicaset,daemonset,statefulset,garbagecollector,serviceaccount"))
	node := rig.NewNode(t, rig.InNetwork(kube.Network))
	kube.PlayKubelets()
	for _, name := range []string{"a", "b", "c"} {
		kube.Apply("{apiVersion: v1, kind: Node, metadata: {name: " + name + ", labels: {pool: x}}}")
	}
	kube.Kubectl("taint", "nodes", "--all", "node.kubernetes.io/not-ready-")
	for name, story := range map[string]func(*testing.T, *addonSite){
		"wait": addonWaitNamesThePod, "back": addonIsPutBack, "proxy": kubeProxyUpgradeRolls,
	} {
		t.Run(name, func(t *testing.T) { story(t, newAddonSite(t, kube, node, name, "system:masters")) })
	}
}

func addonWorkload(kind, image, more string) string {
	return kubeObject("apps/v1", kind, "SITE", fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: SITE-%[1]s}}, template: {metadata: {labels: {app: SITE-%[1]s}}, spec: {containers: [{name: c, image: %[2]s}]}}, %[3]s}",
		strings.ToLower(kind), image, more))
}

func addonWaitNamesThePod(t *testing.T, s *addonSite) {
	all := func(image string) []string {
		return []string{addonWorkload("Deployment", image, "replicas: 2"), addonWorkload("DaemonSet", image, ""), addonWorkload("StatefulSet", image, "")}
	}
	s.inline("wait: 2m", append(all("good"), addonConfigMap("old", ""))...)
	s.apply()
	for _, kind := range []string{"deployment", "daemonset", "statefulset"} {
		s.kubectl("rollout status --timeout=1s " + kind + "/SITE")
	}
	installed := s.record("SITE")
	s.requireSettled()

	s.inline("wait: 6s", all("missing")...)
	said := s.says(7, "apply")
	for _, kind := range []string{"Deployment", "DaemonSet", "StatefulSet"} {
		assert.Regexp(t, kind+`.apps kube-system/wait is not ready after 6s: .*; pod wait-\S+: container c: ImagePullBackOff: Back-off pulling image "missing"`, said)
	}
	assert.Equal(t, installed, s.record("SITE"))
	assert.NotEmpty(t, s.present("configmap/SITE-old"), "the old pods may still need it")
	assert.Equal(t, "missing", s.get("deployment/SITE", ".spec.template.spec.containers[0].image"), "the default is forward only")
	s.inline("wait: 1s", all("missing")...)
	assert.Contains(t, s.says(7, "apply"), "ImagePullBackOff", "it does not count as applied")

	s.inline("wait: 2m", all("better")[:2]...)
	s.apply()
	assert.Empty(t, s.present("configmap/SITE-old"))
	s.requireSettled()
}

func addonIsPutBack(t *testing.T, s *addonSite) {
	const settings, image = "wait: 8s, onFailure: rollback", ".spec.template.spec.containers[0].image"
	s.inline("wait: 1s, onFailure: rollback", addonWorkload("Deployment", "missing", ""))
	assert.Contains(t, s.says(7, "apply"), "knows no earlier manifest")
	s.inline("wait: 2m", addonWorkload("Deployment", "good", ""), addonConfigMap("old", ""))
	s.apply()

	claim := kubeObject("v1", "PersistentVolumeClaim", "SITE", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	s.inline(settings, addonWorkload("Deployment", "missing", ""), addonConfigMap("new", ""), claim)
	said := s.says(7, "apply")
	assert.Contains(t, said, "ImagePullBackOff")
	assert.Contains(t, said, "the earlier manifest was put back")
	assert.Equal(t, "good", s.get("deployment/SITE", image))
	assert.Equal(t, []string{"configmap/SITE-old", "persistentvolumeclaim/SITE"}, s.present("configmap/SITE-old", "configmap/SITE-new", "persistentvolumeclaim/SITE"))

	before := len(s.writes())
	assert.Contains(t, s.says(7, "reconcile"), "run `nodectl apply` to try it again")
	assert.Empty(t, s.writes()[before:], "the timer does not break it again")

	// An object that the server refuses counts too.
	s.inline(settings, addonWorkload("Deployment", "better", ""), addonConfigMap("Invalid", ""))
	assert.Contains(t, s.says(7, "apply"), "the earlier manifest was put back")
	assert.Equal(t, "good", s.get("deployment/SITE", image))

	s.inline("wait: 2m, onFailure: rollback", addonWorkload("Deployment", "better", ""))
	s.apply()
	assert.Equal(t, "better", s.get("deployment/SITE", image))
}

func kubeProxyUpgradeRolls(t *testing.T, s *addonSite) {
	use := func(selector, version, image string) {
		s.spec(fmt.Sprintf("kubeProxy: {apiServer: 'https://127.0.0.1:6443', workerPools: [{name: all, kubernetesVersion: %s, image: %s, nodeSelector: %s}]}", version, image, selector))
	}
	awaitImages := func(acceptable ...string) {
		rig.Eventually(t, time.Minute, func() error {
			got := s.kube.Kubectl("-n", "kube-system", "get", "pods", "-l", "pool=all", "--sort-by=.spec.containers[0].image", "-o", "jsonpath={.items[*].spec.containers[0].image}")
			if !slices.Contains(acceptable, got) {
				return fmt.Errorf("the pods run %q", got)
			}
			return nil
		})
	}
	// The first DaemonSet has its version in its name and its selector.
	s.kube.Kubectl("label", "nodes", "--all", "version=1.34.3")
	use("{version: 1.34.3}", "1.34.3", "good")
	s.apply()
	awaitImages("good good good")
	s.kube.Kubectl("-n", "kube-system", "wait", "--for=condition=Ready", "--timeout=1m", "pods", "-l", "pool=all")
	pods := s.kube.Kubectl("-n", "kube-system", "get", "pods", "-l", "pool=all", "-o", "name")
	// Of two pods for one node, Kubernetes keeps the older, and it counts their ages in whole seconds.
	time.Sleep(time.Second)

	use("{}", "1.34.3", "missing")
	s.apply()
	// The controller first deletes its own surplus pods. If its cache lags behind that, it replaces one old pod too many.
	awaitImages("good good missing", "good missing missing")
	assert.Subset(t, strings.Fields(pods), strings.Fields(s.kube.Kubectl("-n", "kube-system", "get", "pods", "-l", "pool=all", "--field-selector=status.phase=Running", "-o", "name")))

	use("{}", "1.34.4", "new")
	s.apply()
	awaitImages("new new new")

	use("{}", "1.34.5", "missing")
	s.apply()
	awaitImages("missing new new")
	require.Len(t, strings.Fields(s.kube.Kubectl("-n", "kube-system", "get", "daemonsets", "-l", "!site", "-o", "name")), 1)
}

func addonsAreAppliedAsKubectlWould(t *testing.T, s *addonSite) {
	role := kubeObject("rbac.authorization.k8s.io/v1", "ClusterRole", "SITE", "")
	account := clusterObject("v1", "ServiceAccount", "SITE", "")
	homeless := clusterObject("SITE.example.com/v1", "Widget", "SITE", "")
	s.inline("", role, account, addonWorkload("Deployment", "i", ""), homeless, widgetCRD)
	s.apply()
	s.kubectl("get clusterrole/SITE")
	s.kubectl("-n default get serviceaccount/SITE widgets.SITE.example.com/SITE")
	s.requireSettled()

	for _, strategy := range []string{"strategy: {type: Recreate}", ""} {
		s.inline("", role, account, addonWorkload("Deployment", "i", strategy), homeless, widgetCRD)
		assert.Empty(t, s.run(0, "plan").Warnings)
		s.apply()
		assert.Equal(t, strategy != "", s.get("deployment/SITE", ".spec.strategy.type") == "Recreate")
		s.requireSettled()
	}

	s.write("objects.yaml", s.expand(manifestOf(role, account, widgetCRD)))
	s.spec("addons: {inline: [{name: SITE, source: objects.yaml, namespace: kube-system}]}")
	s.apply()
	s.kubectl("get serviceaccount/SITE clusterrole/SITE")
	assert.Empty(t, s.kube.Kubectl("-n", "default", "get", "--ignore-not-found", s.expand("serviceaccount/SITE")))
	s.requireSettled()
}

func addonsAreLeftToOtherNodes(t *testing.T, s *addonSite) {
	s.inline("removeOrphans: true, when: {role: worker}", addonConfigMap("a", ""))
	s.apply()
	require.NotEmpty(t, s.present("configmap/SITE-a"))

	before := len(s.kube.Requests(s.name))
	s.spec(fmt.Sprintf("addons: {inline: [%s], removeOrphans: true, when: {role: control-plane}}\n"+
		"kubeProxy: {apiServer: 'https://127.0.0.1:6443', workerPools: [{name: all, kubernetesVersion: 1.34.3, image: i}]}", inlineAddon("SITE", "", addonConfigMap("a", ""))))
	s.apply()
	s.requireSettled()
	assert.Len(t, s.kube.Requests(s.name), before)
	assert.NotEmpty(t, s.present("configmap/SITE-a"))

	s.spec("addons: {when: {role: control-plane}, inlien: []}")
	assert.Contains(t, s.says(1, "validate"), `did you mean "inline"`)
}

func addonHoldEndsWithTheNextVersion(t *testing.T, s *addonSite) {
	publish := func(colour string) { s.channel("", addonConfigMap("a", "colour: "+colour)) }
	for _, colour := range []string{"red", "blue"} {
		publish(colour)
		s.apply()
	}
	s.run(0, "rollback", "--cluster")
	s.run(6, "reconcile")
	assert.Equal(t, "red", s.get("configmap/SITE-a", ".data.colour"))
	publish("green")
	s.run(0, "reconcile")
	assert.Equal(t, "green", s.get("configmap/SITE-a", ".data.colour"))
}

func addonsUseThePodsAccount(t *testing.T, s *addonSite) {
	const mounted = "/var/run/secrets/kubernetes.io/serviceaccount/"
	s.kubectl("create serviceaccount SITE")
	s.kubectl("create clusterrolebinding SITE --clusterrole=cluster-admin --serviceaccount=kube-system:SITE")
	s.node.Write(mounted+"token", s.kube.Kubectl("-n", "kube-system", "create", "token", s.name))
	s.node.Write(mounted+"ca.crt", s.kube.CA())
	s.inline("", addonConfigMap("a", ""))
	apply := "nodectl apply -f " + s.path("spec.yaml") + " --state-dir " + s.path("state")
	assert.Contains(t, s.node.Try(apply).Stderr, "cannot find a cluster")
	s.node.Sh("KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=6443 " + apply)
	assert.NotEmpty(t, s.present("configmap/SITE-a"))
}
