//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const (
	joinedKubeconfig = "/etc/nodectl.kubeconfig"
	kubeletConfig    = "/etc/kubernetes/kubelet.conf"
)

// joinSite is the node n1 and a cluster that signs, under the shipped RBAC and admission policies.
type joinSite struct {
	t        *testing.T
	kube     *rig.Kube
	node     *rig.Node
	approver string
}

func TestJoin(t *testing.T) {
	t.Parallel()
	kube := rig.NewKube(t, rig.Audit(), rig.ControllerManager("--controllers=csrsigning", "--cluster-signing-duration=48h"))
	kube.Kubectl("apply", "-f", rig.Repo(t, "packaging/rbac/fleet.yaml"), "-f", rig.Repo(t, "packaging/rbac/fleet-policy.yaml"))
	kube.Apply(`{apiVersion: v1, kind: Node, metadata: {name: n1}}`)
	kube.Kubectl("-n", "nodectl", "create", "secret", "generic", "spec", "--from-literal=spec.yaml={apiVersion: nodectl/v1, files: [{path: /etc/joined, content: joined}]}")
	node := rig.NewNode(t, rig.Named("n1"), rig.InNetwork(kube.Network))
	kube.GiveKubelet(node, "n1")
	approver := kube.ServiceAccount("kube-system", "nodectl-approver").File()
	for _, story := range []struct {
		name string
		tell func(*joinSite)
	}{
		{"an interrupted join carries on", (*joinSite).firstJoin},
		{"mistakes change nothing", (*joinSite).mistakes},
		{"the timer renews", (*joinSite).renewal},
		{"a denial holds", (*joinSite).denial},
		{"an expired certificate is replaced", (*joinSite).expiry},
		{"a token needs a name", (*joinSite).token},
		{"other requests are left alone", (*joinSite).otherRequests},
	} {
		if !t.Run(story.name, func(t *testing.T) { story.tell(&joinSite{t, kube.For(t), node.For(t), approver}) }) {
			return
		}
	}
}

func (s *joinSite) firstJoin() {
	t := s.t
	killed := s.node.Start("nodectl", "fleet", "join")
	name := s.awaitRequest()
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	require.Contains(t, s.node.Sh("nodectl status"), "this node has no certificate")
	late := s.node.Try("nodectl fleet join --timeout 0s")
	require.Equal(t, 1, late.Code, late)
	require.Contains(t, late.Stderr, name+" waits for an operator to run `nodectl fleet approve`")

	again := s.node.Start("nodectl", "fleet", "join")
	require.Contains(t, s.approve("--dry-run").Stdout, "Would approve "+name)
	require.Equal(t, []string{name}, s.approved())
	require.NoError(t, again.Wait().Err())
	require.Equal(t, "600 root\n700 root", s.node.Sh("stat -c '%a %U' "+joinedKubeconfig+" /var/lib/nodectl"))
	require.NotContains(t, s.node.Read("/var/lib/nodectl/join/join.json"), "PRIVATE")

	s.node.Nodectl("apply", "-f", fleetSource, "--kubeconfig", joinedKubeconfig)
	require.Equal(t, "joined", s.node.Read("/etc/joined"))
	require.Equal(t, []string{"get secrets"}, s.requestsDuring(func() {
		require.Empty(t, s.node.Nodectl("reconcile").Warnings)
		require.Equal(t, "joined", s.node.Nodectl("fleet", "join").Result)
	}))
	require.Regexp(t, `Certificate +kubeconfig:`+joinedKubeconfig+` expires .* \(in 47h5`, s.node.Sh("nodectl status"))
	require.NotEmpty(t, s.kube.Kubectl("get", "node", "n1", "-o", "jsonpath={.metadata.annotations.nodectl/certificate-expiry}"))
	s.node.Sh("nodectl verify")
}

func (s *joinSite) mistakes() {
	const files = "cat " + joinedKubeconfig + " " + kubeletConfig + " /var/lib/nodectl/join/join.json"
	s.node.Write("/root/admin.conf", s.kube.Admin.Kubeconfig())
	s.node.Write("/root/ca.crt", s.kube.CA())
	s.node.Write("/root/other.crt", rig.OtherCA(s.t))
	s.node.Write("/root/unknown", "nosuch.0123456789abcdef\n")
	const withToken = "--renew --token-file /root/unknown --server https://127.0.0.1:6443 --ca-file "
	before := s.node.Sh(files)
	for flags, want := range map[string]string{
		"--out " + kubeletConfig:                "does not replace it",
		"--node-name n2":                        "comes from system:node:n1",
		"--renew --kubeconfig /root/admin.conf": "comes from admin",
		"--kubeconfig /root/missing":            "no such file",
		"--lifetime 5m":                         "from 10 minutes",
		withToken + "/root/ca.crt":              "does not accept",
		withToken + "/root/other.crt":           "unknown authority",
	} {
		result := s.node.Try("nodectl fleet join " + flags)
		require.Equal(s.t, 1, result.Code, result)
		require.Contains(s.t, result.Stderr, want)
		require.NotContains(s.t, result.String(), "0123456789abcdef")
		require.Equal(s.t, before, s.node.Sh(files), flags)
	}
	require.Empty(s.t, s.approved())
	s.cleanRequestsAway()
}

func (s *joinSite) renewal() {
	t := s.t
	s.age(time.Hour)
	old := s.node.Read(joinedKubeconfig)
	require.Contains(t, s.node.Sh("nodectl status"), "no request has reached the cluster yet")
	require.Contains(t, s.reconcile(), "waits for an operator")
	name := s.awaitRequest()
	require.Equal(t, []string{"get certificatesigningrequests", "get secrets"}, s.requestsDuring(func() { s.reconcile() }))
	require.Contains(t, s.node.Sh("nodectl status"), name+" waits for an operator")

	s.cleanRequestsAway()
	s.node.Sh("nodectl pause")
	s.reconcile()
	require.Equal(t, name, s.awaitRequest())
	require.Equal(t, "nodectl:node:n1", s.kube.Kubectl("get", "csr", name, "-o", "jsonpath={.spec.username}"))

	s.kube.Kubectl("delete", "node", "n1")
	require.Contains(t, s.approve().Stdout, "there is no Node n1")
	s.kube.Apply(`{apiVersion: v1, kind: Node, metadata: {name: n1}}`)
	s.approveAndSign(name)

	// A crash between the two writes leaves the new kubeconfig with the old record.
	s.node.Sh("nodectl unpause; cp /var/lib/nodectl/join/join.json /root/")
	require.Empty(t, s.reconcile())
	require.NotEqual(t, old, s.node.Read(joinedKubeconfig))
	s.cleanRequestsAway()
	s.node.Sh("cp /root/join.json /var/lib/nodectl/join/")
	require.Equal(t, []string{"get secrets"}, s.requestsDuring(func() { require.Empty(t, s.reconcile()) }))
}

func (s *joinSite) denial() {
	s.age(time.Hour)
	s.reconcile()
	s.kube.Kubectl("certificate", "deny", s.awaitRequest())
	require.Contains(s.t, s.reconcile(), "was denied")
	s.cleanRequestsAway()
	require.Contains(s.t, s.reconcile(), "`nodectl fleet join` asks again")
	require.Empty(s.t, s.kube.Kubectl("get", "csr", "-o", "name"))

	require.Equal(s.t, "pending", s.node.Nodectl("fleet", "join", "--no-wait", "--lifetime", "30d").Result)
	s.approveAndSign(s.awaitRequest())
	require.Contains(s.t, s.node.Sh("nodectl fleet join"), "the signer gave the certificate only 47h55m")
	s.cleanRequestsAway()
}

func (s *joinSite) expiry() {
	s.age(-time.Minute)
	s.node.Sh("rm /etc/joined; mv " + kubeletConfig + " /root/")
	require.Regexp(s.t, "expired .*cannot find the kubelet's credentials", s.node.TryNodectl("reconcile").Warnings)
	require.True(s.t, s.node.Exists("/etc/joined"), "a node that is locked out still repairs")

	s.node.Sh("mv /root/kubelet.conf " + kubeletConfig)
	require.Regexp(s.t, "expired .*waits for an operator", s.node.TryNodectl("reconcile").Warnings)
	s.approveAndSign(s.awaitRequest())
	require.Empty(s.t, s.reconcile())
	s.cleanRequestsAway()
}

func (s *joinSite) token() {
	t := s.t
	const token = "abcdef.0123456789abcdef"
	s.kube.BootstrapToken(token, "system:bootstrappers:nodectl")
	s.node.Sh("rm -r /var/lib/nodectl/join " + joinedKubeconfig + " " + kubeletConfig)
	const join = "echo " + token + " | nodectl fleet join --no-wait --token-file - --server https://127.0.0.1:6443 --ca-file /root/ca.crt"
	require.Contains(t, s.node.Eventually(time.Minute, join), "`nodectl fleet approve n1`")
	name := s.awaitRequest()
	require.Contains(t, s.approve().Stdout, "proves no node")
	require.Equal(t, 1, s.approve("n2").Code)
	require.Contains(t, s.approve("--dry-run", "n1").Stdout, "Would approve "+name)

	s.node.Sh(join + " --state-dir /root/twin --out /root/twin.kubeconfig")
	twins := s.approve("n1")
	require.Equal(t, 1, twins.Code)
	require.Equal(t, 2, strings.Count(twins.Stdout, "is not the only request for n1"), twins)
	s.approveAndSign(name, name)
	require.NoError(t, s.approve(name).Err(), "to approve twice is no error")

	require.Empty(t, s.node.Nodectl("apply").Warnings)
	require.NotContains(t, s.node.Sh("cat /var/lib/nodectl/join/* "+joinedKubeconfig), token)
	s.cleanRequestsAway()
}

func (s *joinSite) otherRequests() {
	t := s.t
	ask := func(name, subject string, as ...string) {
		pem := rig.Run(t, exec.Command("openssl", "req", "-new", "-newkey", "ed25519", "-nodes", "-keyout", t.TempDir()+"/key", "-subj", subject))
		require.NoError(t, pem.Err())
		s.kube.Apply(fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: %s},
  spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth, digital signature], request: %s}}`,
			name, base64.StdEncoding.EncodeToString([]byte(pem.Stdout))), append([]string{"--validate=false"}, as...)...)
	}
	kubelet := []string{"--as=system:node:n1", "--as-group=system:nodes"}
	ask("by-openssl", "/CN=nodectl:node:n1/O=nodectl:nodes", kubelet...)
	ask("more-groups", "/CN=nodectl:node:n1/O=nodectl:nodes/O=kubeadm:cluster-admins", kubelet...)
	ask("a-person", "/CN=jane")
	require.Equal(t, []string{"by-openssl"}, s.approved())
	require.Equal(t, 1, s.approve("more-groups").Code)

	// kubectl needs more rights than nodectl does. The policy must refuse it all the same.
	s.kube.Kubectl("create", "clusterrolebinding", "ann", "--clusterrole=cluster-admin", "--user=ann")
	byHand := s.kube.TryKubectl("certificate", "approve", "a-person", "--as=ann", "--as-group=nodectl:approvers")
	require.Contains(t, byHand.Stderr, "only on requests from nodes and bootstrap tokens")
}

// age gives the node a certificate of a year that has only so much time left.
func (s *joinSite) age(left time.Duration) {
	end := time.Now().Add(left)
	s.node.Write(joinedKubeconfig, s.kube.UserBetween(end.AddDate(-1, 0, 0), end, "nodectl:node:n1", "nodectl:nodes").Kubeconfig())
}

// reconcile must succeed. It returns the warnings.
func (s *joinSite) reconcile() string {
	s.t.Helper()
	return strings.Join(s.node.Nodectl("reconcile").Warnings, "\n")
}

// awaitRequest returns the name of the only request.
func (s *joinSite) awaitRequest() string {
	s.t.Helper()
	var names []string
	rig.Eventually(s.t, time.Minute, func() error {
		if names = strings.Fields(s.kube.Kubectl("get", "csr", "-o", "jsonpath={.items[*].metadata.name}")); len(names) != 1 {
			return fmt.Errorf("the requests are %q", names)
		}
		return nil
	})
	return names[0]
}

// cleanRequestsAway does what the controller manager does after some hours.
func (s *joinSite) cleanRequestsAway() { s.kube.Kubectl("delete", "csr", "--all") }

func (s *joinSite) approve(args ...string) rig.Result {
	s.t.Helper()
	return rig.Run(s.t, exec.Command(rig.Binary(s.t), append([]string{"fleet", "approve", "--root", s.t.TempDir(), "--kubeconfig", s.approver}, args...)...))
}

// approved runs approve, and returns the requests that it approved.
func (s *joinSite) approved(args ...string) (names []string) {
	s.t.Helper()
	result := s.approve(append(args, "-o", "json")...)
	require.NoError(s.t, result.Err())
	var approvals struct {
		Requests []struct {
			Request  string `json:"request"`
			Approved bool   `json:"approved"`
			Reason   string `json:"reason"`
		} `json:"requests"`
	}
	require.NoError(s.t, json.Unmarshal([]byte(result.Stdout), &approvals))
	for _, r := range approvals.Requests {
		require.Equal(s.t, r.Approved, r.Reason == "", result)
		if r.Approved {
			names = append(names, r.Request)
		}
	}
	return names
}

func (s *joinSite) approveAndSign(request string, args ...string) {
	s.t.Helper()
	require.Equal(s.t, []string{request}, s.approved(args...))
	s.kube.Kubectl("wait", "csr", request, "--for=jsonpath={.status.certificate}", "--timeout=1m")
}

// requestsDuring lists what the node asks of the API server, with either of its identities.
func (s *joinSite) requestsDuring(action func()) (verbs []string) {
	users := []string{"nodectl:node:n1", "system:node:n1"}
	before := len(s.kube.Requests(users...))
	action()
	for _, request := range s.kube.Requests(users...)[before:] {
		verbs = append(verbs, request.Verb+" "+request.Object.Resource)
	}
	return verbs
}
