package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var goMod = sync.OnceValues(exec.Command("go", "env", "GOMOD").Output)

// Repo returns the absolute path of a file in the checkout, such as Repo(t, "examples/nginx").
func Repo(t testing.TB, path ...string) string {
	t.Helper()
	mod, err := goMod()
	require.NoError(t, err)
	return filepath.Join(filepath.Dir(string(mod)), filepath.Join(path...))
}

// builds has a func() error for each binary, which builds it on the first call.
var builds sync.Map

// Binary builds cmd/nodectl with the given build tags, once a process, and returns its path on this machine.
func Binary(t testing.TB, tags ...string) string {
	t.Helper()
	if TestingRelease() {
		return ReleasedBinary(t, tags...)
	}
	return Build(t, "./cmd/nodectl", tags...)
}

// Build is Binary for any main package of the checkout.
func Build(t testing.TB, pkg string, tags ...string) string {
	t.Helper()
	repo, tagList := Repo(t), strings.Join(tags, ",")
	name := versioned("bin", repo+" "+pkg+" "+tagList)
	path := filepath.Join(cacheDir(), name, filepath.Base(pkg))
	build, _ := builds.LoadOrStore(path, sync.OnceValue(func() error {
		return locked(name, func() error { return run(goBuild(repo, pkg, tagList, path)) })
	}))
	require.NoError(t, build.(func() error)())
	return path
}

// goBuild uses the Makefile's flags, so that both share their compiled packages.
func goBuild(module, pkg, tagList, output string) *exec.Cmd {
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-tags="+tagList, "-o", output, pkg)
	cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0")
	return cmd
}
