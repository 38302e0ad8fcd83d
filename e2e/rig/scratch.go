package rig

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// scratch returns a folder that lasts as long as the test. Its path is short enough for a socket.
// The test holds a lock on it, so one without a lock was left by a test that was killed, and is removed.
func scratch(t testing.TB, prefix string) string {
	t.Helper()
	parent := filepath.Join(cacheDir(), "tests")
	var held *os.File
	require.NoError(t, locked("tests", func() error {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return err
		}
		sweep(parent)
		dir, err := os.MkdirTemp(parent, prefix)
		if err == nil {
			held, err = hold(dir)
		}
		return err
	}))
	t.Cleanup(func() {
		Eventually(t, time.Minute, func() error { return discard(held.Name()) })
		require.NoError(t, held.Close())
	})
	return held.Name()
}

func hold(dir string) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// sweep is no test's business, so what it cannot remove it leaves for the next.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if abandoned, err := hold(filepath.Join(parent, entry.Name())); err == nil {
			_ = errors.Join(discard(abandoned.Name()), abandoned.Close())
		}
	}
}

// discard removes a scratch folder and its cgroups. It fails while a process is in one of them.
func discard(dir string) error {
	if err := removeCgroups(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// cgroupsOf names a cgroup after a scratch folder, in each hierarchy that systemd uses.
func cgroupsOf(dir string) []string {
	name := filepath.Base(dir)
	if exists("/sys/fs/cgroup/cgroup.controllers") {
		return []string{"/sys/fs/cgroup/" + name}
	}
	return []string{"/sys/fs/cgroup/unified/" + name, "/sys/fs/cgroup/systemd/" + name}
}

func removeCgroups(dir string) error {
	var folders []string
	for _, top := range cgroupsOf(dir) {
		err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, path)
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, folder := range slices.Backward(folders) {
		if err := os.Remove(folder); err != nil {
			return err
		}
	}
	return nil
}
