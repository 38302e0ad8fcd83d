package file_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/control/env"
	"nodectl/internal/output/report"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/file"
)

// A plan diffs every task, and a run only those that are not settled. apply holds the one against the other.
func TestARunFindsAllTheDriftThatAPlanDoes(t *testing.T) {
	files := []string{
		"path: /d/text, content: one, mode: 640", "path: /d/seed, content: one, ifMissing: true", "path: /d/bare, mode: 600",
		"path: /d/link, type: symlink, target: text", "path: /d/folder, type: directory, mode: 750", "path: /d/gone, type: absent",
		"path: /d/owned, content: one, owner: " + ownUser() + ", group: " + ownGroup(),
	}
	edits := map[string]func(*node) error{
		"update file:/d/text": func(n *node) error {
			info, _ := os.Stat(n.at("/d/text"))
			n.put("/d/text", "two", 0o640)
			return os.Chtimes(n.at("/d/text"), info.ModTime(), info.ModTime())
		},
		"update file:/d/bare":   func(n *node) error { return os.Chmod(n.at("/d/bare"), 0o644) },
		"update file:/d/folder": func(n *node) error { return os.Chmod(n.at("/d/folder"), 0o755) },
		"create file:/d/seed":   func(n *node) error { return os.Remove(n.at("/d/seed")) },
		"create file:/d/folder": func(n *node) error { return os.Remove(n.at("/d/folder")) },
		"delete file:/d/gone":   func(n *node) error { return os.WriteFile(n.at("/d/gone"), nil, 0o600) },
		"update file:/d/link": func(n *node) error {
			require.NoError(t, os.Remove(n.at("/d/link")))
			return os.Symlink("seed", n.at("/d/link"))
		},
	}
	for want, edit := range edits {
		n := newNode(t)
		n.apply(files...)
		require.NoError(t, edit(n))
		require.Equal(t, []string{want}, actions(n.apply(files...)))
	}
	if os.Geteuid() != 0 {
		return
	}
	for _, ids := range [][2]int{{1234, -1}, {-1, 1234}} {
		n := newNode(t)
		n.apply(files...)
		require.NoError(t, os.Chown(n.at("/d/owned"), ids[0], ids[1]))
		require.Equal(t, []string{"update file:/d/owned"}, actions(n.apply(files...)))
	}
}

func ownUser() string  { return strconv.Itoa(os.Geteuid()) }
func ownGroup() string { return strconv.Itoa(os.Getegid()) }

func TestANewTaskCannotTakeThePlaceOfASettledOne(t *testing.T) {
	for _, paths := range [][2]string{{"/usr/lib/a", "/lib/a"}, {"/lib/a", "/usr/lib/a"}} {
		n := newNode(t)
		n.put("/usr/lib/other", "", 0o644)
		n.link("/lib", "usr/lib")
		settled := "content: one, path: " + paths[0]
		n.apply(settled)

		r := n.try(settled, "content: two, path: "+paths[1])

		require.NotNil(t, r.Error)
		require.Contains(t, r.Error.Message, "makes it the same path as")
	}
}

// unsettled returns those of some paths that are not settled, if each is to hold "one".
func unsettled(t *testing.T, e *env.Env, paths ...string) (left []string) {
	kind, err := e.Executor.Kinds.Of("file:/")
	require.NoError(t, err)
	sifter, outlines := kind.(tasks.Sifter), make([]string, len(paths))
	for i, path := range paths {
		outlines[i], _ = sifter.Outline(&tasks.Task{ID: file.ID(path), Want: &file.Desired{Type: "file", Digest: content.Sum([]byte("one"))}})
	}
	for i, isSettled := range sifter.Settled(t.Context(), outlines) {
		if !isSettled {
			left = append(left, paths[i])
		}
	}
	return left
}

func TestBothHalvesOfManyFilesAreSifted(t *testing.T) {
	n := newNode(t)
	var paths []string
	for i := range 1100 {
		paths = append(paths, "/d/"+strconv.Itoa(i))
		n.put(paths[i], "one", 0o644)
	}
	n.put("/d/3", "two", 0o644)
	n.put("/d/1000", "two", 0o644)
	n.link("/e", "d")
	n.command(func(e *env.Env) *report.Report {
		require.Equal(t, []string{"/d/3", "/d/7", "/d/1000", "/e/7"}, unsettled(t, e, append(paths, "/e/7")...))
		return nil
	})
}

func TestASettledFileOffersItsContent(t *testing.T) {
	n := newNode(t)
	n.put("/d/a", "one", 0o644)
	n.command(func(e *env.Env) *report.Report {
		require.Empty(t, unsettled(t, e, "/d/a"))
		data, err := e.Reader.Content().Read(t.Context(), content.Sum([]byte("one")), 10)
		require.NoError(t, err)
		require.Equal(t, "one", string(data))
		return nil
	})
}
