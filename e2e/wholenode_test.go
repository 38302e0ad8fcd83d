//go:build e2e

package e2e

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// bareWithDebs takes nginx off the image, and fills the repository with Debian's nginx and PostgreSQL.
// It adds a later nginx that cannot start.
const bareWithDebs = `apt-get -qq purge --autoremove 'nginx*'
mkdir -p /srv/repo/partial; cd /srv/repo
apt-get -qq install --download-only --no-install-recommends -o Dir::Cache::archives=/srv/repo nginx postgresql
for deb in *%*.deb; do mv "$deb" "${deb//%/}"; done
dpkg-deb --raw-extract nginx_*.deb /tmp/bad
sed -i 's/^Version: .*/&+bad/' /tmp/bad/DEBIAN/control
printf '#!/bin/sh\ncase "$*" in *-t*) exit 0; esac\nexit 1\n' >/tmp/bad/usr/sbin/nginx
dpkg-deb --build /tmp/bad /srv/nginx-bad.deb
rm -r /tmp/bad partial lock`

const wholeNodeSpec = `
apiVersion: nodectl/v1
commands:
  - name: database
    user: postgres
    creates: /var/lib/postgresql/15/main/base/20000
    run: [psql, -c, "CREATE DATABASE app OID 20000"]
    undo: [dropdb, app]
services:
  - {name: nginx.service, state: running, enabled: true, health: {tcp: "127.0.0.1:443", settle: 200ms, timeout: 5s}}
  - {name: ssh.service, state: running, health: {settle: 200ms}}
edits:
  - name: no-passwords
    path: /etc/ssh/sshd_config
    match: "^#?PasswordAuthentication "
    line: PasswordAuthentication no
    restarts: [ssh.service]
files:
  - {path: /srv/www/index.html, content: hello, owner: deploy, group: www-data}
  - {path: /etc/nginx/sites-enabled/default, type: absent, restarts: [nginx.service]}
  - path: /etc/nginx/conf.d/app.conf
    content: "server { listen 443 ssl; ssl_certificate /etc/app/tls.crt; ssl_certificate_key /etc/app/tls.key; root /srv/www; }"
    restarts: [nginx.service]
certificates:
  - {name: ca, type: ca, commonName: ca, cert: /etc/app/ca.crt, key: /etc/app/ca.key}
  - {name: web, type: server, signer: ca, commonName: web, altNames: [localhost], cert: /etc/app/tls.crt, key: /etc/app/tls.key, restarts: [nginx.service]}
users:
  - {name: deploy, groups: [www-data, ssl-cert], shell: /bin/bash, sshAuthorizedKeys: ["@KEY"]}
packages:
  - postgresql
  - {name: nginx, version: "@VERSION", restarts: [nginx.service]}
`

// listEtc prints a line for each path, with its type, owner, mode and target, and one for each file's bytes.
// It leaves out the folder that the rig puts specs in.
const listEtc = `{ find /etc -printf '%p %y %u %g %m %l\n'; find /etc -type f -exec sha256sum {} + | awk '{ print $2, $1 }'; } | grep -v ^/etc/nodectl`

func TestAWholeNodeFromRealPackages(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.Systemd(252), rig.Layer(bareWithDebs))
	repository := rig.NewRepository(node)
	good, bad := node.Sh("dpkg-deb --field /srv/repo/nginx_*.deb Version"), node.Sh("dpkg-deb --field /srv/nginx-bad.deb Version")
	spec := func(version string) string {
		return strings.NewReplacer("@VERSION", version, "@KEY", node.Sh("cat /root/.ssh/rig.pub")).Replace(wholeNodeSpec)
	}
	const serves = "curl -sS --cacert /etc/app/ca.crt https://localhost/"
	const accounts = "cut -d: -f1 /etc/passwd | sed 's/^/the user /'; cut -d: -f1 /etc/group | sed 's/^/the group /'"
	packages, etc, names := node.Sh(repository.ListScript()), node.Sh(listEtc), node.Sh(accounts)

	node.Apply(spec(good))
	assert.Equal(t, "hello", node.Sh(serves))
	assert.Equal(t, "app", node.Sh("cd /; runuser -u postgres -- psql -Atc 'select current_database()' app"))
	assert.Equal(t, "deploy www-data ssl-cert", node.Sh("ssh -i /root/.ssh/rig -o StrictHostKeyChecking=no deploy@127.0.0.1 id -Gn"))
	assert.Contains(t, node.Sh("sshd -T"), "passwordauthentication no")
	assert.Equal(t, "1", countProcesses(node, "nodectl apply"))

	installed := node.Sh(repository.ListScript())
	node.Sh("cp /srv/nginx-bad.deb /srv/repo")
	repository.Add()
	failed := node.TryApply(spec(bad))
	require.Equal(t, 4, failed.Exit.Code, "%s", failed)
	assert.Equal(t, installed, node.Sh(repository.ListScript()))
	assert.Equal(t, "hello", node.Sh(serves))

	repository.Remove()
	report := node.Nodectl("rollback", "--to", "0").Exit.Stdout
	assert.Equal(t, packages, node.Sh(repository.ListScript()))
	require.NoError(t, node.Try("pwck -qr; grpck -r; nodectl verify").Err())
	assert.NotContains(t, node.Sh("cat /etc/passwd /etc/group /etc/shadow /etc/gshadow"), "deploy")
	for _, account := range differingLines(names, node.Sh(accounts)) {
		assert.Contains(t, report, account)
	}
	named := strings.FieldsFunc(report, func(c rune) bool { return strings.ContainsRune(" ,;\"\n", c) })
	for _, line := range differingLines(etc, node.Sh(listEtc)) {
		name := strings.Fields(line)[0]
		for name != "/etc" && !slices.Contains(named, name) {
			name = path.Dir(name)
		}
		assert.NotEqual(t, "/etc", name, "the report does not name: %s", line)
	}
}

// differingLines returns the lines that only one of two texts has.
func differingLines(a, b string) (lines []string) {
	for _, pair := range [][2]string{{a, b}, {b, a}} {
		other := strings.Split(pair[1], "\n")
		lines = append(lines, slices.DeleteFunc(strings.Split(pair[0], "\n"), func(line string) bool { return slices.Contains(other, line) })...)
	}
	return lines
}
