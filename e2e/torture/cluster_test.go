//go:build e2e

package torture

import (
	"fmt"
	"testing"

	"nodectl/e2e/rig"
)

// An image stays when it leaves the spec, so only the second version's is in the portrait.
var withServers = scenario{
	spec: func(version int, extra string) string {
		return fmt.Sprintf(`
apiVersion: nodectl/v1
images: [%[1]s/app:%[2]d]
addons:
  inline:
    - name: app
      manifest: |
        {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, namespace: default}, data: {version: "%[2]d"}}
        ---
        {apiVersion: v1, kind: ConfigMap, metadata: {name: only-%[2]d, namespace: default}}
`, rig.RegistryAddress, version) + extra
	},
	portrait: `kubectl get configmaps -o jsonpath='{range .items[*]}{.metadata.name} {.data.version}{"\n"}{end}'
		if kubectl get configmap only-2 >/dev/null 2>&1; then ctr -n k8s.io images check --quiet | grep app:2; fi`,
	proof: "only-",
	reset: applyLine(specPath(1)) + "; ctr -n k8s.io images remove " + rig.RegistryAddress + "/app:2",
}

func TestCrashesWithImagesAndAddons(t *testing.T) {
	sweep(t, func(t *testing.T) *stage {
		kube := rig.NewKube(t)
		node := rig.NewNode(t, rig.Tags("crashpoints"), rig.InNetwork(kube.Network), rig.Bind(t.TempDir(), "/var/lib/containerd"))
		registry := rig.NewRegistry(t, kube.Network)
		for _, version := range []string{"1", "2"} {
			registry.Push("app:"+version, node.Layer("echo "+version+" >version"), "true")
		}
		node.Put(rig.Tool(t, "kubectl"), "/usr/local/bin/kubectl")
		node.Write("/root/.kube/config", kube.Admin.Kubeconfig())
		node.Sh("systemctl start containerd")
		s := newStage(t, node, withServers)
		s.Sh(s.reset)
		return s
	})
}
