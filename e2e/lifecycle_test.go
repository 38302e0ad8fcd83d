//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const allKindsSpec = `
apiVersion: nodectl/v1
files:
  - {path: /etc/app/app.conf, content: "one\n", mode: "0640", restarts: [app]}
  - {path: /etc/app/other.conf, source: /root/source, restarts: [other]}
  - {path: /etc/issue, content: "managed\n"}
services:
  - {name: app, unit: "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n", health: {settle: 0s}}
  - {name: other, unit: "[Service]\nExecStart=/bin/sleep infinity\n", health: {settle: 0s}}
mounts:
  - {path: /sys/fs/bpf, type: bpf, before: [app]}
certificates:
  - {name: ca, type: ca, commonName: node-ca, cert: /etc/pki/ca.crt, key: /etc/pki/ca.key}
  - {name: app, type: server, signer: ca, commonName: app, altNames: [localhost], cert: /etc/app/tls.crt, key: /etc/app/tls.key}
`

func TestTheLifeOfANode(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const portrait = `find /etc -path /etc/nodectl -prune -o -printf '%p %y %m %u %l\n' | sort; cat /etc/issue; stat -fc %T /sys/fs/bpf
		systemctl is-active app other || true`
	invocation := func(unit string) string { return node.Sh("systemctl show -P InvocationID " + unit) }
	node.Write("/root/source", "from a source\n")
	found := node.Sh(portrait)

	assert.Equal(t, 1, node.Apply(allKindsSpec).Run)
	node.Sh("systemctl is-active app && systemctl is-active other && openssl verify -CAfile /etc/pki/ca.crt /etc/app/tls.crt")
	assert.Equal(t, "bpf_fs", node.Sh("stat -fc %T /sys/fs/bpf"))
	first, app, other := node.Sh(portrait), invocation("app"), invocation("other")

	again := node.Nodectl("apply")
	assert.Equal(t, "unchanged", again.Result)
	assert.Empty(t, again.Changes)
	assert.Equal(t, app, invocation("app"))
	calls := node.Sh("strace -f -e trace=execve,connect -o /tmp/trace nodectl reconcile >/dev/null; cat /tmp/trace")
	assert.Equal(t, 1, strings.Count(calls, "execve("), "a run with nothing to do starts no process")
	assert.NotContains(t, calls, "AF_INET")

	edited := strings.Replace(allKindsSpec, `"one\n", mode: "0640"`, `"two\n", mode: "0644"`, 1)
	assert.Equal(t, []string{"update file:/etc/app/app.conf", "restart service:app.service"}, node.Apply(edited).Actions())
	assert.NotEqual(t, app, invocation("app"))
	assert.Equal(t, other, invocation("other"))

	node.Sh("echo by hand > /etc/issue; systemctl stop other; umount /sys/fs/bpf")
	drifted := []string{"file:/etc/issue", "service:other.service", "mount:/sys/fs/bpf"}
	assert.ElementsMatch(t, drifted, node.Nodectl("plan").Drifted())
	assert.ElementsMatch(t, drifted, node.Nodectl("apply").Drifted())
	assert.Equal(t, "unchanged", node.Nodectl("plan").Result)

	node.Apply(strings.Replace(edited, "{name: other,", "{name: other, state: stopped,", 1))
	assert.Equal(t, 3, node.Try("systemctl is-active other").Code)
	node.Sh("rm -r /etc/nodectl /root/source /etc/app/other.conf")
	node.Nodectl("rollback")
	node.Nodectl("rollback")
	assert.Equal(t, first, node.Sh(portrait))
	assert.Equal(t, "one\nfrom a source", node.Sh("cat /etc/app/app.conf /etc/app/other.conf"))

	node.Nodectl("rollback", "--to", "0")
	assert.Equal(t, found, node.Sh(portrait))
	node.Sh("nodectl verify")
}

func TestTheQuickStart(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Put(rig.Repo(t, "examples/quickstart"), "/srv/quickstart")
	node.Sh("runuser -u nobody -- nodectl apply -f /srv/quickstart --root /tmp/node")
	node.Sh("openssl verify -CAfile /tmp/node/etc/hello/ca.crt /tmp/node/etc/hello/tls.crt")
	assert.Equal(t, "Nothing to do.", node.Sh("runuser -u nobody -- nodectl apply --root /tmp/node | tail -1"))

	node.Nodectl("apply", "-f", "/srv/quickstart")
	assert.Contains(t, node.Sh("curl -s 127.0.0.1:8080"), "Hello from nodectl")
}

// TestTheTutorial runs the page's blocks in order: a text block is what the commands above it print.
func TestTheTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(rig.Repo(t, "docs/tutorial.md"))
	require.NoError(t, err)
	node := rig.NewNode(t)
	node.Sh("systemctl enable --now ssh")

	var last rig.Result
	var codes []int
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		switch language, text := block[1], block[2]; language {
		case "yaml":
			node.Write("/etc/nodectl/node.yaml", text)
		case "sh":
			last = node.Try(text)
			codes = append(codes, last.Code)
		default:
			require.Equal(t, strings.TrimSpace(text), strings.TrimSpace(last.Stdout), last.Stderr)
		}
	}
	assert.Equal(t, []int{0, 0, 0, 4, 0, 0}, codes)
}
