package kubeproxy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

func declared(changes ...func(*spec.Merged)) *spec.Merged {
	s := &spec.Merged{KubeProxy: &spec.KubeProxy{
		Kubeconfig: "some-kubeconfig", PodNetworkCIDR: "100.96.0.0/11",
		WorkerPools: []spec.WorkerPool{{Name: "pool1", KubernetesVersion: "1.34.3", Image: "kube-proxy:1"}},
	}}
	for _, change := range changes {
		change(s)
	}
	return s
}

func version(v string) func(*spec.Merged) {
	return func(s *spec.Merged) { s.KubeProxy.WorkerPools[0].KubernetesVersion = v }
}

func selector(l labels) func(*spec.Merged) {
	return func(s *spec.Merged) { s.KubeProxy.WorkerPools[0].NodeSelector = l }
}

func mode(m string) func(*spec.Merged) { return func(s *spec.Merged) { s.KubeProxy.Mode = m } }

func expand(t *testing.T, changes ...func(*spec.Merged)) []spec.InlineAddon {
	t.Helper()
	s := declared(changes...)
	require.NoError(t, Expand(s))
	require.Nil(t, s.KubeProxy)
	return s.Addons.Inline
}

func podOf(t *testing.T, changes ...func(*spec.Merged)) podSpec {
	t.Helper()
	m, err := newModel(declared(changes...).KubeProxy, nil)
	require.NoError(t, err)
	f, err := m.mountedFiles()
	require.NoError(t, err)
	return m.daemonSet(m.pools[0], f).Spec.(daemonSetSpec).Template.Spec
}

func TestGardenersVectors(t *testing.T) {
	addons := expand(t)
	assert.Contains(t, addons[0].Manifest, "name: kube-proxy-e3a80e6d\n")
	assert.Equal(t, 2, strings.Count(addons[1].Manifest, "reference.resources.gardener.cloud/secret-daddd01f: kube-proxy-e3a80e6d\n"), "on the DaemonSet and its pods")
	assert.Equal(t, labels{"reference.resources.gardener.cloud/configmap-1847738c": "kube-proxy-config-1212aab2"},
		references([]volume{{ConfigMap: configMapSource{Name: "kube-proxy-config-1212aab2"}}}))
	assert.Equal(t, 4, strings.Count(addons[0].Manifest, "\nimmutable: true\n"))
	assert.Equal(t, 4, strings.Count(addons[0].Manifest, collectableLabel+`: "true"`))
}

func TestClusterCIDRIsLeftOutForIPVS(t *testing.T) {
	for name, has := range map[string]bool{"": true, "nftables": true, "ipvs": false} {
		assert.Equal(t, has, strings.Contains(expand(t, mode(name))[0].Manifest, "clusterCIDR: 100.96.0.0/11"), name)
	}
}

func TestSecurityPolicyOnlyBelow125(t *testing.T) {
	upgraded := func(s *spec.Merged) { s.Cluster = &spec.Cluster{KubernetesVersion: "v1.25.0"} }
	old := expand(t, version("1.24.17"))[0].Manifest
	for _, name := range []string{"gardener.kube-system.kube-proxy", "gardener.cloud:psp:kube-system:kube-proxy", "gardener.cloud:psp:kube-proxy"} {
		assert.Contains(t, old, "metadata:\n  name: "+name+"\n")
		assert.NotContains(t, expand(t, version("1.25.0-rc.1"))[0].Manifest, name)
		assert.NotContains(t, expand(t, version("1.24.17"), upgraded)[0].Manifest, name)
	}
	for _, v := range podOf(t, version("1.24.17")).Volumes {
		if path := v.HostPath.Path; path != "" {
			assert.Contains(t, old, "pathPrefix: "+strings.TrimSuffix(path, "/mode")+"\n")
		}
	}
}

func TestUnprivilegedFrom129(t *testing.T) {
	before := podOf(t, version("1.28.9"))
	assert.Len(t, before.InitContainers, 1)
	assert.True(t, before.Containers[0].SecurityContext.Privileged)

	pod := podOf(t, version("v1.29.0"), func(s *spec.Merged) { s.KubeProxy.VPA = true })
	proxy, setUp := pod.Containers[0], pod.InitContainers[1]
	assert.False(t, proxy.SecurityContext.Privileged)
	assert.Equal(t, []string{"NET_ADMIN", "SYS_RESOURCE"}, proxy.SecurityContext.Capabilities.Add)
	assert.True(t, setUp.SecurityContext.Privileged)
	assert.Equal(t, strings.Join(proxy.Command, " ")+" --init-only", strings.Join(setUp.Command, " "))
	assert.Empty(t, setUp.Ports)
	assert.Equal(t, []string{"2048Mi", "256Mi"}, []string{proxy.Resources.Limits.Memory, setUp.Resources.Limits.Memory})
	assert.Empty(t, before.Containers[0].Resources.Limits)
}

func TestOnlyKubeProxyGetsTheToken(t *testing.T) {
	pod, token := podOf(t), mount{Name: accountVolume, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true}
	assert.Contains(t, pod.Containers[0].VolumeMounts, token)
	assert.NotContains(t, pod.Containers[1].VolumeMounts, token)
}

func TestAddonFollowsThePoolsNodes(t *testing.T) {
	byDefault := expand(t)[1]
	assert.Equal(t, "kube-proxy-pool1-v1.34.3", byDefault.Name)
	assert.Equal(t, labels{"worker.gardener.cloud/pool": "pool1", "worker.gardener.cloud/kubernetes-version": "1.34.3"}, byDefault.Retire.AfterNodes)

	everywhere := expand(t, selector(labels{}))[1]
	assert.NotContains(t, everywhere.Manifest, "nodeSelector")
	assert.Equal(t, everywhere.Name, expand(t, selector(labels{}), version("1.35.0"))[1].Name)
	assert.NotEqual(t, everywhere.Name, expand(t, selector(labels{"a": "b"}))[1].Name)
	assert.Len(t, expand(t, func(s *spec.Merged) { s.KubeProxy.WorkerPools[0].Name = strings.Repeat("a", 63) })[1].Name, 63)
}

func TestProblems(t *testing.T) {
	second := func(p spec.WorkerPool) func(*spec.Merged) {
		return func(s *spec.Merged) { s.KubeProxy.WorkerPools = append(s.KubeProxy.WorkerPools, p) }
	}
	for want, change := range map[string]func(*spec.Merged){
		"either kubeconfig or apiServer": func(s *spec.Merged) { s.KubeProxy.APIServer = "https://api" },
		"an https:// URL":                func(s *spec.Merged) { s.KubeProxy.Kubeconfig, s.KubeProxy.APIServer = "", "api:443" },
		"podNetworkCIDR must be":         func(s *spec.Merged) { s.KubeProxy.PodNetworkCIDR = "10.0.0.0/8,11.0.0.0/8" },
		"at least one of workerPools":    func(s *spec.Merged) { s.KubeProxy.WorkerPools = nil },
		"a pool's name":                  func(s *spec.Merged) { s.KubeProxy.WorkerPools[0].Name = "Pool_1" },
		"NFTablesProxyMode off": func(s *spec.Merged) {
			mode("nftables")(s)
			s.KubeProxy.FeatureGates = map[string]bool{nftablesGate: false}
		},
		"mode nftables needs Kubernetes 1.31": func(s *spec.Merged) { mode("nftables")(s); version("1.30.1")(s) },
		"needs a kubernetesVersion":           version("1.34"),
		"not a valid label: a b":              selector(labels{"a b": "c"}),
		"are also declared":                   second(spec.WorkerPool{Name: "pool1", KubernetesVersion: "v1.34.3"}),
		"shares nodes":                        second(spec.WorkerPool{Name: "all", KubernetesVersion: "1.34.3", NodeSelector: labels{}}),
	} {
		require.ErrorContains(t, Expand(declared(change)), want)
	}
	assert.Len(t, expand(t, second(spec.WorkerPool{Name: "pool1", KubernetesVersion: "1.33.7"})), 3)
}

func TestVersionsThatFloodTheLogAreQuieter(t *testing.T) {
	for v, want := range map[string]string{"1.32.5": "--v=2", "1.33.0": "--v=1", "v1.33.5": "--v=1", "1.33.6": "--v=2", "1.34.0": "--v=2"} {
		assert.Contains(t, podOf(t, version(v)).Containers[0].Command, want, v)
	}
}
