package rig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// cacheDir holds what is slow to make. Every checkout on the machine shares it, and it is safe to delete.
func cacheDir() string {
	if dir := os.Getenv("NODECTL_E2E_CACHE"); dir != "" {
		return dir
	}
	return "/var/cache/nodectl-e2e"
}

// versioned names a cache entry after its recipe, so that a new recipe makes a new entry.
func versioned(name, recipe string) string {
	return fmt.Sprintf("%s-%.6x", name, sha256.Sum256([]byte(recipe)))
}

// locked runs work while no other process or goroutine works under that name.
func locked(name string, work func() error) error {
	if os.Geteuid() != 0 {
		return errors.New("the end-to-end tests boot nodes and install programs: run them as root")
	}
	if err := os.MkdirAll(cacheDir(), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(filepath.Join(cacheDir(), name+".lock"))
	if err != nil {
		return err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return errors.Join(err, lock.Close())
	}
	return errors.Join(work(), lock.Close())
}

// cached returns the path of a cache entry, which build makes in place if it is missing or unfinished.
func cached(name string, build func(path string) error) (string, error) {
	path := filepath.Join(cacheDir(), name)
	return path, locked(name, func() error {
		if exists(path+".done") && exists(path) {
			return nil
		}
		if err := errors.Join(os.RemoveAll(path+".done"), os.RemoveAll(path)); err != nil {
			return err
		}
		if err := build(path); err != nil {
			return fmt.Errorf("cannot make %s: %w", path, err)
		}
		return os.WriteFile(path+".done", nil, 0o644)
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// run runs a command on this machine, and puts its output in the error if it fails.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, output)
	}
	return nil
}
