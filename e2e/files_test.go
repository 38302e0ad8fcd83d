//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

const filesSpec = "apiVersion: nodectl/v1\nsettings: {allowRelease: true}\nfiles:\n"

func TestFilesReplaceARunningBinary(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Apply(filesSpec + `- {path: /opt/bin/sleep, source: /bin/sleep, mode: 755}`)
	running := node.Start("/opt/bin/sleep", "600")
	node.Sh(`until ls -l /proc/*/exe 2>/dev/null | grep -q /opt/bin/sleep; do sleep 0.05; done`)

	report := node.Apply(filesSpec + `- {path: /opt/bin/sleep, source: /bin/busybox, mode: 755}`)
	node.Sh("cmp /opt/bin/sleep /bin/busybox")
	assert.True(t, running.Running())
	assert.NotContains(t, report.Exit.Stdout+report.Exit.Stderr, "ELF")
}

func TestFilesThatAreBindMounted(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh("echo old >/srv/source; touch /srv/target; mount --bind /srv/source /srv/target")

	refused := node.TryApply(filesSpec + `- {path: /srv/target, content: new}`)
	assert.Equal(t, 1, refused.Exit.Code)
	assert.Contains(t, refused.Error.Message, "it is a mount point, which a rename cannot replace; set `inPlace: true`")

	node.Apply(filesSpec + `- {path: /srv/target, content: through-the-target, inPlace: true}`)
	assert.Equal(t, "through-the-target", node.Sh("cat /srv/source"))
	node.Apply(filesSpec + `- {path: /srv/source, content: through-the-source, inPlace: true}`)
	assert.Equal(t, "through-the-source", node.Sh("cat /srv/target"))
	node.Nodectl("rollback", "--to", "0")
	assert.Equal(t, "old\nold", node.Sh("cat /srv/source /srv/target"))

	// procfs takes a write, but no chown or chmod.
	const ttl = "/proc/sys/net/ipv4/ip_default_ttl"
	found := node.Read(ttl)
	node.Apply(filesSpec + `- {path: ` + ttl + `, content: "99\n", inPlace: true}`)
	assert.Equal(t, "99\n", node.Read(ttl))
	node.Nodectl("rollback")
	assert.Equal(t, found, node.Read(ttl))
}

func TestFilesKeepAttributesACLsAndCapabilities(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh(`mkdir /srv/d; cd /srv/d; echo old >rich; echo old >plain; chown daemon rich; chmod 640 rich plain
		setfattr -n user.note -v kept rich; setfacl -m u:bin:r rich; setcap cap_net_raw+ep rich
		setfacl -d -m u:nobody:rw .`)
	const describe = "cd /srv/d; stat -c '%n %a %U' rich plain; getfattr -d -m - rich plain"
	found := node.Sh(describe)
	require.Contains(t, found, "security.capability")

	node.Apply(filesSpec + "- {path: /srv/d/rich, content: new}\n- {path: /srv/d/plain, content: new}")
	assert.Equal(t, found, node.Sh(describe))
	node.Apply(filesSpec + "- {path: /srv/d/rich, type: absent}\n- {path: /srv/d/plain, content: new}")
	node.Nodectl("rollback", "--to", "0")
	assert.Equal(t, found, node.Sh(describe))
	assert.Equal(t, "old", node.Sh("cat /srv/d/rich"))
}

func TestFilesOnAFullOrReadOnlyDisk(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh("mkdir /small; mount -t tmpfs -o size=64k none /small; echo old >/small/f; head -c 1M /dev/urandom >/srv/large")

	for _, how := range []string{"false", "true"} {
		full := node.TryApply(filesSpec + `- {path: /small/f, source: /srv/large, inPlace: ` + how + `}`)
		assert.Equal(t, 4, full.Exit.Code)
		assert.Equal(t, "cannot write /small/f: no space left on device", full.Error.Message)
		assert.Equal(t, "f\nold", node.Sh("ls -A /small; cat /small/f"))
	}

	node.Sh("mount -o remount,ro /small")
	readOnly := node.TryApply(filesSpec + `- {path: /small/f, content: new}`)
	assert.Equal(t, 4, readOnly.Exit.Code)
	assert.Equal(t, "cannot write /small/f: read-only file system", readOnly.Error.Message)
	assert.Contains(t, node.Sh("nodectl history"), "rolled-back")
}

func TestFilesAreSyncedAroundTheirRename(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const calls = `strace -f -y -o /tmp/trace -e trace=fsync,syncfs,rename,renameat,renameat2 nodectl apply -f /tmp/spec.yaml >/dev/null 2>&1
		grep '[<"]/srv' /tmp/trace | grep -oE 'fsync|syncfs|rename' | uniq | xargs`
	node.Write("/tmp/spec.yaml", filesSpec+"- {path: /srv/one, content: x}\n")
	assert.Equal(t, "fsync rename fsync", node.Sh(calls))
	node.Sh(`for i in $(seq 50); do echo "- {path: /srv/$i, content: x}"; done >>/tmp/spec.yaml`)
	assert.Equal(t, "syncfs rename syncfs", node.Sh(calls))
}

func TestFilesValidateAndOnChange(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	spec := func(text, more string) string {
		return filesSpec + `
- path: /etc/app.conf
  content: "` + text + `\n"
  validate: [app-check, "{}"]
  onChange: [[sh, -c, "cat /etc/app.conf >>/tmp/seen || echo gone >>/tmp/seen"]]
` + more + `
- {path: /usr/local/bin/app-check, mode: 755, content: "#!/bin/sh\n! grep bad $1"}
`
	}
	node.Apply(spec("one", ""))
	assert.Equal(t, "unchanged", node.Apply(spec("one", "")).Result)

	rejected := node.TryApply(spec("bad line", ""))
	assert.Equal(t, 1, rejected.Exit.Code)
	assert.Equal(t, "validate did not accept the new content: app-check failed: exit status 1", rejected.Error.Message)
	assert.Contains(t, rejected.Exit.Stdout, "bad line")
	assert.Equal(t, "app.conf", node.Sh("ls -A /etc | grep app.conf"))

	secret := node.TryApply(spec("bad hunter2", "  secret: true"))
	assert.Equal(t, 1, secret.Exit.Code)
	assert.NotContains(t, secret.Exit.Stdout+secret.Exit.Stderr+node.Sh("nodectl history -p"), "hunter2")
	assert.Equal(t, 1, node.Try("grep -r hunter2 /var/lib/nodectl --include='*.db'").Code)

	undone := node.TryApply(spec("two", `- {path: /etc/last, after: [file:/etc/app.conf], onChange: [["false"]]}`))
	assert.Equal(t, 4, undone.Exit.Code)
	node.Apply(filesSpec + "  []")
	assert.Equal(t, "one\ntwo\none\ngone", node.Sh("cat /tmp/seen"))
}

func TestFilesOnChangeOutlivesACrash(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Sh("touch /tmp/crash")
	const spec = filesSpec + `- {path: /srv/f, content: x, onChange: [[sh, -c, "if rm /tmp/crash; then kill -9 $PPID; else touch /tmp/done; fi"]]}`
	node.Write("/tmp/spec.yaml", spec)
	assert.Equal(t, 137, node.Try("nodectl apply -f /tmp/spec.yaml; exit $?").Code)
	node.Nodectl("resume")
	assert.True(t, node.Exists("/tmp/done"))
}

func TestFilesOfAnArchiveActAsOne(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	const pack = "tar -C /tmp -czf /srv/site.tgz site-1"
	node.Sh("mkdir -p /tmp/site-1/a/b; cd /tmp/site-1; echo 1 | tee top a/b/deep; " + pack)
	const spec = filesSpec + `
- path: /srv/site
  type: directory
  source: /srv/site.tgz
  extract: true
  stripComponents: 1
  owner: www
  onChange: [[sh, -c, "cat /srv/site/top /srv/site/a/b/deep | xargs >>/tmp/seen"]]
  restarts: [site]
- {path: /srv/later, after: [file:/srv/site], content: x, validate: [test, -e, /srv/site/a/b/deep]}
services:
- {name: user, state: once, unit: "[Service]\nType=oneshot\nExecStart=/usr/sbin/useradd www"}
- {name: site, health: none, unit: "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -c 'echo started >>/tmp/seen'"}
`
	node.Apply(spec)
	assert.Equal(t, "www", node.Sh("find /srv/site -printf '%u\\n' | sort -u"))
	node.Sh("cd /tmp/site-1; echo 2 | tee top a/b/deep; " + pack)
	node.Apply(spec)
	assert.Equal(t, "unchanged", node.Apply(spec).Result)
	assert.Equal(t, "1 1\nstarted\n2 2\nstarted", node.Sh("cat /tmp/seen"))
}

func TestFilesUnderRootAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	node.Write("/tmp/spec.yaml", filesSpec+`
- {path: /locked, type: directory, mode: 555}
- {path: /locked/f, content: x, mode: 400, owner: root, group: nosuch}
`)
	const as = "chmod 644 /tmp/spec.yaml; setpriv --reuid 4242 --regid 4242 --clear-groups nodectl --root /tmp/image -o json "
	report := rig.Decode(t, node.Try(as+"apply -f /tmp/spec.yaml"))
	require.Equal(t, "applied", report.Result, report.String())
	require.Len(t, report.Skipped, 1)
	assert.Equal(t, "chown to root:nosuch needs root", report.Skipped[0].Reason)
	assert.Equal(t, "555 4242\n400 4242", node.Sh("stat -c '%a %u' /tmp/image/locked /tmp/image/locked/f"))
	assert.Equal(t, "unchanged", rig.Decode(t, node.Try(as+"apply")).Result)
	node.Sh(as + "rollback --to 0")
	assert.False(t, node.Exists("/tmp/image/locked"))
}
