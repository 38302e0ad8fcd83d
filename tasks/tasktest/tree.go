package tasktest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tree returns a Snapshot of everything under a folder: names, modes, owners, bytes and links.
func Tree(root string) func(*testing.T) string {
	return func(t *testing.T) string {
		t.Helper()
		var text strings.Builder
		require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err != nil || path == root {
				return err
			}
			var data []byte
			target, _ := os.Readlink(path)
			if info.Mode().IsRegular() {
				data, err = os.ReadFile(path)
			}
			owner, _ := info.Sys().(*syscall.Stat_t)
			fmt.Fprintf(&text, "%s %s %d:%d %q\n", strings.TrimPrefix(path, root), info.Mode(), owner.Uid, owner.Gid, string(data)+target)
			return err
		}))
		return text.String()
	}
}
