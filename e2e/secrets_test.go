//go:build e2e

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const secretSpec = `
apiVersion: nodectl/v1
settings: {metricsFile: /run/nodectl.prom}
defaults: {check: "true"}
vars: {dsn: "postgres://app:${db.password}@db/app"}
files:
  - {path: /etc/app.conf, template: app.j2, mode: "0644", validate: [sh, "/srv/site/check", "{}"], restarts: [app]}
  - {path: /etc/dsn, content: "${dsn}", expand: true, secret: false}
  - {path: /etc/tls.key, source: tls.key.age, decrypt: true}
  - {path: /etc/public, template: public.j2}
edits: [{name: token, path: /etc/shared, line: "token ${db.password}", expand: true, create: true}]
users: [{name: app, passwordHash: "${hash}"}]
commands: [{name: seed, creates: /etc/seeded, run: [sh, -c, "printenv PASSWORD >/etc/seeded"], env: {PASSWORD: "${db.password}"}}]
services: [{name: app, template: unit.j2, health: {settle: 0s}}]
`

// The templates change the secret, so that looking for its value would not find it.
func TestASecretReachesItsFilesAndNoOutput(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	encrypt := func(path, text string, flags ...string) {
		age := exec.Command(rig.Tool(t, "age"), append(flags, "-r", node.Sh("cat /etc/ssh/ssh_host_ed25519_key.pub"))...)
		age.Stdin = strings.NewReader(text)
		result := rig.Run(t, age)
		require.NoError(t, result.Err())
		node.Write(path, result.Stdout)
	}
	secrets := func(version string) {
		encrypt("/srv/secrets.yaml.age", "db: {password: 'marker-{{"+version+"'}\nhash: $6$marker$"+version+"\n")
		encrypt("/srv/site/tls.key.age", "marker key "+version, "--armor")
	}
	node.Write("/srv/site/site.yaml", secretSpec)
	node.Write("/srv/site/app.j2", "password = {{ db.password | upper }}\n")
	node.Write("/srv/site/public.j2", "{{ node.os }}\n")
	node.Write("/srv/site/check", "true")
	node.Write("/srv/site/unit.j2", "[Service]\nEnvironment=DSN={{ dsn | quote }}\nExecStart=/bin/sleep infinity\n")
	var outputs strings.Builder
	run := func(code int, args string) string {
		result := node.Try("strace -f -s 9999 -e trace=execve -A -o /srv/arguments nodectl --verbose " + args)
		require.Equal(t, code, result.Code, result)
		outputs.WriteString(result.String())
		return result.Stdout + result.Stderr
	}
	const sources = "-f /srv/site.bundle --vars /srv/secrets.yaml.age"

	secrets("1")
	run(0, "bundle -f /srv/site --out /srv/site.bundle")
	assert.Contains(t, run(0, "plan "+sources), "+debian", "what holds no secret is shown")
	run(0, "apply "+sources)
	assert.Equal(t, "password = MARKER-{{1\npostgres://app:marker-{{1@db/app|marker key 1|token marker-{{1\nmarker-{{1\n$6$marker$1\n600",
		node.Sh("cat /etc/app.conf /etc/dsn; echo -n '|'; cat /etc/tls.key; echo -n '|'; cat /etc/shared /etc/seeded; getent shadow app | cut -d: -f2; stat -c %a /etc/tls.key"))

	secrets("2")
	node.Sh("cp /srv/site.bundle /srv/old.bundle; echo 'cat $1; exit 1' >/srv/site/check")
	run(0, "bundle -f /srv/site --out /srv/site.bundle")
	run(0, "diff --specs /srv/old.bundle /srv/site.bundle --vars /srv/secrets.yaml.age --set node.os=debian")
	run(1, "apply")
	node.Sh("echo true >/srv/site/check; nodectl install; systemctl start nodectl.service")
	assert.Equal(t, "marker key 2", node.Read("/etc/tls.key"), "the timer decrypts too")
	node.Sh("echo >>/etc/app.conf")
	for _, args := range []string{"plan", "status", "render", "render --explain", "validate", "history -p", "history 1 -p", "diff 0 1", "reconcile", "rollback --dry-run", "verify"} {
		run(0, args)
		run(0, args+" -o json")
	}
	run(1, "show 1 /etc/app.conf")

	for _, c := range []struct{ spec, want string }{
		{`files: [{path: "/${db.password}"}]`, "a value of /srv/secrets.yaml.age is used where nodectl would show it"},
		{`commands: [{name: a, creates: /a, expand: true, run: [echo, "${db.password}"]}]`, "would show it"},
		{`files: [{path: "/${item.value}", forEach: db}]`, "would show it"},
		{`files: [{path: /a, template: leak.j2}]`, "leak.j2:1: a mandatory value is missing"},
	} {
		node.Write("/srv/bad.yaml", c.spec)
		node.Write("/srv/leak.j2", "{{ db[db.password] | mandatory(db.password) }}")
		assert.Contains(t, run(1, "plan -f /srv/bad.yaml --vars /srv/secrets.yaml.age"), c.want)
	}
	encrypt("/srv/broken.age", "password: *marker\n")
	assert.Contains(t, run(1, "plan --vars /srv/broken.age"), "not valid YAML")
	assert.Contains(t, run(1, "plan --rehash --identity /etc/ssh/ssh_host_rsa_key"), "is not encrypted for /etc/ssh/ssh_host_rsa_key")
	run(0, "rollback --to 0")

	places := map[string]string{"the output": outputs.String()}
	for name, script := range map[string]string{
		"the log": "journalctl -o verbose", "the metrics": "cat /run/nodectl.prom", "the bundle": "zcat /srv/site.bundle",
		"the arguments": "cat /srv/arguments", "the database": "cat /var/lib/nodectl/*.db", "the caches": "find /var/lib/nodectl/cache -type f -exec cat {} +",
	} {
		places[name] = node.Sh(script)
	}
	for name, text := range places {
		require.NotEmpty(t, text, name)
		if at := strings.Index(strings.ToLower(text), "marker"); at >= 0 {
			t.Errorf("the secret is in %s: %q", name, text[max(at-200, 0):min(at+50, len(text))])
		}
	}
}
