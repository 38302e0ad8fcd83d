package pathset

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

func TestConformance(t *testing.T) {
	for id, c := range map[tasks.ID]struct {
		newKind func(*rootfs.FS) tasks.Kind
		want    tasks.Desired
	}{
		"glob:/d/*/*": {NewGlobs, &Glob{Type: rootfs.File, Mode: new(uint32(0o600))}},
		"purge:/d":    {NewPurges, &Purge{Declared: []string{"/d/in/kept"}, Entered: []string{"/d/in"}}},
	} {
		t.Run(string(id), func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h := tasktest.NewHost(t)
				for _, name := range []string{"d/in/kept", "d/in/caf\xe9", "d/out/deep/x", "d/top"} {
					require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(h.Root, name)), 0o750))
					require.NoError(t, os.WriteFile(filepath.Join(h.Root, name), []byte(name), 0o644))
				}
				newKind := func() tasks.Kind { return c.newKind(rootfs.New(h)) }
				return tasktest.Case{Kind: newKind(), NewKind: newKind, Host: h, ID: id, Want: c.want, Snapshot: tasktest.Tree(h.Root)}
			})
		})
	}
}
