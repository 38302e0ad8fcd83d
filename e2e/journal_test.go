//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

func journalSpec(version int) string {
	return fmt.Sprintf(`apiVersion: nodectl/v1
files:
  - {path: /etc/taken, content: "version %d", mode: "0644"}
  - {path: /etc/made, content: "secret-marker-%[1]d", secret: true}
`, version)
}

// withHistory starts afresh, and applies some versions of journalSpec over a file that was there before.
func withHistory(node *rig.Node, versions int) {
	node.Sh("rm -rf /var/lib/nodectl/* /etc/made; printf original >/etc/taken")
	for version := 1; version <= versions; version++ {
		node.Apply(journalSpec(version))
	}
}

func TestJournal(t *testing.T) {
	t.Parallel()
	shared := rig.NewNode(t, rig.Tags("crashpoints"))

	t.Run("retention", func(t *testing.T) {
		node := shared.For(t)
		withHistory(node, 4)
		assert.Equal(t, "2", node.Sh("nodectl gc --keep 2 -o json | jq .specs"))
		assert.Equal(t, "secret-marker-3\nsecret-marker-4", node.Sh("grep -rhao 'secret-marker-.' /var/lib/nodectl | sort -u"))
		assert.Equal(t, "4", node.Sh("nodectl history -o json | jq length"))
		node.Sh("nodectl verify && nodectl history -p && nodectl history 1 -p")

		refused := node.TryNodectl("rollback", "--to", "2")
		assert.Equal(t, 1, refused.Exit.Code)
		assert.Contains(t, refused.Error.Message, "retention")
		node.Nodectl("rollback")
		assert.Equal(t, "version 3", node.Read("/etc/taken"))
		node.Nodectl("rollback", "--to", "0")
		assert.Equal(t, "original", node.Read("/etc/taken"))
		assert.False(t, node.Exists("/etc/made"))
	})

	t.Run("retention is automatic", func(t *testing.T) {
		node := shared.For(t)
		withHistory(node, 0)
		for version := 1; version <= 4; version++ {
			node.Apply(journalSpec(version) + "settings: {keepSpecs: 2}\n")
		}
		assert.Equal(t, "secret-marker-3\nsecret-marker-4", node.Sh("grep -rhao 'secret-marker-.' /var/lib/nodectl | sort -u"))
	})

	t.Run("the head that a run logged", func(t *testing.T) {
		node := shared.For(t)
		withHistory(node, 1)
		head := node.Sh("nodectl verify -o json | jq -r .head")
		node.Eventually(10*time.Second, "journalctl -q NODECTL_HEAD="+head+" | grep .")
		node.Apply(journalSpec(2))
		node.Sh("nodectl verify --head " + head)

		withHistory(node, 2)
		rewritten := node.Try("nodectl verify --head " + head)
		assert.Equal(t, 1, rewritten.Code)
		assert.Contains(t, rewritten.Stdout, "is not on the chain")
		assert.Equal(t, 1, node.Try(`nodectl verify --head ""`).Code)
	})

	for name, harm := range map[string]string{
		"cut short": "truncate -s 10000 journal.db",
		"zeroed":    "dd if=/dev/zero of=journal.db bs=4k count=4096",
		"deleted":   "rm journal.db",
	} {
		t.Run("a database that is "+name, func(t *testing.T) {
			node := shared.For(t)
			withHistory(node, 2)
			node.Sh("cd /var/lib/nodectl; " + harm)
			for _, command := range []string{"plan", "apply", "reconcile", "resume", "rollback", "status", "history", "diff 1 2", "pause", "gc", "verify"} {
				result := node.Try("timeout 10 nodectl " + command)
				assert.Equal(t, 1, result.Code, command)
				assert.Contains(t, result.Stdout+result.Stderr, "nodectl verify --repair", command)
			}

			assert.Contains(t, node.Sh("nodectl verify --repair"), "no longer knows all that it owned")

			node.Sh("nodectl verify && nodectl status && nodectl history && grep -rq original /var/lib/nodectl/damaged")
			assert.Equal(t, "paused", node.Nodectl("reconcile").Result)
			assert.Equal(t, 3, node.Apply("apiVersion: nodectl/v1\nfiles: [{path: /etc/taken, content: new}]\n").Run)
			node.Nodectl("rollback", "--to", "0")
			assert.Equal(t, "version 2", node.Read("/etc/taken"))
			assert.True(t, node.Exists("/etc/made"))
		})
	}

	t.Run("lost content is stored again", func(t *testing.T) {
		node := shared.For(t)
		withHistory(node, 1)
		node.Sh("sed -i s/marker/mArker/ /var/lib/nodectl/content/packs/*")
		assert.Contains(t, node.Try("nodectl verify").Stdout, "file:/etc/made")
		node.Sh("nodectl verify --repair")
		assert.Equal(t, "unchanged", node.Nodectl("reconcile").Result)
		assert.Equal(t, "[]", node.Sh("nodectl verify -o json | jq -c .findings"))

		node.Sh("rm -r /var/lib/nodectl/content/blobs && nodectl verify --repair")
		node.Apply(journalSpec(1))
		assert.Equal(t, "[]", node.Sh("nodectl verify -o json | jq -c .findings"))
		node.Nodectl("rollback", "--to", "0")
		assert.Equal(t, "original", node.Read("/etc/taken"))
	})

	for command, harm := range map[string]string{
		"gc --keep 2":     "true",
		"verify --repair": "dd if=/dev/zero of=journal.db bs=4k count=2 conv=notrunc; sed -i s/marker-1/mArker-1/ content/packs/*",
	} {
		t.Run(command+" killed at every step", func(t *testing.T) {
			node := shared.For(t)
			withHistory(node, 3)
			node.Sh("cd /var/lib/nodectl; " + harm + "; rm -rf /root/saved; cp -a . /root/saved")
			for point := 1; ; point++ {
				node.Sh("rm -r /var/lib/nodectl; cp -a /root/saved /var/lib/nodectl")
				killed := node.Try(fmt.Sprintf("NODECTL_CRASH_AT=%d nodectl %s", point, command))
				if killed.Code == 0 {
					require.Greater(t, point, 4)
					break
				}
				require.Contains(t, killed.Stderr, "crash point")
				if harm == "true" {
					node.Sh("nodectl verify")
				}
				node.Sh("nodectl " + command + " && nodectl verify && ! find /var/lib/nodectl -maxdepth 1 -name '.tmp-*' | grep .")
				node.Sh("nodectl rollback --to 2 && nodectl rollback --to 0 && grep -x original /etc/taken")
			}
		})
	}

	t.Run("a full and a read-only disk", func(t *testing.T) {
		node := shared.For(t)
		node.Sh("mkdir -p /var/lib/nodectl; mount -t tmpfs -o size=1m,mode=700 tmpfs /var/lib/nodectl")
		defer node.Sh("umount /var/lib/nodectl")
		withHistory(node, 3)
		node.Sh("cat /dev/zero >/var/lib/nodectl/filler || true")
		full := node.TryNodectl("gc", "--keep", "1")
		assert.Equal(t, 1, full.Exit.Code)
		assert.Contains(t, full.Error.Message, "no space left")
		refused := node.TryApply(journalSpec(4))
		assert.Equal(t, 1, refused.Exit.Code)
		assert.Contains(t, refused.Error.Message, "no space left")
		assert.Equal(t, "version 3", node.Read("/etc/taken"))
		assert.Empty(t, node.Sh("find /var/lib/nodectl -name '.tmp-*'"))
		node.Sh("nodectl verify && mount -o remount,ro /var/lib/nodectl && nodectl verify && nodectl history")
		refused = node.TryApply(journalSpec(4))
		assert.Equal(t, 1, refused.Exit.Code)
		assert.Contains(t, refused.Error.Message, "read-only file system")
		assert.Equal(t, "version 3", node.Read("/etc/taken"))
	})

	t.Run("a spec cannot write in the state folder", func(t *testing.T) {
		node := shared.For(t)
		withHistory(node, 1)
		for _, entry := range []string{"{path: /var/lib/nodectl/journal.db, content: x}", "{path: /var/lib/nodectl, type: directory, mode: 755}"} {
			refused := node.TryApply(journalSpec(1) + "  - " + entry)
			assert.Equal(t, 1, refused.Exit.Code)
			assert.Contains(t, refused.Error.Message, "belongs to nodectl's state folder")
		}
		node.Apply(journalSpec(1) + "  - {path: /var/lib/nodectl.txt, content: x}")
	})
}
