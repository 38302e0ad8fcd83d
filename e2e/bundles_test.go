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

// serveBundles has nginx serve /srv/www over https, and log the status of each answer.
const serveBundles = `mkdir -p /srv/www
openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout /srv/tls.key -out /usr/local/share/ca-certificates/tls.crt 2>/dev/null
update-ca-certificates >/dev/null
echo 'log_format code $status; server { listen 443 ssl; ssl_certificate /usr/local/share/ca-certificates/tls.crt; ssl_certificate_key /srv/tls.key;
	root /srv/www; access_log /run/answers code; }' >/etc/nginx/conf.d/bundles.conf
systemctl start nginx`

func TestTheTimerPullsOnlyNewerSignedBundles(t *testing.T) {
	t.Parallel()
	rig.Tool(t, "minisign")
	rig.Tool(t, "git")
	dir, node := t.TempDir(), rig.NewNode(t)
	sh := func(script string) string {
		bash := exec.Command("bash", "-ec", "nodectl() { "+rig.Binary(t)+` "$@"; }; `+script)
		bash.Dir = dir
		result := rig.Run(t, bash)
		require.NoError(t, result.Err())
		return strings.TrimSpace(result.Stdout)
	}
	sh(`minisign -G -W -p ours.pub -s ours.key; minisign -G -W -p theirs.pub -s theirs.key
		git init -q site; cd site; git config user.name test; git config user.email test@example.com
		echo 'files: [{path: /etc/app.conf, template: app.j2}, {path: /etc/tool, source: "tool-${node.arch}"}]' >site.yaml; echo tool >tool-amd64
		for v in 1 2 3; do
			echo "version $v on {{ node.hostname }}" >app.j2; git add .; git commit -qm $v
			nodectl bundle -f . --out ../$v --sign ../ours.key
		done
		nodectl bundle -f . --out ../unsigned; nodectl bundle -f . --out ../foreign --sign ../theirs.key
		cd ..; zcat 3 | sed 's/version 3/version X/' | gzip >tampered; cp site/site.yaml plain`)
	assert.Empty(t, sh("git clone -q site clone; nodectl bundle -f clone --out again --sign ours.key >&2; cmp 3 again"), "another checkout gives the same bytes")
	assert.Contains(t, sh("tar -xf 3; minisign -V -p ours.pub -m nodectl-bundle.json"), "Signature and comment signature verified")

	node.Sh(serveBundles)
	day := 0
	publish := func(name string) {
		// nginx makes its ETag of a file's size and its time in seconds.
		day++
		node.Put(dir+"/"+name, "/srv/next")
		node.Sh("chmod 644 /srv/next; touch -d '2020-01-01 " + strings.Repeat("+1 day ", day) + "' /srv/next; mv /srv/next /srv/www/site.bundle")
	}
	tick := func() (log string) {
		return node.Sh(`echo drift >/etc/app.conf; : >/run/answers; journalctl -n 1 --cursor-file /run/cursor >/dev/null
			systemctl start nodectl.service || true; journalctl --sync; journalctl -o cat --cursor-file /run/cursor`)
	}
	publish("1")
	node.Nodectl("apply", "-f", "https://localhost/site.bundle", "--trust", sh("tail -1 ours.pub"))
	node.Sh("nodectl install --interval 1d; systemctl stop nodectl.timer; systemctl start nodectl.service")

	publish("2")
	tick()
	assert.Equal(t, "version 2 on node\n", node.Read("/etc/app.conf"))
	assert.Contains(t, node.Sh("nodectl history -n 1"), sh("git -C site rev-parse --short=12 HEAD~1"))
	tick()
	assert.Equal(t, "304", node.Sh("cat /run/answers"), "an unchanged bundle is not downloaded")
	assert.Equal(t, "0", node.Sh("strace -f -e trace=mkdir,mkdirat -o /tmp/trace nodectl reconcile >&2; grep -c nodectl-bundle /tmp/trace || true"), "nor unpacked")

	for name, why := range map[string]string{
		"tampered": "tampered with", "unsigned": "it is not signed", "foreign": "is not trusted", "1": "older than the one in force", "plain": "accepts one signed bundle",
	} {
		publish(name)
		assert.Contains(t, tick(), why, name)
		assert.Equal(t, "version 2 on node\n", node.Read("/etc/app.conf"), "%s: the spec in force is still repaired", name)
		assert.Equal(t, 1, node.TryNodectl("apply", "-f", "https://localhost/site.bundle").Exit.Code, "%s: naming the URL again keeps the trust", name)
	}

	publish("3")
	tick()
	assert.Equal(t, "version 3 on node\n", node.Read("/etc/app.conf"))
	node.Sh("systemctl stop nginx; nodectl rollback; nodectl verify")
	assert.Equal(t, "version 2 on node\n", node.Read("/etc/app.conf"))
	assert.Empty(t, node.Sh("find /tmp -name 'nodectl-*'"))
}

func TestBombsAreRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh(`mkdir -p /srv/files; cd /srv; echo 'files: [{path: /etc/out, template: bomb.j2}]' >template.yaml
		echo '{% set ns = namespace(v="x") %}{% for i in range(99) %}{% set ns.v = ns.v ~ ns.v %}{% endfor %}' >bomb.j2
		echo 'files: [{path: /etc/out, template: loops.j2}]' >loops.yaml
		echo '{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}' >loops.j2
		{ echo 'vars:'; echo '  v0: [x, x]'; for i in {1..40}; do echo "  v$i: ['\${v$((i-1))}', '\${v$((i-1))}']"; done; echo 'files: [{path: /etc/out, forEach: v40}]'; } >variables.yaml
		truncate -s 200M files/a.yaml
		echo '{"format": 1, "documents": ["a.yaml"], "entries": [{"path": "a.yaml", "size": 209715200, "sha256": "0"}]}' >nodectl-bundle.json
		tar -czf documents.bundle nodectl-bundle.json files/a.yaml
		mv files/a.yaml nodectl-bundle.json; tar -czf manifest.bundle nodectl-bundle.json`)
	for _, bomb := range []string{"template.yaml", "loops.yaml", "variables.yaml", "documents.bundle", "manifest.bundle"} {
		// The limit on data is a cap that works in a container too. The one on CPU time does not depend on the machine's load.
		result := node.Try("ulimit -d 262144 -t 10; nodectl apply -f /srv/" + bomb)
		assert.Equal(t, 1, result.Code, "%s: %.500s", bomb, result)
		assert.Contains(t, result.Stderr, "limit", bomb)
	}
}
