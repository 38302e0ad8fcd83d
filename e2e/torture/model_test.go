//go:build e2e

package torture

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/seeded"
)

var modelPaths = []string{"/top", "/a/1", "/a/2", "/a/deep/3", "/b/c/4"}

// tree maps a path to its mode and content. A path that is not there is absent.
type tree map[string]string

// model is what nodectl promises, with none of its machinery.
type model struct {
	binary, root string

	node tree
	// found is what each declared path held when it was taken on; "" is absent.
	found tree
	// specs are those that rollback goes back through. The last is in force.
	specs  []tree
	serial int
}

func (m *model) inForce() tree { return m.specs[len(m.specs)-1] }

func (m *model) become(spec tree) {
	for path, was := range m.found {
		if _, stays := spec[path]; !stays {
			m.node[path] = was
			delete(m.found, path)
		}
	}
	for path, want := range spec {
		if _, owned := m.found[path]; !owned {
			m.found[path] = m.node[path]
		}
		m.node[path] = want
	}
	maps.DeleteFunc(m.node, func(_, value string) bool { return value == "" })
}

// undone allows for repairs, which a failed change makes or not, and never takes back.
func (m *model) undone(t *rapid.T, spec tree) {
	seen := m.read(t)
	for path, want := range m.inForce() {
		if spec[path] == want && seen[path] == want {
			m.node[path] = want
		}
	}
}

func drawFile(t *rapid.T) string {
	return rapid.SampledFrom([]string{"644", "600", "755"}).Draw(t, "mode") + rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "content")
}

// drawSpec returns a spec that differs from all before it, and its text.
func (m *model) drawSpec(t *rapid.T) (tree, string) {
	m.serial++
	spec := tree{"/serial": "644" + strconv.Itoa(m.serial)}
	for _, path := range modelPaths {
		if rapid.Bool().Draw(t, path) {
			spec[path] = drawFile(t)
		}
	}
	text := "apiVersion: nodectl/v1\nfiles:\n"
	for _, path := range slices.Sorted(maps.Keys(spec)) {
		text += fmt.Sprintf("  - {path: %s, mode: %q, content: %q}\n", path, spec[path][:3], spec[path][3:])
	}
	return spec, text
}

// An owner is looked up when its step runs, so this fails after the others have been done.
const failingFile = "  - {path: /a/deep/bad, content: x, owner: nobody-at-all}\n"

func (m *model) nodectl(t *rapid.T, crashAt int, stdin string, args ...string) int {
	cmd := exec.CommandContext(t.Context(), m.binary, append([]string{"--root", m.root}, args...)...)
	cmd.Env, cmd.Stdin = []string{"NODECTL_CRASH_AT=" + strconv.Itoa(crashAt)}, strings.NewReader(stdin)
	output, _ := cmd.CombinedOutput()
	t.Logf("nodectl %v\n%s%s", args, stdin, output)
	return cmd.ProcessState.ExitCode()
}

// crashing runs a command that may die, and then resumes, which may die too, until nothing is open.
func (m *model) crashing(t *rapid.T, stdin string, args ...string) (crashed bool) {
	crashed = m.nodectl(t, rapid.IntRange(0, 30).Draw(t, "crash"), stdin, args...) < 0
	if crashed && m.nodectl(t, rapid.IntRange(0, 12).Draw(t, "again"), "", "resume") < 0 {
		require.Contains(t, []int{0, 1, 4}, m.nodectl(t, 0, "", "resume"))
	}
	return crashed
}

func (m *model) Apply(t *rapid.T) {
	spec, text := m.drawSpec(t)
	if crashed := m.crashing(t, text, "apply", "-f", "-"); !crashed || m.read(t)["/serial"] == spec["/serial"] {
		m.specs = append(m.specs, spec)
		m.become(spec)
	}
}

func (m *model) Fail(t *rapid.T) {
	spec, text := m.drawSpec(t)
	m.crashing(t, text+failingFile, "apply", "-f", "-")
	m.undone(t, spec)
}

func (m *model) Rollback(t *rapid.T) {
	if len(m.specs) == 1 {
		t.Skip()
	}
	earlier := m.specs[len(m.specs)-2]
	if crashed := m.crashing(t, "", "rollback"); !crashed || m.read(t)["/serial"] == earlier["/serial"] {
		m.specs = m.specs[:len(m.specs)-1]
		m.become(earlier)
	}
}

func (m *model) Reconcile(t *rapid.T) {
	if len(m.specs) == 1 {
		t.Skip()
	}
	m.crashing(t, "", "reconcile")
	require.Contains(t, []int{0, 6}, m.nodectl(t, 0, "", "reconcile"))
	m.become(m.inForce())
}

func (m *model) Drift(t *rapid.T) {
	path := rapid.SampledFrom(modelPaths).Draw(t, "path")
	place := filepath.Join(m.root, path)
	if rapid.Bool().Draw(t, "remove") {
		delete(m.node, path)
		require.NoError(t, os.RemoveAll(place))
		return
	}
	m.node[path] = drawFile(t)
	mode, _ := strconv.ParseUint(m.node[path][:3], 8, 32)
	require.NoError(t, os.MkdirAll(filepath.Dir(place), 0o755))
	require.NoError(t, os.WriteFile(place, []byte(m.node[path][3:]), 0o600))
	require.NoError(t, os.Chmod(place, fs.FileMode(mode)))
}

func (m *model) Check(t *rapid.T) { require.Equal(t, m.node, m.read(t)) }

func (m *model) read(t *rapid.T) tree {
	seen := tree{}
	require.NoError(t, filepath.Walk(m.root, func(place string, info fs.FileInfo, err error) error {
		path := strings.TrimPrefix(place, m.root)
		if err != nil || info.IsDir() || strings.HasPrefix(path, "/var/") {
			return err
		}
		data, err := os.ReadFile(place)
		seen[path] = fmt.Sprintf("%o%s", info.Mode().Perm(), data)
		return err
	}))
	return seen
}

func TestTheTreeFollowsTheModel(t *testing.T) {
	for name, value := range map[string]string{
		"rapid.checks": strconv.Itoa(rounds(t, 15)), "rapid.steps": "20",
	} {
		require.NoError(t, flag.Set(name, value))
	}
	binary := rig.Binary(t, "crashpoints")
	seeded.Check(t, func(rt *rapid.T) {
		m := &model{binary: binary, root: t.TempDir(), node: tree{}, found: tree{}, specs: []tree{{}}}
		rt.Repeat(rapid.StateMachineActions(m))
		require.Zero(rt, m.nodectl(rt, 0, "", "rollback", "--to", "0"))
		m.become(tree{})
		m.Check(rt)
		require.Zero(rt, m.nodectl(rt, 0, "", "verify"))
	})
}
