package spec_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

const sampleKops = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: prod.example.com, creationTimestamp: null}
spec:
  cloudProvider: {aws: {}}
  configStore: {base: s3://state/prod/}
  kubernetesVersion: 1.30
  hooks: [{manifest: "${left} alone"}]
  etcdClusters: [{name: main, etcdMembers: []}, {name: cilium}]
  networking: {calico: {mtu: 8912}}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
spec: {role: Master}
`

// upstream returns the files of other projects that match, or skips the test if they are not at hand.
func upstream(t *testing.T, pattern string) []string {
	t.Helper()
	const data = "../../../../shared/data"
	if _, err := os.Stat(data); err != nil {
		t.Skip("the upstream fixtures are not at " + data)
	}
	names, err := filepath.Glob(filepath.Join(data, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, names)
	return names
}

func readPath(path string) (*spec.Merged, []string, error) {
	found, err := spec.ReadPath(path)
	if err != nil {
		return nil, nil, err
	}
	return specFormat.Read(found, spec.Options{Fact: sampleFact})
}

func TestKopsCluster(t *testing.T) {
	assert.Equal(t, read(t, `cluster:
  name: prod.example.com
  cloudProvider: aws
  keyStore: s3://state/prod/pki
  kubernetesVersion: "1.30"
  etcdClusters: [{name: main}, {name: cilium}]
  networking: {calico: {}}
`).Digest()(), read(t, sampleKops).Digest()())
}

func TestOwnDocumentsOverrideKops(t *testing.T) {
	const own = "cluster: {keyStore: pki, etcdClusters: [{name: events}], networking: {cilium: {version: v1.18.2}}}"
	for _, order := range [][]string{{sampleKops, own}, {own, sampleKops}} {
		cluster := read(t, order...).Cluster
		assert.Equal(t, "prod.example.com", cluster.Name)
		assert.Equal(t, "/specs/node/pki", cluster.KeyStore)
		assert.Equal(t, "cilium", cluster.Mode())
		assert.Len(t, cluster.EtcdClusters, 1)
	}
	assert.Contains(t, problems(t, sampleKops, "cluster: {keystore: pki}")[0], `b.yaml:1:11: unknown key "keystore"`)
}

func TestEveryUpstreamCluster(t *testing.T) {
	for _, name := range upstream(t, "kops/clusters/*/*.yaml") {
		s, warnings, err := readPath(name)
		require.NoError(t, err)
		assert.Empty(t, warnings)
		assert.NotEmpty(t, s.Cluster.Name, name)
		assert.NotEmpty(t, s.Cluster.Mode(), name)
		assert.Regexp(t, "^memfs://.*/pki$", s.Cluster.KeyStore, name)
		requireRoundTrip(t, s, false)
	}
}

func TestKopsChannel(t *testing.T) {
	const channel = "kind: Addons\nmetadata: {name: a}\nspec: {addons: []}\n"
	assert.Equal(t, []string{"/specs/node/a.yaml", "/b.yaml"}, read(t, channel, "addons: {channels: [/b.yaml, a.yaml]}").Addons.Channels)

	s, _, err := specFormat.Read([]spec.Input{{Name: "s3://b/c.yaml", Base: "s3://b", Data: []byte(channel)}}, spec.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"s3://b/c.yaml"}, s.Addons.Channels)

	_, _, err = specFormat.Read([]spec.Input{{Name: "-", Base: "/", Data: []byte(channel)}}, spec.Options{})
	assert.ErrorContains(t, err, "give it as a file or a URL")
}

func TestKopsV1alpha3(t *testing.T) {
	for given, mode := range map[string]string{"amazonVPC": "amazonvpc", "kubeRouter": "kuberouter", "gcp": "gce", "cilium": "cilium"} {
		cluster := read(t, `apiVersion: kops.k8s.io/v1alpha3
kind: Cluster
spec: {networking: {networkID: vpc-1, subnets: [{name: a}], `+given+`: {}}}`).Cluster
		assert.Equal(t, mode, cluster.Mode())
		assert.Equal(t, "vpc-1", cluster.NetworkID)
	}
}

func TestObjectsBesideAKopsCluster(t *testing.T) {
	const scheduler = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	s, warnings, err := specFormat.Read(inputs(scheduler+"---\n"+sampleKops+"---\napiVersion: v1\nkind: ConfigMap\n"), spec.Options{})
	require.NoError(t, err)
	assert.Equal(t, read(t, sampleKops).Digest()(), s.Digest()())
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], `kind "ConfigMap" beside a kops Cluster is ignored`)
	assert.Contains(t, problems(t, sampleKops, scheduler)[0], "is not supported")
}

func TestAMistypedKopsKindIsNotIgnored(t *testing.T) {
	for _, kind := range []string{"cluster", "Cluster.", "Ｃｌｕｓｔｅｒ", `""`} {
		assert.Contains(t, problems(t, "apiVersion: kops.k8s.io/v1alpha2\nkind: "+kind)[0], "needs its exact kind", kind)
	}
}

func TestEveryUpstreamNodeupConfig(t *testing.T) {
	for _, name := range upstream(t, "kops/nodeupconfig/*.yaml") {
		s, _, err := readPath(name)
		require.NoError(t, err)
		assert.Equal(t, strings.Contains(name, "cilium"), s.Cluster.CAs["etcd-clients-ca-cilium"] != "", name)
	}
}
