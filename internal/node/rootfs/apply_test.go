package rootfs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
)

func TestEveryTypeBecomesEveryOtherAndClearsWhatACrashLeft(t *testing.T) {
	types := []Type{Absent, File, Directory, Symlink}
	for _, from := range types {
		for _, to := range types {
			for _, leftover := range types {
				n := newNode(t)
				n.make("/d/x", n.entry(from, "old", 0o700))
				n.make("/d/y", n.entry(leftover, "half", 0o700))
				if leftover != Absent {
					require.NoError(t, os.Rename(n.at("/d/y"), n.at("/d/"+tempName("x", ""))))
				}
				want := n.entry(to, "new", 0o755)
				n.make("/d/x", want)
				require.True(t, want.Same(n.see("/d/x")), "%q to %q", from, to)
				require.Subset(t, []string{"x"}, n.names("/d"))
			}
		}
	}
}

func TestNothingLeadsOutOfTheRoot(t *testing.T) {
	n, outside := newNode(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "f"), []byte("outside"), 0o644))
	require.NoError(t, os.Symlink(outside, n.at("absolute")))
	require.NoError(t, os.Symlink(strings.Repeat("../", 20)+outside, n.at("relative")))
	require.NoError(t, os.Symlink(outside+"/f", n.at("last")))
	require.NoError(t, os.Symlink("loop", n.at("loop")))

	require.False(t, n.see("/absolute/f").Exists())
	_, err := n.ReadFile("/last")
	require.ErrorIs(t, err, os.ErrNotExist)
	for _, path := range []string{"/absolute/f", "/relative/f", "/../../.." + outside + "/f", "/last"} {
		n.make(path, n.entry(File, path, 0o644))
	}
	require.Equal(t, "/../../.."+outside+"/f", n.read(outside+"/f"))
	require.ErrorIs(t, n.try("/loop/f", n.entry(File, "", 0o644)), unix.ELOOP)
	require.ErrorContains(t, n.try("/..", Entry{}), "the root must stay a folder")
	require.ErrorContains(t, n.try("f", Entry{}), "not absolute")

	data, err := os.ReadFile(filepath.Join(outside, "f"))
	require.NoError(t, err)
	require.Equal(t, "outside", string(data))
}

func TestAUsersSymlinkLeadsOnlyToWhatIsTheirs(t *testing.T) {
	needRoot(t)
	n := newNode(t)
	n.host.Offline = false
	n.put("/data/f", "old")
	require.NoError(t, os.Symlink("/data", n.at("link")))
	require.NoError(t, os.Lchown(n.at("link"), 1000, 1000))
	require.ErrorContains(t, n.try("/link/f", Entry{}), "the symlink /link belongs to user 1000")
	require.Equal(t, "old", n.read("/data/f"))

	require.NoError(t, os.Chown(n.at("data"), 1000, 1000))
	n.make("/link/f", Entry{})
	require.Empty(t, n.names("/data"))
}

func TestAPathUnderAFileIsAbsent(t *testing.T) {
	n := newNode(t)
	n.put("/f", "text")
	require.Equal(t, Entry{}, n.see("/f/x/y"))
	n.make("/f/x", Entry{})
	require.EqualError(t, n.try("/f/x", n.entry(File, "", 0o644)), "cannot write /f/x: not a directory")
}

func TestModesIgnoreTheUmask(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	n := newNode(t)
	for _, mode := range []uint32{0o644, 0o4755, 0o2755, 0o1777, 0o400} {
		for _, of := range []Type{File, Directory} {
			path := fmt.Sprintf("/made/%s-%o", of, mode)
			n.make(path, n.entry(of, "x", mode))
			require.Equal(t, mode, n.see(path).Mode, path)
		}
	}
	require.Equal(t, uint32(0o755), n.see("/made").Mode)
}

func TestChownDoesNotClearSetuid(t *testing.T) {
	needRoot(t)
	n := newNode(t)
	want := n.entry(File, "x", 0o6755)
	for _, id := range []uint32{1234, 4321} {
		want.UID, want.GID = id, id
		n.make("/f", want)
		require.True(t, want.Same(n.see("/f")))
	}
}

func TestALargeBatchFailsOnlyWhereItMust(t *testing.T) {
	n := newNode(t)
	n.put("/full/theirs", "x")
	writes := []Write{{Path: "/full"}, {Path: "/lost", To: Entry{Type: File, Digest: content.Sum([]byte("nowhere"))}}}
	for i := range 3 * fewWrites {
		writes = append(writes, Write{Path: fmt.Sprintf("/d%d/%d", i%3, i), To: n.entry(File, fmt.Sprint(i), 0o644)})
	}
	errs := n.Apply(t.Context(), writes)
	require.ErrorIs(t, errs[0], ErrNotEmpty)
	require.ErrorIs(t, errs[1], content.ErrMissing)
	for i, write := range writes[2:] {
		require.NoError(t, errs[i+2])
		require.Equal(t, fmt.Sprint(i), n.read(write.Path))
	}
	require.Equal(t, []string{"d0", "d1", "d2", "full"}, n.names("/"))
}

func TestAGroupGoesLiveWholeOrNotAtAll(t *testing.T) {
	n := newNode(t)
	n.put("/key", "old")
	errs := n.Apply(t.Context(), []Write{
		{Path: "/key", To: n.entry(File, "new", 0o600), Group: "pair"},
		{Path: "/cert", To: Entry{Type: File, Digest: content.Sum([]byte("nowhere"))}, Group: "pair"},
	})
	require.ErrorContains(t, errs[0], "cannot write /cert")
	require.Equal(t, "old", n.read("/key"))
	require.Equal(t, []string{"key"}, n.names("/"))
}

func TestTwoRoutesToOnePlace(t *testing.T) {
	n := newNode(t)
	n.put("/usr/lib/other", "")
	require.NoError(t, os.Symlink("usr/lib", n.at("lib")))
	folder := n.entry(Directory, "", 0o755)
	errs := n.Apply(t.Context(), []Write{{Path: "/lib/d", To: folder}, {Path: "/usr/lib/d", To: folder}, {Path: "/usr/lib/d"}})
	require.NoError(t, errs[0])
	require.NoError(t, errs[1])
	require.EqualError(t, errs[2], "cannot remove /usr/lib/d: it is the same path as /lib/d")
}

func TestTemporaryNames(t *testing.T) {
	require.Equal(t, ".10-a.conflist.run.nodectl-tmp", tempName("10-a.conflist", "run"))
	n, longest := newNode(t), "/"+strings.Repeat("n", unix.NAME_MAX)
	n.make(longest, n.entry(File, "x", 0o644))
	require.Equal(t, "x", n.read(longest))
}

func TestInPlaceKeepsTheInodeAndChecksTheContentFirst(t *testing.T) {
	n := newNode(t)
	n.put("/f", "a long old text")
	require.NoError(t, os.Link(n.at("/f"), n.at("/link")))
	n.put("/source", "good")
	damaged := n.see("/source")
	n.put("/source", "evil")
	require.Error(t, n.Apply(t.Context(), []Write{{Path: "/f", To: damaged, InPlace: true}})[0])
	require.Equal(t, "a long old text", n.read("/f"))

	require.NoError(t, n.Apply(t.Context(), []Write{{Path: "/f", To: n.entry(File, "new", 0o600), InPlace: true}})[0])
	require.Equal(t, "new", n.read("/link"))
	require.Equal(t, uint32(0o600), n.see("/link").Mode)
}

func (n *node) setAttr(path, name, value string) {
	if err := unix.Setxattr(n.at(path), name, []byte(value), 0); err != nil {
		n.t.Skipf("cannot set %s here: %v", name, err)
	}
}

func (n *node) attr(path, name string) string {
	found, err := readAttrs(n.at(path))
	require.NoError(n.t, err)
	return string(found[name])
}

func TestAttributesOutliveAReplacementAndADelete(t *testing.T) {
	n := newNode(t)
	n.put("/f", "old")
	n.setAttr("/f", "user.note", "kept")
	before := n.see("/f")
	require.NoError(t, n.host.Content.Persist(t.Context(), before.Content()))
	n.make("/f", n.entry(File, "new", 0o444))
	require.Equal(t, "kept", n.attr("/f", "user.note"))
	n.make("/f", Entry{})
	n.make("/f", before)
	require.Equal(t, before, n.see("/f"))
}

func TestANewPathGetsTheLabelOfItsFinalName(t *testing.T) {
	needRoot(t)
	n, bin := newNode(t), t.TempDir()
	n.put("/old", "x")
	n.setAttr("/old", labelAttr, "by-hand\x00")
	policy := "#!/bin/sh\nclass=$3; shift 3; for path; do echo \"$class:${path##*/}\"; done\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "matchpathcon"), []byte(policy), 0o755))
	t.Setenv("PATH", bin)
	n.host.Offline, n.selinuxMark = false, bin
	for path, of := range map[string]Type{"/old": File, "/containerd": File, "/d": Directory} {
		n.make(path, n.entry(of, "new", 0o755))
	}
	require.Equal(t, "by-hand\x00", n.attr("/old", labelAttr))
	require.Equal(t, "file:containerd\x00", n.attr("/containerd", labelAttr))
	require.Equal(t, "dir:d\x00", n.attr("/d", labelAttr))
}

func TestOwnersComeFromTheRootsOwnFiles(t *testing.T) {
	n := newNode(t)
	n.put("/etc/passwd", "# note\n\napp:x:901:902::/:/bin/false\napp:x:5:5::/:/bin/false\nbroken")
	n.put("/etc/group", "app:x:902:\n")
	owners := n.Owners()
	for name, want := range map[string]uint32{"app": 901, "root": 0, "77": 77} {
		id, err := owners.User(t.Context(), name)
		require.NoError(t, err)
		require.Equal(t, want, id)
	}
	for _, name := range []string{"daemon", "4294967295"} {
		_, err := owners.Group(t.Context(), name)
		require.ErrorIs(t, err, ErrUnknownOwner)
	}
	user, group := owners.Names(901, 7)
	require.Equal(t, "app:7", user+":"+group)
}

func TestALiveNodeAlsoAsksNSS(t *testing.T) {
	n, bin := newNode(t), t.TempDir()
	getent := "#!/bin/sh\ncase $3 in ldap) echo ldap:x:5000:5000;; down) exit 1;; *) exit 2;; esac\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "getent"), []byte(getent), 0o755))
	t.Setenv("PATH", bin)
	n.host.Offline = false
	id, err := n.Owners().User(t.Context(), "ldap")
	require.NoError(t, err)
	require.Equal(t, uint32(5000), id)
	_, err = n.Owners().User(t.Context(), "typo")
	require.ErrorIs(t, err, ErrUnknownOwner)
	_, err = n.Owners().User(t.Context(), "down")
	require.EqualError(t, err, `cannot look up user "down": getent failed: exit status 1`)
}
