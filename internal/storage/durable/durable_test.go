package durable

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func mode(t *testing.T, path string) os.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm()
}

func TestModesDoNotDependOnTheUmask(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lib", "state")
	defer unix.Umask(unix.Umask(0o077))
	require.NoError(t, MkdirAll(dir))
	require.NoError(t, WriteFile(filepath.Join(dir, "file"), nil, 0o644))
	assert.Equal(t, []os.FileMode{0o755, 0o700, 0o644}, []os.FileMode{mode(t, filepath.Dir(dir)), mode(t, dir), mode(t, filepath.Join(dir, "file"))})
}

func TestAFailedWriteLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "taken"), 0o700))
	require.Error(t, WriteFile(filepath.Join(dir, "taken"), nil, 0o600))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestOnlyTemporaryFilesAreSwept(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, WriteFile(filepath.Join(dir, ".tmp-1"), nil, 0o600))
	require.NoError(t, WriteFile(filepath.Join(dir, ".other"), nil, 0o600))
	require.NoError(t, SweepTemp(dir))
	require.NoError(t, SweepTemp(filepath.Join(dir, "absent")))
	assert.NoFileExists(t, filepath.Join(dir, ".tmp-1"))
	assert.FileExists(t, filepath.Join(dir, ".other"))
}
