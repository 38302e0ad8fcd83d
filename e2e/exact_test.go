//go:build e2e

package e2e

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// These stories need what the model test lacks: commands, other users, mounts, certificates and huge files.
func TestNothingIsLostAndNothingElseIsTouched(t *testing.T) {
	t.Parallel()
	shared := rig.NewNode(t)
	shared.Sh("useradd -m bob")
	story := func(name string, tell func(*testing.T, *rig.Node)) {
		t.Run(name, func(t *testing.T) {
			node := shared.For(t)
			node.Sh("rm -rf /var/lib/nodectl /m /home/bob/.config; mkdir /m")
			tell(t, node)
		})
	}
	const failingCheck = "\nchecks: [{name: no, exec: [/bin/false], timeout: 10ms}]"

	story("an edit during validate is stored, and ifMissing holds", func(t *testing.T, node *rig.Node) {
		node.Sh("printf found >/m/f")
		report := node.Apply(filesSpec + `
- {path: /m/f, content: new, validate: [sh, -c, "printf edited >/m/f", "{}"]}
- {path: /m/g, content: default, ifMissing: true, validate: [sh, -c, "printf appeared >/m/g", "{}"]}`)
		assert.Equal(t, "new appeared", node.Read("/m/f")+" "+node.Read("/m/g"))
		assert.Equal(t, []string{"update file:/m/f"}, report.Actions())
		assert.Equal(t, "edited", node.Sh("nodectl show 1 /m/f --before"))
		assert.Contains(t, node.Sh("nodectl history 1 -p"), "-edited")
		node.Nodectl("rollback")
		assert.Equal(t, "edited appeared", node.Read("/m/f")+" "+node.Read("/m/g"))
	})

	story("an edit that an undo overwrites is stored and shown", func(t *testing.T, node *rig.Node) {
		node.Sh("printf found >/m/f")
		failed := node.TryApply(filesSpec + `- {path: /m/f, content: new}
checks: [{name: no, exec: [sh, -c, "printf mended >/m/f; false"], timeout: 100ms}]`)
		require.Equal(t, 4, failed.Exit.Code, failed)
		assert.Equal(t, "found", node.Read("/m/f"))
		assert.Contains(t, strings.Join(failed.Warnings, "\n"), "`nodectl show 1 /m/f --before --nth 2` prints it")
		assert.Equal(t, "mended", node.Sh("nodectl show 1 /m/f --before --nth 2"))
		assert.Contains(t, node.Sh("nodectl history 1 -p"), "-mended")
	})

	story("an undo leaves attributes as they were", func(t *testing.T, node *rig.Node) {
		node.Sh("printf a >/m/a; printf b >/m/b; setfattr -n user.kept -v 1 /m/a")
		const describe = "getfattr -d -m - /m/a /m/b 2>&1"
		found := node.Sh(describe)
		failed := node.TryApply(filesSpec + `- {path: /m/a, content: new}
- {path: /m/b, mode: "0600"}
checks: [{name: no, exec: [sh, -c, "setfattr -n user.added -v 1 /m/a /m/b; false"], timeout: 100ms}]`)
		require.Equal(t, 4, failed.Exit.Code, failed)
		assert.Equal(t, found, node.Sh(describe))
	})

	story("a user's dangling symlink steers no write", func(t *testing.T, node *rig.Node) {
		node.Sh("su bob -c 'mkdir ~/.config; printf bobs >~/.config/evil.conf'")
		node.Apply(filesSpec + "- {path: /home/bob/.config/evil.conf, content: managed}")
		node.Sh("su bob -c 'rm -r ~/.config; ln -s /etc/systemd/system/ssh.service.d ~/.config'")
		for _, refused := range []rig.Report{node.TryNodectl("rollback"), node.TryApply(filesSpec + "- {path: /m/f, content: x}")} {
			assert.Equal(t, 1, refused.Exit.Code, refused)
			assert.Contains(t, refused.Error.Message, "symlink")
		}
		assert.False(t, node.Exists("/etc/systemd/system/ssh.service.d"))
	})

	story("a hard link in a user's folder is refused", func(t *testing.T, node *rig.Node) {
		node.Sh("printf secret >/m/roots; chmod 600 /m/roots; su bob -c 'mkdir ~/.config'; ln /m/roots /home/bob/.config/mine")
		refused := node.TryApply(filesSpec + `- {path: /home/bob/.config/mine, owner: bob, mode: "0644"}`)
		assert.Equal(t, 1, refused.Exit.Code, refused)
		assert.Equal(t, "root 600", node.Sh("stat -c '%U %a' /m/roots"))
	})

	story("a huge file gets a quick answer and stays", func(t *testing.T, node *rig.Node) {
		node.Apply(filesSpec + "- {path: /m/f, content: small}")
		node.Sh("truncate -s 1T /m/f")
		// The timeouts only keep a failure from hanging the test: reading the file would take an hour.
		assert.Contains(t, node.Sh("timeout -s KILL 60 nodectl status 2>&1"), "/m/f")
		for _, command := range []string{"plan", "reconcile", "rollback"} {
			result := node.Try("timeout -s KILL 60 nodectl " + command)
			assert.Contains(t, result.Stdout+result.Stderr, "too large to keep", command)
		}
		assert.Equal(t, strconv.Itoa(1<<40), node.Sh("stat -c %s /m/f"))
	})

	story("SIGINT ends a validate that hangs", func(t *testing.T, node *rig.Node) {
		node.Write(rig.SpecPath, filesSpec+`- {path: /m/f, content: new, validate: [sh, -c, "touch /m/validating; sleep 200", "{}"]}`)
		apply := node.Start("nodectl", "apply")
		node.Eventually(time.Minute, "test -e /m/validating")
		apply.Signal(syscall.SIGINT)
		node.Eventually(time.Minute, "! pgrep -x sleep")
		assert.Equal(t, 1, apply.Wait().Code)
		assert.Equal(t, "validating", node.Sh("ls -A /m"))
	})

	story("output that quotes a secret input hides it", func(t *testing.T, node *rig.Node) {
		failed := node.TryApply(filesSpec + `- {path: /m/key, content: "password = 'MARKER-1'\n", secret: true, restarts: [quoting]}
services: [{name: quoting, unit: "[Service]\nExecStart=/bin/sleep 100", validate: [sh, -c, "cat /m/key; grep -o 'MARK[^ ]*1' /m/key; echo visible; false"]}]`)
		require.Equal(t, 4, failed.Exit.Code, failed)
		assert.Contains(t, failed.Exit.Stdout, "visible")
		assert.NotContains(t, failed.Exit.Stdout+failed.Exit.Stderr, "MARKER")
	})

	story("a new check tests a spec that changes nothing else", func(t *testing.T, node *rig.Node) {
		const spec = filesSpec + "- {path: /m/f, content: x}"
		node.Apply(spec)
		inForce := node.Sh("nodectl status -o json | jq .spec.identity")
		assert.NotZero(t, node.TryApply(spec+failingCheck).Exit.Code)
		assert.Equal(t, inForce, node.Sh("nodectl status -o json | jq .spec.identity"))
		assert.Empty(t, node.Apply(spec+"\nchecks: [{name: yes, exec: [/bin/true]}]").Actions())
	})

	story("files on and under a disk come back", func(t *testing.T, node *rig.Node) {
		node.Sh(`mkdir /m/data /m/disk; printf under >/m/data/f; mount -t tmpfs tmpfs /m/disk; printf on >/m/disk/f`)
		defer node.Sh("umount /m/disk")
		const file, mount = "- {path: /m/data/f, content: managed}\n", "mounts: [{path: /m/data, type: none, source: /m/disk, options: [bind]}]"
		node.Apply(filesSpec + file)
		require.Equal(t, 4, node.TryApply(filesSpec+file+mount+failingCheck).Exit.Code)
		assert.Equal(t, "managed on", node.Read("/m/data/f")+" "+node.Read("/m/disk/f"))
		node.Apply(filesSpec + file + mount)
		assert.Equal(t, "managed", node.Read("/m/disk/f"))
		node.Nodectl("rollback", "--to", "0")
		assert.Equal(t, "under on", node.Read("/m/data/f")+" "+node.Read("/m/disk/f"))
		assert.Equal(t, "f", node.Sh("ls -A /m/disk"))
	})

	story("a certificate's files come back at each place", func(t *testing.T, node *rig.Node) {
		node.Sh("mkdir /m/v1 /m/v2; ln -s v1 /m/current")
		const describe = "cd /m; find . -printf '%p %y %m %l\n' | sort"
		found := node.Sh(describe)
		for _, target := range []string{"v1", "v2"} {
			node.Apply(filesSpec + "- {path: /m/current, type: symlink, target: " + target + `}
certificates:
- {name: ca, type: ca, cert: /m/ca.crt, key: /m/ca.key}
- {name: leaf, type: client, signer: ca, cert: /m/current/tls.crt, key: /m/current/tls.key}`)
			require.True(t, node.Exists("/m/"+target+"/tls.key"))
		}
		node.Nodectl("rollback", "--to", "0")
		assert.Equal(t, found, node.Sh(describe))
	})
}
