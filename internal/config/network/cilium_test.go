package network_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/query"
	"nodectl/internal/control/runner"
	"nodectl/internal/node/pki"
	"nodectl/internal/testing/awstest"
)

var ciliumMountFiles = []string{
	"/etc/systemd/system/nodectl-mount-bpf.service 644",
	"/etc/systemd/system/multi-user.target.wants/nodectl-mount-bpf.service 777",
	"/etc/systemd/system/run-cilium-cgroupv2.mount 644",
	"/etc/systemd/system/multi-user.target.wants/run-cilium-cgroupv2.mount 777",
	"/etc/systemd/system-preset/00-nodectl.preset 644",
}

const withEtcd = head + `node: {role: %s}
cluster: {name: example.com, cloudProvider: %s, kubernetesVersion: "%s", keyStore: pki, etcdClusters: [{name: cilium}], networking: {cilium: {}}}
`

func TestControlPlaneHoldsTheEtcdCAs(t *testing.T) {
	b := newBench(t)
	text := fmt.Sprintf(withEtcd, "control-plane", "aws", "1.34")
	b.checkRendered(text)
	b.apply(text)

	want := slices.Concat(binaries(usual+" flannel"), ciliumMountFiles, []string{
		"/etc/kubernetes/pki/cilium/etcd-ca.crt 644",
		"/etc/kubernetes/pki/cilium/etcd-client-cilium.crt 644",
		"/etc/kubernetes/pki/cilium/etcd-client-cilium.key 600",
	})
	for _, name := range []string{"etcd-manager-ca", "etcd-peers-ca", "etcd-clients-ca"} {
		path := "/etc/kubernetes/pki/etcd-manager-cilium/" + name
		want = append(want, path+".crt 600", path+".key 600")
		assert.Equal(t, string(b.cas[name+"-cilium"].CertPEM), b.read(path+".crt"))
		assert.Equal(t, string(b.cas[name+"-cilium"].KeyPEM), b.read(path+".key"))
	}
	assert.ElementsMatch(t, want, b.files())

	certs, err := pki.ParseCertificates([]byte(b.read("/etc/kubernetes/pki/cilium/etcd-client-cilium.crt")))
	require.NoError(t, err)
	assert.Equal(t, "CN=cilium by CN=etcd-clients-ca-cilium", fmt.Sprint(certs[0].Subject, " by ", certs[0].Issuer))
	assert.Empty(t, b.apply(text).Changes, "nothing is issued again")

	b.apply(mode("cni: {}"))
	assert.ElementsMatch(t, binaries(usual+" flannel"), b.files(), "no key outlives the mode")
}

func TestEveryMissingCAIsNamed(t *testing.T) {
	b := newBench(t)
	require.NoError(t, os.RemoveAll(b.dir+"/pki/private"))
	_, _, err := loader.New(b.open(fmt.Sprintf(withEtcd, "control-plane", "aws", "1.34"))).Validate(t.Context())
	for _, name := range []string{"etcd-manager-ca-cilium", "etcd-peers-ca-cilium", "etcd-clients-ca-cilium"} {
		assert.ErrorContains(t, err, "cannot read "+name+" from the key store")
	}
}

func TestWhoSignsTheClientCertificate(t *testing.T) {
	local := spec.Signer{Name: "etcd-clients-ca-cilium"}
	controller := spec.Signer{Name: "etcd-client-cilium", Bootstrap: "https://kops-controller.internal.example.com:3988"}
	b := newBench(t)
	for row, want := range map[[3]string]spec.Signer{
		{"worker", "aws", "v1.19.0-alpha.1"}:                 controller,
		{"worker", "aws", "1.30"}:                            controller,
		{"worker", "aws", "1.18.20"}:                         local,
		{"worker", "aws", "1.9.11"}:                          local,
		{"worker", "aws", "https://example.com/ci/v1.18.0/"}: local,
		{"worker", "gce", "1.34.0"}:                          local,
		{"control-plane", "aws", "1.34.0"}:                   local,
	} {
		s := b.expand(fmt.Sprintf(withEtcd, row[0], row[1], row[2]))
		require.Len(t, s.Certificates, 1)
		assert.Equal(t, want, *s.Certificates[0].Signer, row)
	}
}

func TestOnlyAWarmNodePullsTheImage(t *testing.T) {
	b := newBench(t)
	const warm = "node: {warm: true}\n"
	for text, want := range map[string][]string{
		mode("cilium: {version: v1.18.2}"):        nil,
		mode("calico: {}") + warm:                 nil,
		mode("cilium: {}") + warm:                 {"quay.io/cilium/cilium:v1.10.0"},
		mode("cilium: {version: v1.18.2}") + warm: {"quay.io/cilium/cilium:v1.18.2"},
		mode("cilium: {version: v1.18.2}") + warm + "images: ['quay.io/cilium/cilium:v1.18.2']": {"quay.io/cilium/cilium:v1.18.2"},
	} {
		var images []string
		for _, image := range b.expand(text).Images {
			images = append(images, image.Name)
		}
		assert.Equal(t, want, images, text)
	}
}

func TestOwnBPFMountStands(t *testing.T) {
	b := newBench(t)
	text := mode("cilium: {}") + "mounts: [{path: /sys/fs/bpf, type: bpf, options: [nosuid]}]"
	b.plan(text)
	mounts := b.expand(text).Mounts
	require.Len(t, mounts, 2)
	assert.Equal(t, []string{"nosuid"}, mounts[0].Options)
	assert.Equal(t, []string{"kubelet.service"}, mounts[0].Before)
}

const stockWorker = head + `node: {role: worker}
cluster: {name: example.com, cloudProvider: aws, keyStore: "s3://state/pki", etcdClusters: [{name: cilium}], networking: {cilium: {}}}
`

func TestAWorkerThatMayNotReadTheKeyStore(t *testing.T) {
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer s3.Close()
	metadata := httptest.NewServer(awstest.Metadata(t))
	defer metadata.Close()
	awstest.Aim(t, metadata.URL, s3.URL)
	b := newBench(t)
	refused := query.Plan(t.Context(), b.open(stockWorker), false).Report().Error
	require.NotNil(t, refused)
	assert.Contains(t, refused.Message, "do not give this node access to private/")

	etcdCA := b.cas["etcd-clients-ca-cilium"].CertPEM
	nodeup := b.write("nodeupconfig.yaml", fmt.Appendf(nil, "CAs: {etcd-clients-ca-cilium: %q}\nClusterName: example.com\nHooks: [null]", etcdCA))
	boot := b.write("kube_env.yaml", fmt.Appendf(nil, "ConfigServer: {CACertificates: %q}\nInstanceGroupRole: Node\nNodeupConfigHash: abc", b.cas["kubernetes-ca"].CertPEM))
	b.checkRendered(stockWorker, nodeup, boot)
	require.Nil(t, runner.New(b.open(stockWorker, nodeup, boot)).Apply(t.Context(), runner.ApplyOptions{}).Report().Error)
	assert.Equal(t, string(etcdCA), b.read("/etc/kubernetes/pki/cilium/etcd-ca.crt"))

	b.write("cas/ca.crt", b.cas["kubernetes-ca"].CertPEM)
	b.write("cas/etcd-clients-ca-cilium.crt", etcdCA)
	b.plan(strings.Replace(stockWorker, "s3://state/pki", "cas", 1))
}
