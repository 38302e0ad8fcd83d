//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

func unattendedSpec(text, secret string) string {
	return fmt.Sprintf(`
apiVersion: nodectl/v1
settings: {metricsFile: /var/lib/metrics/nodectl.prom}
files:
  - {path: /etc/app.conf, content: %s}
  - {path: /etc/app.secret, content: %s, mode: "0600", restarts: [app]}
services:
  - name: app
    unit: "[Service]\nExecStart=/bin/sleep infinity\nExecReload=/bin/cp /etc/tls.crt /run/reloaded.crt\n"
    health: {settle: 0s}
certificates:
  - {name: ca, type: ca, commonName: ca, cert: /etc/ca.crt, key: /etc/ca.key}
  - {name: app, type: server, signer: ca, commonName: app, altNames: [localhost], validity: 30s,
     cert: /etc/tls.crt, key: /etc/tls.key, reloads: [app]}
`, text, secret)
}

func TestTheTimerKeepsAPackagedNode(t *testing.T) {
	t.Parallel()
	node := newPackagedNode(t)
	printed := node.Apply(unattendedSpec("first", "MARKER-1")).Exit.String()
	firstEnd := node.Sh("cp /etc/tls.crt /root/first.crt; date -d \"$(openssl x509 -in /etc/tls.crt -noout -enddate | cut -d= -f2)\" +%s")
	node.Sh("nodectl install --interval 1s")
	assert.Empty(t, node.Sh("systemd-analyze verify nodectl.service nodectl.timer nodectl-resume.service 2>&1"))

	node.Sh("printf 'by hand\\033[2J' >/etc/app.conf")
	node.Eventually(time.Minute, "grep -qx first /etc/app.conf && nodectl history --task file:/etc/app.conf -o json | jq -e '.[0].result == \"applied\"'")
	story := node.Sh("nodectl history --task file:/etc/app.conf -p")
	assert.Regexp(t, `(?s)timer.*drift.*-by hand`, story)
	assert.NotContains(t, story, "\033")

	node.Eventually(time.Minute, "test -e /run/reloaded.crt && ! cmp -s /run/reloaded.crt /root/first.crt")
	node.Sh("test $(stat -c %Y /run/reloaded.crt) -lt " + firstEnd + "; openssl verify -CAfile /etc/ca.crt /etc/tls.crt")

	// The timer goes on repairing, and leaves the rollback alone.
	node.Sh("nodectl pause")
	printed += node.Plan(unattendedSpec("second", "MARKER-2")).Exit.String() + node.Apply(unattendedSpec("second", "MARKER-2")).Exit.String()
	printed += node.Sh("nodectl rollback 2>&1; nodectl unpause; echo edited >/etc/app.conf")
	node.Eventually(time.Minute, "grep -qx first /etc/app.conf && grep -qx 'nodectl_last_run_result{result=\"held\"} 1' /var/lib/metrics/nodectl.prom")
	node.Eventually(time.Minute, "systemctl show nodectl.service -p StatusText -p Result | tr '\\n' ' ' | grep 'reconcile: held' | grep Result=success")

	metrics := node.Read("/var/lib/metrics/nodectl.prom")
	assert.Contains(t, metrics, `nodectl_certificate_expiry_timestamp_seconds{name="app"}`)
	promtool := rig.AptTool(t, "promtool", "prometheus")
	lint := exec.Command(promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	require.NoError(t, rig.Run(t, lint).Err())
	succeed(t, ".", promtool, "check", "rules", rig.Repo(t, "packaging/prometheus/alerts.yml"))

	head := node.Sh("journalctl -t nodectl NODECTL_COMMAND=rollback -o json | jq -r .NODECTL_HEAD")
	node.Sh("nodectl verify --head " + head)
	assert.Equal(t, 1, node.Try("nodectl verify --head "+strings.Repeat("0", len(head))).Code)

	printed += node.Sh(`nodectl uninstall; nodectl history -p; nodectl history -p -o json; nodectl diff 0 1; nodectl status; nodectl render; journalctl -o export | tr -d '\0'`)
	assert.NotContains(t, printed+metrics, "MARKER")
	assert.Equal(t, "/var/lib/nodectl/content", node.Sh("grep -rl MARKER /var/lib/nodectl | cut -d/ -f1-5 | sort -u"), "only the content store has it")
	assert.Equal(t, "inactive\n", node.Try("systemctl is-active nodectl.timer").Stdout)
}

func TestARunCutOffByAHardStopIsFinishedAtBoot(t *testing.T) {
	t.Parallel()
	node := newPackagedNode(t)
	node.Apply(gatedSpec("old"))
	node.Sh("nodectl install --interval 1s; touch /run/gate; rm /run/at-gate")
	node.Write(rig.SpecPath+".new", gatedSpec("new"))
	node.Sh("mv " + rig.SpecPath + ".new " + rig.SpecPath)
	node.Eventually(time.Minute, "test -e /run/at-gate")
	node.Cut()
	node.Boot()
	node.Eventually(time.Minute, `nodectl history 2 -o json | jq -e '.result == "applied" and .user == "timer" and .resumes == 1'`)
	assert.Equal(t, "new\nnew", node.Sh(gatedFiles))
	node.Sh("nodectl verify")
}
