package file_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/control/rollback"
	"nodectl/internal/control/runner"
	"nodectl/internal/output/report"
	"nodectl/tasks/tasktest"
)

// node is a root, and the commands that act on it.
type node struct {
	t         *testing.T
	root, dir string
}

func newNode(t *testing.T) *node {
	return &node{t: t, root: t.TempDir(), dir: t.TempDir()}
}

func (n *node) command(do func(*env.Env) *report.Report) *report.Report {
	e := env.New(env.Options{
		Root: n.root, StateDir: filepath.Join(n.dir, "state"), Sources: []string{filepath.Join(n.dir, "spec.yaml")}, Log: zerolog.Nop(), Now: time.Now,
	})
	defer e.Close()
	return do(e)
}

// declare takes the entries of files, each the inside of a YAML map.
func (n *node) declare(files []string) {
	for i := range files {
		files[i] = "{" + files[i] + "}"
	}
	text := "apiVersion: nodectl/v1\nfiles: [\n" + strings.Join(files, ",\n") + "]\n"
	require.NoError(n.t, os.WriteFile(filepath.Join(n.dir, "spec.yaml"), []byte(text), 0o600))
}

func (n *node) try(files ...string) *report.Report {
	n.declare(append([]string(nil), files...))
	return n.command(func(e *env.Env) *report.Report {
		return runner.New(e).Apply(n.t.Context(), runner.ApplyOptions{AllowRelease: true}).Report()
	})
}

func (n *node) plan(files ...string) *report.Report {
	n.declare(append([]string(nil), files...))
	return n.ok(n.command(func(e *env.Env) *report.Report { return query.Plan(n.t.Context(), e, true).Report() }))
}

// apply also checks that the plan foretold the run, and that a second run has nothing to do.
func (n *node) apply(files ...string) *report.Report {
	planned := n.plan(files...)
	r := n.ok(n.try(files...))
	require.ElementsMatch(n.t, actions(planned), actions(r))
	require.Equal(n.t, report.Unchanged, n.ok(n.try(files...)).Result)
	return r
}

// refuses checks that the node is left as it was.
func (n *node) refuses(message string, files ...string) {
	before := n.snapshot()
	r := n.try(files...)
	require.NotNil(n.t, r.Error)
	require.Contains(n.t, r.Error.Message, message)
	require.Equal(n.t, before, n.snapshot())
}

func (n *node) rollBackTo(run int) {
	n.ok(n.command(func(e *env.Env) *report.Report {
		return runner.New(e).Rollback(n.t.Context(), rollback.Options{To: &run}).Report()
	}))
}

func (n *node) ok(r *report.Report) *report.Report {
	require.Nil(n.t, r.Error, "%+v", r.Error)
	return r
}

func actions(r *report.Report) []string {
	var list []string
	for _, change := range r.Changes {
		list = append(list, change.Action+" "+change.ID)
	}
	return list
}

func (n *node) printed(r *report.Report) string {
	data, err := json.Marshal(r)
	require.NoError(n.t, err)
	return string(data)
}

func (n *node) at(path string) string { return filepath.Join(n.root, path) }

func put(t require.TestingT, place, text string, mode fs.FileMode) {
	require.NoError(t, os.MkdirAll(filepath.Dir(place), 0o755))
	require.NoError(t, os.WriteFile(place, []byte(text), 0o600))
	require.NoError(t, os.Chmod(place, mode))
}

func (n *node) put(path, text string, mode fs.FileMode) { put(n.t, n.at(path), text, mode) }

func (n *node) link(path, target string) {
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.at(path)), 0o755))
	require.NoError(n.t, os.Symlink(target, n.at(path)))
}

// shows checks a path's mode as ls prints it, and its content or target.
func (n *node) shows(path, want string) {
	n.t.Helper()
	info, err := os.Lstat(n.at(path))
	require.NoError(n.t, err)
	text, _ := os.Readlink(n.at(path))
	if info.Mode().IsRegular() {
		data, err := os.ReadFile(n.at(path))
		require.NoError(n.t, err)
		text = string(data)
	}
	require.Equal(n.t, want, strings.TrimSpace(info.Mode().String()+" "+text), path)
}

func (n *node) snapshot() string { return tasktest.Tree(n.root)(n.t) }
