//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const pushedSpec = `
apiVersion: nodectl/v1
files:
  - {path: /etc/app.sh, content: "@SCRIPT # ${greeting}", expand: true, restarts: [app]}
  - {path: /etc/token, content: "${token}", expand: true}
  - {path: /etc/ssh/sshd_config.d/port.conf, content: "Port ${@PORT}\n", expand: true, restarts: [ssh]}
services:
  - {name: app, unit: "[Service]\nExecStart=/bin/sh /etc/app.sh\n", after: ["file:/etc/app.sh"], health: {settle: 1s}}
`

const pushPlay = `
- hosts: all
  serial: 1
  gather_facts: false
  roles:
    - role: nodectl
      nodectl_bundle: site.bundle
      nodectl_vars_files: [common.yaml]
      nodectl_vars: {port: "{{ ansible_port }}", other_port: "{{ ansible_port + 100 }}"}
      nodectl_secrets: {token: '["MARKER"]'}
      nodectl_reconnect_seconds: 8
`

func TestAnsiblePushesToThreeHosts(t *testing.T) {
	t.Parallel()
	dir, network := t.TempDir(), rig.NewNetwork(t)
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var nodes []*rig.Node
	var inventory strings.Builder
	for i := range 3 {
		node := rig.NewNode(t, rig.Named(fmt.Sprint("host", i)), rig.InNetwork(network), rig.Packages("python3"), rig.WithoutNodectl())
		node.Sh(fmt.Sprintf("echo Port %d >/etc/ssh/sshd_config.d/port.conf; systemctl start ssh", 2200+i))
		fmt.Fprintf(&inventory, "%s ansible_host=127.0.0.1 ansible_port=%d ansible_user=root\n", node.Name, 2200+i)
		nodes = append(nodes, node)
	}
	write("inventory", inventory.String())
	write("key", nodes[0].Read("/root/.ssh/rig"))
	write("common.yaml", "greeting: hello")
	write("play.yaml", pushPlay)
	push := func(script, port string, flags ...string) rig.Result {
		write("site.yaml", strings.NewReplacer("@SCRIPT", script, "@PORT", port).Replace(pushedSpec))
		require.NoError(t, rig.Run(t, exec.Command(rig.Binary(t), "bundle", "-f", dir+"/site.yaml", "--out", dir+"/site.bundle")).Err())
		play := rig.AnsiblePlaybook(t, network, append(flags, "-v", "-i", dir+"/inventory", "--private-key", dir+"/key", "-e", "nodectl_binary="+rig.Binary(t),
			"--ssh-common-args", "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null", dir+"/play.yaml")...)
		result := rig.Run(t, play)
		assert.NotContains(t, result.String(), "MARKER")
		return result
	}
	const good = "exec sleep infinity"
	results := func(node *rig.Node) string {
		return node.Sh(`nodectl history -o json | jq -r 'reverse | map(.command + ":" + .result) | join(" ")'`)
	}

	checked := push(good, "port", "--check", "--diff", "--limit", "host0")
	require.NoError(t, checked.Err())
	assert.Contains(t, checked.Stdout, "+exec sleep infinity # hello")
	assert.Empty(t, nodes[0].Sh("find /var/lib /usr/local/bin /etc -name 'nodectl*' -o -name app.sh"), "check mode leaves nothing")

	require.NoError(t, push(good, "port").Err())
	for _, node := range nodes {
		assert.Equal(t, `active ["MARKER"] null 0`,
			node.Sh("echo $(systemctl is-active app) $(cat /etc/token) $(nodectl status -o json | jq .trial) $(find /var/lib/nodectl-push -name 'secret-*' | wc -l)"))
	}
	again := push(good, "port", "--limit", "host0")
	require.NoError(t, again.Err())
	assert.Contains(t, again.Stdout, "changed=0")

	killed := push("exit 1", "port")
	assert.NotZero(t, killed.Code)
	assert.Equal(t, "apply:applied apply:rolled-back", results(nodes[0]))
	assert.Equal(t, "active", nodes[0].Sh("systemctl is-active app"))

	lockedOut := push(good, "other_port", "-e", "nodectl_try=20s")
	assert.NotZero(t, lockedOut.Code)
	assert.Contains(t, lockedOut.Stdout, "timed out waiting for ping module")
	nodes[0].Eventually(2*time.Minute, "grep -x 'Port 2200' /etc/ssh/sshd_config.d/port.conf && ! systemctl is-active nodectl-trial")
	assert.Equal(t, "apply:applied apply:rolled-back apply:applied rollback:applied", results(nodes[0]))
	for _, node := range nodes[1:] {
		assert.Equal(t, "apply:applied", results(node), "neither bad spec has reached %s", node.Name)
	}
	require.NoError(t, push(good, "port", "--limit", "host0").Err(), "Ansible gets in again")
}

func TestTheExampleSite(t *testing.T) {
	t.Parallel()
	rig.Tool(t, "git")
	dir := t.TempDir()
	ci := exec.Command("bash", "-ec", `mkdir bin; ln -s "$1" bin/nodectl; export PATH=$PWD/bin:$PATH; cp -r "$2" site; cd site
		git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm first
		sed -i 's/workers: 4/workers: 8/' hosts/web2.yaml; ./ci.sh HEAD`, "ci", rig.Binary(t), rig.Repo(t, "examples/site"))
	ci.Dir = dir
	reviewed := rig.Run(t, ci)
	require.NoError(t, reviewed.Err())
	assert.Regexp(t, `(?s)== web1\n[^~]*0 differences.*== web2\n.*-  worker_processes 4;\n    \+  worker_processes 8;`, reviewed.Stdout)
	checkSyntax := rig.AnsiblePlaybook(t, rig.NewNetwork(t), "--syntax-check", "-i", dir+"/site/inventory.ini", dir+"/site/play.yaml")
	require.NoError(t, rig.Run(t, checkSyntax).Err())

	node := rig.NewNode(t, rig.OwnRelease(), rig.Layer(bareWithDebs))
	rig.NewRepository(node).Add()
	node.Put(dir+"/site/site.bundle", "/srv/site.bundle")
	for host, proof := range map[string]string{
		"web1": "echo hello >/srv/www/www.example.com/index.html; curl -sf -H 'Host: example.com' 127.0.0.1",
		"db1":  `su postgres -c "psql -Atc \"select 'hello' from pg_hba_file_rules where database = '{app}'\" app"`,
	} {
		node.Put(dir+"/site/hosts/"+host+".yaml", "/srv/host.yaml")
		node.Sh("mkdir -p /run/sshd")
		node.Nodectl("apply", "-f", "/srv/site.bundle", "--vars", "/srv/host.yaml")
		assert.Equal(t, "hello", node.Sh(proof), host)
		assert.Equal(t, "unchanged", node.Nodectl("apply").Result)
		node.Nodectl("rollback", "--to", "0")
	}
}
