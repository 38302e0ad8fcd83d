package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReleasedCommit is the last release, which today's code must stay compatible with.
const ReleasedCommit = "839ad2c"

// TestingRelease reports whether NODECTL_E2E_RELEASE is set. Binary and NewNode then
// use the released nodectl, which shows whether a new test would have caught an old fault.
func TestingRelease() bool { return os.Getenv("NODECTL_E2E_RELEASE") != "" }

// ReleasedSource returns a folder with the source of ReleasedCommit, taken from git.
func ReleasedSource(t testing.TB) string {
	t.Helper()
	repo := Repo(t)
	source, err := cached("source-"+ReleasedCommit, func(path string) error {
		if err := run(exec.Command("git", "-C", repo, "cat-file", "-e", ReleasedCommit+"^{commit}")); err != nil {
			return fmt.Errorf("the released commit %s is not in this clone; if it is shallow, run `git fetch --unshallow`: %w", ReleasedCommit, err)
		}
		const unpack = `mkdir "$3" && git -C "$1" archive "$2" | tar -x -C "$3"`
		return run(exec.Command("bash", "-o", "pipefail", "-c", unpack, "unpack", repo, ReleasedCommit, path))
	})
	require.NoError(t, err)
	return source
}

// ReleasedBinary builds the released nodectl with the given build tags, and returns its path on this machine.
func ReleasedBinary(t testing.TB, tags ...string) string {
	t.Helper()
	source, tagList := ReleasedSource(t), strings.Join(tags, ",")
	dir, err := cached(versioned("release", ReleasedCommit+" "+tagList), func(path string) error {
		return run(goBuild(source, "./cmd/nodectl", tagList, filepath.Join(path, "nodectl")))
	})
	require.NoError(t, err)
	return filepath.Join(dir, "nodectl")
}
