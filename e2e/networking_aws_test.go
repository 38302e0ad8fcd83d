//go:build e2e

package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/node/pki"
	"nodectl/internal/testing/awstest"
	"nodectl/internal/testing/pkitest"
)

// motoCloud is moto and instance metadata on the loopback of a network, with one bucket, named state.
type motoCloud struct {
	t       *testing.T
	network *rig.Network
	moto    *rig.Daemon
	s3      *s3.Client
	ec2     *ec2.Client
}

func newMotoCloud(t *testing.T) *motoCloud {
	t.Helper()
	network := rig.NewNetwork(t)
	network.Serve("127.0.0.1:1338", awstest.Metadata(t, "nodes.example.com", "web servers"))
	moto := network.Daemon("env", "MOTO_EC2_LOAD_DEFAULT_AMIS=false", rig.Tool(t, "moto_server"), "-H", "127.0.0.1", "-p", "5000")
	network.WaitForPort("127.0.0.1:5000")
	config := aws.Config{
		Region: awstest.Region, Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		BaseEndpoint: new("http://127.0.0.1:5000"), HTTPClient: &http.Client{Transport: &http.Transport{DialContext: network.DialContext}},
	}
	c := &motoCloud{t: t, network: network, moto: moto, ec2: ec2.NewFromConfig(config), s3: s3.NewFromConfig(config, func(o *s3.Options) { o.Region = "us-east-1" })}
	_, err := c.s3.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("state")})
	require.NoError(t, err)
	return c
}

func (c *motoCloud) put(key string, data []byte) string {
	_, err := c.s3.PutObject(c.t.Context(), &s3.PutObjectInput{Bucket: new("state"), Key: &key, Body: bytes.NewReader(data)})
	require.NoError(c.t, err)
	return "s3://state/" + key
}

// vpc makes a VPC with groups, and returns its ID and theirs.
func (c *motoCloud) vpc(names ...string) (id string, groups []string) {
	vpc, err := c.ec2.CreateVpc(c.t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	require.NoError(c.t, err)
	for _, name := range names {
		group, err := c.ec2.CreateSecurityGroup(c.t.Context(), &ec2.CreateSecurityGroupInput{VpcId: vpc.Vpc.VpcId, GroupName: &name, Description: &name})
		require.NoError(c.t, err)
		groups = append(groups, *group.GroupId)
	}
	return *vpc.Vpc.VpcId, groups
}

// onEC2 runs nodectl with nothing but the instance's role.
func onEC2(t *testing.T, node *rig.Node, args string) rig.Report {
	t.Helper()
	return rig.Decode(t, node.Try("AWS_EC2_METADATA_DISABLED=false AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:1338 "+
		"AWS_ENDPOINT_URL=http://127.0.0.1:5000 nodectl -o json "+args))
}

func TestLyftVPCWithAndWithoutAWS(t *testing.T) {
	t.Parallel()
	cloud := newMotoCloud(t)
	node := rig.NewNode(t, rig.InNetwork(cloud.network))
	cloud.vpc("nodes.example.com")
	vpc, groups := cloud.vpc("nodes.example.com", "web servers", "masters.example.com")
	bundle := cniBundle(t)
	text := "apiVersion: nodectl/v1\nassets: [" + assetString(bundle, cloud.put("cni.tgz", bundle)) + "]\n" +
		"cluster: {name: example.com, networkID: " + vpc + ", networking: {lyftvpc: {}}}\n"
	url := cloud.put("spec.yaml", []byte(text))
	const conflist = "/etc/cni/net.d/10-cni-ipvlan-vpc-k8s.conflist"

	applied := onEC2(t, node, "apply -f "+url)
	require.Equal(t, "applied", applied.Result, applied)
	want := slices.Sorted(slices.Values(groups[:2]))
	assert.Equal(t, want[0]+" "+want[1], node.Sh(`jq -r '.plugins[0].secGroupIds | join(" ")' `+conflist))
	assert.Equal(t, "unchanged", onEC2(t, node, "reconcile").Result)
	config := node.Read(conflist)

	cloud.moto.Stop()
	node.Write(rig.SpecPath, text+"files: [{path: /etc/new, content: new}]")
	for source, want := range map[string]string{url: "cannot read " + url, rig.SpecPath: "cannot look up security groups"} {
		refused := onEC2(t, node, "apply -f "+source)
		assert.Equal(t, 1, refused.Exit.Code)
		assert.Contains(t, refused.Error.Message, want)
	}
	assert.False(t, node.Exists("/etc/new"))

	for _, args := range []string{"reconcile", "reconcile -f " + rig.SpecPath} {
		node.Sh("rm /opt/cni/bin/loopback " + conflist)
		assert.ElementsMatch(t, []string{"file:/opt/cni/bin/loopback", "file:" + conflist}, onEC2(t, node, args).Drifted())
		assert.Equal(t, config, node.Read(conflist))
	}
}

func TestEtcdAcceptsCiliumsCertificates(t *testing.T) {
	t.Parallel()
	cloud := newMotoCloud(t)
	cas := map[string]pkitest.CA{}
	for _, name := range []string{"kubernetes-ca", "etcd-manager-ca-cilium", "etcd-peers-ca-cilium", "etcd-clients-ca-cilium"} {
		ca := pkitest.NewCA(t, name)
		cas[name] = ca
		cloud.put("pki/private/"+name+"/keyset.yaml", pkitest.Keyset("1", pkitest.Item{ID: "1", Cert: ca.CertPEM, Key: ca.KeyPEM}))
		cloud.put("public/issued/"+name+"/keyset.yaml", pkitest.Keyset("", pkitest.Item{ID: "1", Cert: ca.CertPEM}))
	}
	serveCiliumSigner(t, cloud.network, cas["kubernetes-ca"], cas["etcd-clients-ca-cilium"])
	const cluster = `cluster: {cloudProvider: aws, kubernetesVersion: 1.34.3, bootstrapURL: "https://127.0.0.1:3988",
  etcdClusters: [{name: main}, {name: cilium}], networking: {cilium: {}}, keyStore: "s3://state/%s"}
`
	join := func(text string, options ...rig.Option) *rig.Node {
		node := rig.NewNode(t, append(options, rig.InNetwork(cloud.network))...)
		node.Write("/root/cni.tgz", string(cniBundle(t)))
		node.Write(rig.SpecPath, cniSpec+text)
		applied := onEC2(t, node, "apply")
		require.Equal(t, "applied", applied.Result, applied)
		assert.Equal(t, "unchanged", onEC2(t, node, "apply").Result)
		return node
	}
	dir := t.TempDir()
	control := join(fmt.Sprintf(cluster, "pki")+`node: {role: control-plane}
certificates:
  - {name: etcd, type: server, signer: etcd-clients-ca-cilium, commonName: etcd, altNames: [127.0.0.1], cert: /srv/etcd.crt, key: /srv/etcd.key}
`, rig.Bind(dir, "/srv"))
	worker := join(fmt.Sprintf(cluster, "public"), rig.Named("worker"))

	const modes = "cd /etc/kubernetes/pki; stat -c '%a %n' cilium cilium/*"
	assert.Equal(t, "755 cilium\n644 cilium/etcd-ca.crt\n644 cilium/etcd-client-cilium.crt\n600 cilium/etcd-client-cilium.key", control.Sh(modes))
	assert.Equal(t, "755 cilium\n600 cilium/etcd-ca.crt\n644 cilium/etcd-client-cilium.crt\n400 cilium/etcd-client-cilium.key", worker.Sh(modes))
	assert.Equal(t, "cilium", worker.Sh("ls /etc/kubernetes/pki"), "a worker holds no CA's key")

	control.Sh("cp /etc/kubernetes/pki/etcd-manager-cilium/etcd-clients-ca.crt /srv")
	cloud.network.Daemon(rig.Tool(t, "etcd"), "--data-dir="+t.TempDir(), "--unsafe-no-fsync",
		"--listen-client-urls=https://127.0.0.1:4003", "--advertise-client-urls=https://127.0.0.1:4003",
		"--client-cert-auth", "--trusted-ca-file="+dir+"/etcd-clients-ca.crt", "--cert-file="+dir+"/etcd.crt", "--key-file="+dir+"/etcd.key")
	const ask = "cd /etc/kubernetes/pki/cilium; curl -fsS --cacert etcd-ca.crt https://127.0.0.1:4003/health"
	for _, node := range []*rig.Node{control, worker} {
		assert.Contains(t, node.Eventually(time.Minute, ask+" --cert etcd-client-cilium.crt --key etcd-client-cilium.key"), `"health":"true"`)
		assert.NotZero(t, node.Try(ask).Code, "etcd does demand a certificate")
	}
}

// serveCiliumSigner answers as kops-controller does. The protocol's finer points are tested with its client.
func serveCiliumSigner(t *testing.T, network *rig.Network, cluster, clients pkitest.CA) {
	t.Helper()
	key, err := pki.GenerateKey(pki.ECDSAP256)
	require.NoError(t, err)
	own, err := cluster.Issue(pki.Request{
		Profile: pki.NewProfile("server", "kops-controller", nil, []string{"127.0.0.1"}), Public: key.Public(), Now: time.Now(), Validity: time.Hour,
	})
	require.NoError(t, err)
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{own.Raw}, PrivateKey: key}}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			const name = "etcd-client-cilium"
			var asked struct{ Certs map[string]string }
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&asked))
			block, _ := pem.Decode([]byte(asked.Certs[name]))
			public, err := x509.ParsePKIXPublicKey(block.Bytes)
			assert.NoError(t, err)
			issued, err := clients.Issue(pki.Request{
				Profile: pki.NewProfile("client", "cilium", nil, nil), Public: public, Now: time.Now(), Validity: 455 * 24 * time.Hour,
			})
			assert.NoError(t, err)
			fmt.Fprintf(w, `{"Certs": {%q: %q}}`, name, pki.EncodeCertificates(issued))
		}),
	}
	listener := network.Listen("127.0.0.1:3988")
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { _ = server.Close() })
}
