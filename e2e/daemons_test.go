//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

func TestContainerd(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	spec := func(config string) string {
		return unitSpec(`{name: containerd, state: running, enabled: true, dropIns: {10-limits.conf: "[Service]\nLimitNOFILE=4321"},
     health: {settle: 200ms, exec: [ctr, version]}}`) +
			fmt.Sprintf("files: [{path: /etc/containerd/config.toml, content: %q, restarts: [containerd]}]\n", config)
	}
	const config = "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri']\n[metrics]\naddress = '127.0.0.1:%d'\n"
	packaged := node.Read("/etc/containerd/config.toml")

	node.Apply(spec(fmt.Sprintf(config, 1338)))
	require.Equal(t, "active enabled", unitIs(node, "containerd"))
	node.Sh("curl -sf 127.0.0.1:1338/v1/metrics; grep 'open files.*4321' /proc/$(systemctl show containerd -P MainPID)/limits")
	require.Equal(t, "unchanged", node.Nodectl("apply").Result)

	require.Equal(t, []string{"update file:/etc/containerd/config.toml", "restart service:containerd.service"}, node.Apply(spec(fmt.Sprintf(config, 1339))).Actions())
	node.Sh("curl -sf 127.0.0.1:1339/v1/metrics")

	broken := node.TryApply(spec("version = = 2"))
	require.Equal(t, 4, broken.Exit.Code)
	require.Regexp(t, "failed to load TOML|expected value but found", broken.Exit.Stdout+broken.Exit.Stderr)
	node.Sh("curl -sf 127.0.0.1:1339/v1/metrics")

	node.Nodectl("rollback", "--to", "0")
	require.Equal(t, "inactive disabled", unitIs(node, "containerd"))
	require.Equal(t, packaged, node.Read("/etc/containerd/config.toml"))
	require.False(t, node.Exists("/etc/systemd/system/containerd.service.d"))
}

func TestNginxExample(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Put(rig.Repo(t, "examples/nginx"), "/root/nginx")
	const (
		fetch  = "curl -sSf --cacert /etc/nginx/tls/ca.crt https://localhost:8443/"
		master = "systemctl show nginx -P MainPID"
	)
	node.Nodectl("apply", "-f", "/root/nginx")
	require.Contains(t, node.Sh(fetch), "Served over TLS")
	require.Equal(t, "unchanged", node.Nodectl("apply").Result)
	pid := node.Sh(master)

	require.Contains(t, node.Nodectl("rotate", "cert:site").Actions(), "reload service:nginx.service")
	node.Eventually(time.Minute, `test "$(openssl s_client -connect 127.0.0.1:8443 </dev/null 2>/dev/null | openssl x509)" = "$(openssl x509 </etc/nginx/tls/site.crt)"`)

	node.Write("/root/nginx/node.yaml", strings.Replace(node.Read("/root/nginx/node.yaml"), "server_name", "server_nam", 1))
	rejected := node.TryNodectl("apply")
	require.Equal(t, 4, rejected.Exit.Code)
	require.Contains(t, rejected.Exit.Stdout+rejected.Exit.Stderr, "unknown directive")
	require.Contains(t, node.Sh(fetch), "Served over TLS")
	require.Equal(t, pid, node.Sh(master), "nginx was restarted")

	node.Nodectl("rollback", "--to", "0")
	require.Equal(t, "inactive disabled", unitIs(node, "nginx"))
	require.False(t, node.Exists("/etc/nginx/tls"))
}
