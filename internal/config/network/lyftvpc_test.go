package network_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/loader"
	"nodectl/internal/testing/awstest"
)

const conflist = "/etc/cni/net.d/10-cni-ipvlan-vpc-k8s.conflist"

func lyftSpec(version, options string) string {
	return head + "cluster: {name: example.com, networkID: vpc-1, kubernetesVersion: " + version + ", networking: {lyftvpc: {" + options + "}}}"
}

func aim(t *testing.T, metadata, api http.Handler) {
	t.Helper()
	metadataServer, apiServer := httptest.NewServer(metadata), httptest.NewServer(api)
	t.Cleanup(metadataServer.Close)
	t.Cleanup(apiServer.Close)
	awstest.Aim(t, metadataServer.URL, apiServer.URL)
}

func noAWS(t *testing.T) {
	t.Helper()
	refuse := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("AWS was asked for %s", r.URL)
		http.NotFound(w, r)
	})
	aim(t, refuse, refuse)
}

// onInstance puts an instance with the named groups in a VPC that has four.
func onInstance(t *testing.T, groups ...string) {
	t.Helper()
	aim(t, awstest.Metadata(t, groups...), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<DescribeSecurityGroupsResponse><securityGroupInfo>")
		for i, name := range []string{"nodes", "web servers", "web", "db"} {
			fmt.Fprintf(w, "<item><groupId>sg-%d</groupId><groupName>%s</groupName></item>", 4-i, name)
		}
		fmt.Fprint(w, "</securityGroupInfo></DescribeSecurityGroupsResponse>")
	}))
}

func TestLyftConfigHasTheBytesThatKopsWrote(t *testing.T) {
	onInstance(t, "nodes", "web servers")
	b := newBench(t)
	b.checkRendered(lyftSpec("1.18.0", ""))
	b.apply(lyftSpec("1.18.0", ""))
	const want = `{"cniVersion":"0.3.1","name":"cni-ipvlan-vpc-k8s","plugins":[` +
		`{"cniVersion":"0.3.1","interfaceIndex":1,"secGroupIds":["sg-3","sg-4"],"skipDeallocation":true,` +
		`"subnetTags":{"KubernetesCluster":"example.com"},"type":"cni-ipvlan-vpc-k8s-ipam"},` +
		`{"cniVersion":"0.3.1","mode":"l2","type":"cni-ipvlan-vpc-k8s-ipvlan"},` +
		`{"cniVersion":"0.3.1","containerInterface":"veth0","hostInterface":"eth0","ipMasq":true,"type":"cni-ipvlan-vpc-k8s-unnumbered-ptp"}]}`
	assert.Equal(t, want, b.read(conflist)) //nolint:testifylint // The order of the keys and the spacing count.

	onInstance(t, "nodes db", "gone")
	r := b.apply(lyftSpec("1.18.0", ""))
	assert.Contains(t, b.read(conflist), `["sg-1","sg-4"]`, "the groups are looked up on every run")
	assert.Contains(t, fmt.Sprint(r.Warnings), `no security group named ["gone"]`)
}

func TestSubnetTags(t *testing.T) {
	noAWS(t)
	b := newBench(t)
	for row, want := range map[[2]string]string{
		{"1.17.9", "{}"}:                `{"Type":"pod"}`,
		{"1.18.0-beta.1", "{}"}:         `{"KubernetesCluster":"example.com"}`,
		{"1.18.0", `{b: 'x"y', a: ""}`}: `{"a":"","b":"x\"y"}`,
	} {
		b.apply(lyftSpec(row[0], "securityGroupIDs: [sg-1], subnetTags: "+row[1]))
		assert.Contains(t, b.read(conflist), `"subnetTags":`+want)
	}
}

func TestNoGroupIsAnError(t *testing.T) {
	b := newBench(t)
	for want, groups := range map[string][]string{"lists no security group": nil, `vpc-1 has no security group named ["*"]`: {"*"}} {
		onInstance(t, groups...)
		_, _, err := loader.New(b.open(lyftSpec("1.21.0", ""))).Expanded(t.Context())
		assert.ErrorContains(t, err, want)
	}
}

func TestARootDoesNotGetThisMachinesGroups(t *testing.T) {
	require.Empty(t, os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"))
	b := newBench(t)
	r := b.apply(lyftSpec("1.21.0", ""))
	assert.Contains(t, fmt.Sprint(r.Warnings), "left to the first live run")
	assert.ElementsMatch(t, binaries(lyft+" loopback"), b.files())

	b.apply(lyftSpec("1.21.0", "securityGroupIDs: [sg-1]"))
	assert.Empty(t, b.apply(lyftSpec("1.21.0", "")).Changes, "a root that has been live keeps its groups")
}
