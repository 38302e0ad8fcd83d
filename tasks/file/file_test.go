package file_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModesAreOctalHoweverTyped(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	n := newNode(t)
	n.apply(`path: /d/a, mode: 644`, `path: /d/b, mode: 0644`, `path: /d/c, mode: 0o644`, `path: /d/d, mode: "644"`,
		`path: /d/e`, `path: /d/f, mode: 420`, `path: /d/g, mode: "4755"`)
	for _, name := range "abcde" {
		n.shows("/d/"+string(name), "-rw-r--r--")
	}
	n.shows("/d/f", "-r---w----")
	n.shows("/d/g", "urwxr-xr-x")
	n.shows("/d", "drwxr-xr-x")
}

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.put("/f", "theirs", 0o600)
	n.apply(`path: /f, content: ours`)
	for _, drift := range []func(string) error{os.Remove, func(place string) error { return os.Truncate(place, 0) }} {
		require.NoError(t, drift(n.at("/f")))
		require.True(t, n.apply(`path: /f, content: ours`).Changes[0].Drift)
		n.shows("/f", "-rw------- ours")
	}
}

func TestASymlinkIsNeverWrittenThrough(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"../run/stub", "/dangling"} {
		n := newNode(t)
		n.put("/run/stub", "stub", 0o644)
		n.link("/etc/resolv.conf", target)
		found := n.snapshot()
		n.refuses("it is a symlink, not a file; set `replace: true`", `path: /etc/resolv.conf, content: ours`)
		n.apply(`path: /etc/resolv.conf, content: ours, replace: true`)
		n.shows("/etc/resolv.conf", "-rw-r--r-- ours")
		n.shows("/run/stub", "-rw-r--r-- stub")
		n.rollBackTo(0)
		require.Equal(t, found, n.snapshot())
	}
}

func TestReleaseGivesBackWhatWasFound(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.put("/etc/taken", "theirs", 0o640)
	n.put("/usr/lib/theirs", "", 0o644)
	n.link("/lib", "usr/lib")
	found := n.snapshot()
	n.apply(`path: /etc/taken, content: ours, mode: 600`, `path: /lib/new/deep/f, content: x`, `path: /opt/d, type: directory`, `path: /opt/d/l, type: symlink, target: x`)
	n.shows("/lib", "Lrwxrwxrwx usr/lib")
	n.apply()
	require.Equal(t, found, n.snapshot())
}

func TestAFolderWithOthersFilesStays(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.apply(`path: /parent/ours`, `path: /declared, type: directory`)
	n.put("/parent/theirs", "x", 0o644)
	n.put("/declared/theirs", "x", 0o644)
	require.Contains(t, n.printed(n.apply()), "it is left in place: the folder holds")
	n.shows("/parent/theirs", "-rw-r--r-- x")
	n.shows("/declared/theirs", "-rw-r--r-- x")

	require.NoError(t, os.Remove(n.at("/parent/theirs")))
	n.apply()
	require.NoDirExists(t, n.at("/parent"))
}

func TestAFolderThatStaysOnAsAParentGetsItsModeBack(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.put("/d/theirs", "", 0o644)
	n.apply(`path: /d, type: directory, mode: 700`, `path: /d/f`)
	n.apply(`path: /d/f`)
	n.shows("/d", "drwxr-xr-x")
}

func TestAFullFolderGoesOnlyWhenToldAndComesBack(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	first := *n.apply(`path: /data, type: directory`).Run
	n.put("/data/sub/db", "rows", 0o600)
	n.link("/data/l", "sub/db")
	full := n.snapshot()
	n.refuses(`the folder holds "l" and 1 more; set`, `path: /data, type: absent`)
	n.refuses(`the folder holds "l" and 1 more; set`, `path: /data, content: x`)
	n.apply(`path: /data, type: absent, replace: true`)
	require.Empty(t, n.snapshot())
	n.rollBackTo(first)
	require.Equal(t, full, n.snapshot())

	require.NoError(t, syscall.Mkfifo(n.at("/data/pipe"), 0o600))
	n.refuses(`"/data/pipe" is a device, pipe or socket`, `path: /data, type: absent, replace: true`)
	n.refuses("a rollback could not bring back", `path: /data/pipe, type: absent`)
}

func TestOwnPathsChangeTypeFreely(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.apply(`path: /x, content: a`)
	n.apply(`path: /x/y/z, content: b`)
	n.apply(`path: /x, type: symlink, target: /`)
	n.ok(n.try(`path: /x/y, content: c`))
	n.shows("/x", "drwxr-xr-x")
	n.rollBackTo(0)
	require.Empty(t, n.snapshot())
}

func TestContentThatIsLeftOpenIsOthers(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.put("/log", "1", 0o644)
	n.put("/marker", "", 0o644)
	open := []string{`path: /log, mode: 600`, `path: /seed, content: s, ifMissing: true`, `path: /never, creates: /marker`}
	first := n.apply(open...)
	require.Equal(t, []string{"update file:/log", "create file:/seed"}, actions(first))
	n.put("/log", "12", 0o600)
	n.put("/seed", "grown", 0o644)
	require.Empty(t, n.apply(open...).Changes)
	grown := n.snapshot()

	n.apply(`path: /log, content: taken`, `path: /seed, content: taken`)
	n.rollBackTo(*first.Run)
	require.Equal(t, grown, n.snapshot())
	n.apply()
	n.shows("/log", "-rw-r--r-- 12")
	n.shows("/seed", "-rw-r--r-- grown")
}

func TestReleasingAModeLeavesTheContent(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.put("/log", "1", 0o644)
	n.apply(`path: /log, mode: 600`)
	n.put("/log", "12", 0o600)
	n.apply()
	n.shows("/log", "-rw-r--r-- 12")
}

func TestSecretsAreNotShown(t *testing.T) {
	t.Parallel()
	const key = `-----BEGIN PRIVATE KEY-----`
	n := newNode(t)
	n.put("/was-private", "hunter0", 0o600)
	n.put("/was-a-key", key+"hunter0", 0o644)
	put(t, filepath.Join(n.dir, "key"), key+"hunter1", 0o644)
	var printed string
	for _, files := range [][]string{
		{
			`path: /said, content: hunter1, secret: true, mode: 644`, `path: /new, content: hunter1, secret: true`, `path: /key, source: key`,
			`path: /private, content: hunter1, mode: 640`, `path: /was-private, content: x, mode: 644`, `path: /was-a-key, content: x`,
			`path: /shown, content: visible, mode: 600, secret: false`,
		},
		{`path: /said, content: x, secret: false`, `path: /private, content: hunter2`, `path: /new, content: x, mode: 644`},
		{},
	} {
		printed += n.printed(n.plan(files...)) + n.printed(n.apply(files...))
		if len(files) > 3 {
			n.shows("/new", "-rw------- hunter1")
			n.shows("/key", "-rw------- "+key+"hunter1")
		}
	}
	require.NotContains(t, printed, "hunter")
	require.Contains(t, printed, "+visible")
}

func TestAFileThatWasOnlyMarkedSecretIsNotShownWhenReplaced(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.apply(`path: /f, content: hunter`)
	n.apply(`path: /f, content: hunter, secret: true`)
	printed := n.printed(n.plan(`path: /f, content: x`))
	require.NotContains(t, printed, "hunter")
	require.Contains(t, printed, `"omitted":"secret"`)
}

func TestNoCommandRunsUnderRoot(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	r := n.apply(`path: /f, content: x, validate: ["false"], onChange: [["false"]]`)
	require.Equal(t, []string{"create file:/f"}, actions(r))
	require.Contains(t, n.printed(r), "validate is not run under --root")
	require.Contains(t, n.printed(r), "onChange is not run under --root")
}

func TestAnOwnerMayBeMadeByTheSameRun(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	r := n.apply(`path: /home/f, owner: app`, `path: /etc/passwd, content: "app:x:901:901::/:"`)
	if os.Geteuid() != 0 {
		require.Contains(t, n.printed(r), "chown to app needs root")
		return
	}
	require.Contains(t, n.snapshot(), "/home/f -rw-r--r-- 901:0")
	n.refuses(`user "typo" does not exist`, `path: /home/f, owner: typo`, `path: /etc/passwd, content: "app:x:901:901::/:"`)
}

func TestTwoTasksThatTheNodesSymlinkMakesOne(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.put("/usr/lib/theirs", "", 0o644)
	n.link("/lib", "/usr/lib")
	n.refuses("makes it the same path as file:/", `path: /lib/f, content: a`, `path: /usr/lib/f, content: b`)
	n.apply(`path: /lib/d/a`, `path: /usr/lib/d/b`)
	n.apply()
	require.NoDirExists(t, n.at("/usr/lib/d"))
}

func TestATreeFollowsItsSource(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	source := filepath.Join(n.dir, "site")
	put(t, source+"/bin/run", "run", 0o755)
	put(t, source+"/old/page", "old", 0o644)
	require.NoError(t, os.Symlink("bin/run", source+"/start"))
	const site = `path: /srv/site, type: directory, source: site, mode: 750`
	first := *n.apply(site).Run
	n.shows("/srv/site", "drwxr-x---")
	n.shows("/srv/site/bin/run", "-rwxr-xr-x run")
	n.shows("/srv/site/start", "Lrwxrwxrwx bin/run")
	n.put("/srv/site/upload", "theirs", 0o644)
	before := n.snapshot()

	require.NoError(t, os.RemoveAll(source+"/old"))
	n.apply(site)
	require.NoDirExists(t, n.at("/srv/site/old"))
	require.NoError(t, os.RemoveAll(source))
	n.rollBackTo(first)
	require.Equal(t, before, n.snapshot())
}

func TestATreeThatFulfilsItsOwnGuardIsWrittenWhole(t *testing.T) {
	t.Parallel()
	for _, guard := range []string{"ifMissing: true", "creates: /t/a"} {
		n := newNode(t)
		put(t, filepath.Join(n.dir, "seed/a"), "a", 0o644)
		put(t, filepath.Join(n.dir, "seed/z/z"), "z", 0o644)
		n.apply(`path: /t, type: directory, source: seed, ` + guard)
		n.shows("/t/z/z", "-rw-r--r-- z")
		require.NoError(t, os.RemoveAll(n.at("/t/z")))
		require.Empty(t, n.apply(`path: /t, type: directory, source: seed, `+guard).Changes)
		require.NoDirExists(t, n.at("/t/z"))
	}
}
