package file_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/file"
	"nodectl/tasks/tasktest"
)

func TestConformance(t *testing.T) {
	digest := content.Sum([]byte("new"))
	aFile := func(n *node) { n.put("/x", "old", 0o640) }
	aLink := func(n *node) { n.link("/x", "nowhere") }
	aTree := func(n *node) {
		n.put("/x/a", "a", 0o600)
		n.put("/x/sub/b", "b", 0o755)
		n.link("/x/sub/c", "../a")
	}
	for name, c := range map[string]struct {
		found func(*node)
		want  file.Desired
		// half is a crash's doing, besides the staged file that it leaves.
		half func(*node)
	}{
		"new file":       {func(*node) {}, file.Desired{Type: rootfs.File, Digest: digest}, nil},
		"new folder":     {func(*node) {}, file.Desired{Type: rootfs.Directory}, nil},
		"content":        {aFile, file.Desired{Type: rootfs.File, Digest: digest}, nil},
		"mode alone":     {aFile, file.Desired{Type: rootfs.File, Mode: new(uint32(0o4755))}, nil},
		"in place":       {aFile, file.Desired{Type: rootfs.File, Digest: digest, InPlace: true}, func(n *node) { n.put("/x", "nld", 0o640) }},
		"absent":         {aFile, file.Desired{}, nil},
		"target":         {aLink, file.Desired{Type: rootfs.Symlink, Target: "/t"}, nil},
		"link to file":   {aLink, file.Desired{Type: rootfs.File, Digest: digest, Replace: true}, nil},
		"file to folder": {aFile, file.Desired{Type: rootfs.Directory, Replace: true}, func(n *node) { require.NoError(n.t, os.Remove(n.at("/x"))) }},
		"tree to link":   {aTree, file.Desired{Type: rootfs.Symlink, Target: "/t", Replace: true}, func(n *node) { require.NoError(n.t, os.Remove(n.at("/x/sub/b"))) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h := tasktest.NewHost(t)
				h.Content.Add([]byte("new"))
				n := &node{t: t, root: h.Root}
				c.found(n)
				return tasktest.Case{
					Kind: file.New(h, rootfs.New(h)), Host: h, ID: file.ID("/x"), Want: &c.want, Snapshot: tasktest.Tree(h.Root),
					Interrupt: func(t *testing.T, _ tasks.Op) {
						put(t, filepath.Join(h.Root, ".x.nodectl-tmp"), "ne", 0o600)
						if c.half != nil {
							c.half(n)
						}
					},
				}
			})
		})
	}
}
