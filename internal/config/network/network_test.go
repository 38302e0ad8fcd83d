package network_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/query"
	"nodectl/internal/control/runner"
	"nodectl/internal/output/report"
	"nodectl/internal/testing/pkitest"
	"nodectl/internal/testing/tartest"
)

func TestMain(m *testing.M) {
	// Tests that want metadata serve it themselves.
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	_ = os.Unsetenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")
	os.Exit(m.Run())
}

const (
	bridged = "bridge host-local loopback"
	usual   = bridged + " portmap ptp"
	lyft    = "cni-ipvlan-vpc-k8s-ipam cni-ipvlan-vpc-k8s-ipvlan cni-ipvlan-vpc-k8s-tool cni-ipvlan-vpc-k8s-unnumbered-ptp"
	offload = "flannel-tx-checksum-offload-disable.service"
)

// bench is a root, and beside it a folder with assets and a key store.
type bench struct {
	t         *testing.T
	root, dir string
	cas       map[string]pkitest.CA
}

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{t: t, root: t.TempDir(), dir: t.TempDir(), cas: map[string]pkitest.CA{}}
	b.write("plugins.tgz", tartest.Binaries(t, strings.Fields(usual+" macvlan")...))
	b.write("lyft.tar.gz", tartest.Binaries(t, strings.Fields(lyft)...))
	b.write("flannel", []byte("binary flannel"))
	for _, name := range []string{"kubernetes-ca", "etcd-manager-ca-cilium", "etcd-peers-ca-cilium", "etcd-clients-ca-cilium"} {
		ca := pkitest.NewCA(t, name)
		b.cas[name] = ca
		b.write("pki/private/"+name+"/keyset.yaml", pkitest.Keyset("1", pkitest.Item{ID: "1", Cert: ca.CertPEM, Key: ca.KeyPEM}))
	}
	return b
}

func (b *bench) write(name string, data []byte) string {
	b.t.Helper()
	path := name
	if !filepath.IsAbs(name) {
		path = filepath.Join(b.dir, name)
	}
	require.NoError(b.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(b.t, os.WriteFile(path, data, 0o644))
	return path
}

func (b *bench) read(path string) string {
	b.t.Helper()
	data, err := os.ReadFile(b.root + path)
	require.NoError(b.t, err)
	return string(data)
}

// open returns the environment of one command on a spec, after any other sources.
func (b *bench) open(text string, others ...string) *env.Env {
	return b.openWith(env.Options{Sources: others}, text)
}

func (b *bench) openWith(options env.Options, text string) *env.Env {
	options.Sources = append(slices.Clone(options.Sources), b.write("spec.yaml", []byte(text)))
	options.Root, options.StateDir, options.Now, options.Log = b.root, b.root+"/state", func() time.Time { return testsBegan }, zerolog.Nop()
	e := env.New(options)
	b.t.Cleanup(e.Close)
	return e
}

func (b *bench) apply(text string) *report.Report {
	b.t.Helper()
	r := runner.New(b.open(text)).Apply(b.t.Context(), runner.ApplyOptions{}).Report()
	require.Nil(b.t, r.Error)
	return r
}

func (b *bench) plan(text string, others ...string) *report.Report {
	b.t.Helper()
	r := query.Plan(b.t.Context(), b.open(text, others...), false).Report()
	require.Nil(b.t, r.Error)
	return r
}

func (b *bench) expand(text string, others ...string) *spec.Merged {
	b.t.Helper()
	s, _, err := loader.New(b.open(text, others...)).Expanded(b.t.Context())
	require.NoError(b.t, err)
	return s
}

// files lists the files and symlinks in the root, with their modes.
func (b *bench) files() []string {
	var files []string
	require.NoError(b.t, filepath.Walk(b.root, func(path string, info fs.FileInfo, err error) error {
		if path == b.root+"/state" {
			return fs.SkipDir
		}
		if err == nil && !info.IsDir() {
			files = append(files, fmt.Sprintf("%s %o", strings.TrimPrefix(path, b.root), info.Mode().Perm()))
		}
		return err
	}))
	return files
}

// checkRendered sees that the rendered spec plans alike, and is not expanded any further.
func (b *bench) checkRendered(text string, others ...string) {
	b.t.Helper()
	render := func(s *spec.Merged) string {
		var rendered bytes.Buffer
		require.NoError(b.t, spec.Render(&rendered, s, spec.RenderOptions{ShowSecrets: true}))
		return rendered.String()
	}
	rendered := render(b.expand(text, others...))
	assert.Equal(b.t, rendered, render(b.expand(rendered)))
	want, got := b.plan(text, others...), b.plan(rendered)
	assert.Equal(b.t, want.Changes, got.Changes)
	assert.Equal(b.t, want.Skipped, got.Skipped)
}

const head = "apiVersion: nodectl/v1\nassets: [{source: plugins.tgz}, {source: lyft.tar.gz}, {source: flannel}]\n"

func mode(networking string) string {
	return head + "cluster: {name: example.com, networking: {" + networking + "}}\n"
}

func binaries(names string) []string {
	var files []string
	for name := range strings.FieldsSeq(names) {
		files = append(files, "/opt/cni/bin/"+name+" 755")
	}
	return files
}

func TestEachModeWritesExactlyItsFiles(t *testing.T) {
	unit := []string{
		"/etc/systemd/system/" + offload + " 644",
		"/etc/systemd/system-preset/00-nodectl.preset 644",
		"/etc/systemd/system/sys-devices-virtual-net-flannel.1.device.wants/" + offload + " 777",
	}
	full := binaries(usual + " flannel")
	for networking, want := range map[string][]string{
		"classic: {}":                         nil,
		"kubenet: {}":                         binaries(bridged),
		"gce: {}":                             binaries(bridged),
		"external: {}":                        binaries(bridged),
		"kopeio: {}":                          binaries(bridged),
		"cni: {}":                             full,
		"kindnet: {}":                         full,
		"weave: {mtu: 8912}":                  full,
		"calico: {}":                          full,
		"kuberouter: {}":                      full,
		"amazonvpc: {}":                       full,
		"flannel: {}":                         full,
		"flannel: {backend: udp}":             full,
		"flannel: {backend: vxlan}":           slices.Concat(full, unit),
		"canal: {}":                           slices.Concat(full, unit),
		"cilium: {}":                          slices.Concat(full, ciliumMountFiles),
		"lyftvpc: {securityGroupIDs: [sg-1]}": append(binaries(lyft+" loopback"), conflist+" 644"),
	} {
		t.Run(networking, func(t *testing.T) {
			t.Parallel()
			b := newBench(t)
			b.checkRendered(mode(networking))
			b.apply(mode(networking))
			assert.ElementsMatch(t, want, b.files())
			if want != nil {
				assert.Equal(t, "binary loopback", b.read("/opt/cni/bin/loopback"))
			}
			assert.Empty(t, b.plan(mode(networking)).Changes)
		})
	}
}

func TestFlannelBinaryIsOptionalInOtherModes(t *testing.T) {
	b := newBench(t)
	b.apply(strings.Replace(mode("calico: {}"), ", {source: flannel}", "", 1))
	assert.ElementsMatch(t, binaries(usual), b.files())
}

func TestABinaryThatNoAssetHasMayBeAFileOfTheSpec(t *testing.T) {
	b := newBench(t)
	b.write("flannel.tgz", tartest.Binaries(t, "flannel-amd64"))
	text := strings.Replace(mode("flannel: {}"), "{source: flannel}", "{source: flannel.tgz}", 1) +
		"files: [{path: /etc/cni/net.d/10-a.conflist, content: '{}'}, {path: /opt/cni/bin/flannel, asset: flannel-amd64, mode: '0755'}]"
	b.checkRendered(text)
	files := b.expand(text).Files
	assert.Contains(t, files[0].After, "file:/opt/cni/bin/flannel")
	assert.Equal(t, []string{"kubelet.service"}, files[1].Before)

	b.apply(text)
	assert.ElementsMatch(t, append(binaries(usual+" flannel"), "/etc/cni/net.d/10-a.conflist 644"), b.files())
	assert.Equal(t, "binary flannel-amd64", b.read("/opt/cni/bin/flannel"))
}

func TestProblems(t *testing.T) {
	const bare = "apiVersion: nodectl/v1\n"
	b := newBench(t)
	b.write("other/ptp", []byte("another ptp"))
	b.write("broken.tgz", []byte("<html>"))
	for text, want := range map[string]string{
		mode(""):                                      "spec.yaml:3:42: networking sets no mode",
		mode("cilium: "):                              "sets no mode; write one with its braces",
		head + "cluster:\n  networking:\n":            "networking is empty",
		mode("cilium: {}, calico: {}"):                "networking sets calico and cilium; keep one",
		mode("cillium: {}"):                           "cilium",
		mode("flannel: {backend: vxlam}"):             "vxlan",
		mode("lyftvpc: {}"):                           "set cluster.networkID",
		bare + "cluster: {kubernetesVersion: latest}": "spec.yaml:2:30: kubernetesVersion must be a version",
		bare + "cluster: {networking: {gce: {}}}":     "gce needs CNI binaries that no asset has: bridge, host-local, loopback; the spec lists no assets",
		bare + "cluster: {networking: {canal: {}}}\nassets: [{source: plugins.tgz}]":                                    "no asset has: flannel; searched " + b.dir + "/plugins.tgz",
		bare + "cluster: {networking: {cni: {}}}\nassets: [{source: plugins.tgz}, {source: other/ptp}]":                 `"ptp" is ambiguous`,
		bare + "cluster: {networking: {cni: {}}}\nassets: [{source: broken.tgz}]":                                       "spec.yaml:3:10: cannot unpack",
		mode("cni: {}") + "files: [{path: /opt/cni/bin/ptp, content: mine}]":                                            "file:/opt/cni/bin/ptp is declared here and at",
		head + "cluster: {etcdClusters: [{name: cilium}], networking: {cilium: {}}}":                                    "set cluster.keyStore",
		head + "cluster: {etcdClusters: [{name: cilium}], networking: {cilium: {}}, keyStore: pki, cloudProvider: aws}": "set cluster.name or cluster.bootstrapURL",
	} {
		_, _, err := loader.New(b.open(text)).Validate(t.Context())
		assert.ErrorContains(t, err, want, text)
	}
}

func TestValidateUsesNoNetwork(t *testing.T) {
	remote := "apiVersion: nodectl/v1\nnode: {role: control-plane}\nassets: ['" + strings.Repeat("0", 64) + "@https://127.0.0.1:1/plugins.tgz']\n" +
		"cluster: {name: a, networkID: vpc-1, keyStore: 's3://bucket/pki', etcdClusters: [{name: cilium}], networking: {%s: {}}}"
	b := newBench(t)
	noAWS(t)
	for _, name := range []string{"cilium", "lyftvpc"} {
		_, _, err := loader.New(b.openWith(env.Options{NoNetwork: true}, fmt.Sprintf(remote, name))).Validate(t.Context())
		assert.NoError(t, err, name)
	}
}

func TestBinariesGoInBeforeAnyConfig(t *testing.T) {
	r := newBench(t).plan(mode("kubenet: {}") + "files: [{path: /etc/cni/net.d/10-mine.conflist, content: '{}'}]")
	assert.Equal(t, "file:/etc/cni/net.d/10-mine.conflist", r.Changes[len(r.Changes)-1].ID)
}

func TestForeignConfigThatSortsFirst(t *testing.T) {
	const own = "apiVersion: nodectl/v1\nfiles:\n- {path: /etc/cni/net.d/%s, content: '{}'}\n"
	b := newBench(t)
	b.apply(fmt.Sprintf(own, "20-mine.conf"))
	renamed := fmt.Sprintf(own, "20-mine.conflist")
	b.apply(renamed)
	assert.Equal(t, []string{"/etc/cni/net.d/20-mine.conflist 644"}, b.files(), "the old name is gone")
	assert.Empty(t, b.apply(renamed).Warnings)

	for _, name := range []string{"00-x.conf", "00-x.conf.bak", "10-flannel.conflist", "99-x.json"} {
		b.write(b.root+"/etc/cni/net.d/"+name, nil)
	}
	warnings := b.apply(renamed).Warnings
	require.Len(t, warnings, 2, "the spec is unchanged, and the node is looked at all the same")
	assert.Contains(t, warnings[0], "/etc/cni/net.d/00-x.conf is not in the spec and sorts before 20-mine.conflist")

	assert.Len(t, b.plan(mode("flannel: {}")).Warnings, 1, "flannel's own config is not foreign to it")
	assert.Empty(t, b.plan(mode("flannel: {}")+"files: [{path: /etc/cni/net.d/00-x.conf, type: absent}]").Warnings)
}

// testsBegan is the clock of every run, so that two plans give a certificate the same dates.
var testsBegan = time.Now()
