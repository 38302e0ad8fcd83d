package compile_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// compilePaths compiles as validate does, beside a folder "site" that holds bin/run.
func compilePaths(t *testing.T, text string) (tasks.Set, error) {
	h, base := tasktest.NewHost(t), t.TempDir()
	h.NoNetwork = true
	require.NoError(t, os.MkdirAll(filepath.Join(base, "site/bin"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(base, "site/bin/run"), nil, 0o755))
	s, _, err := compile.Format().Read([]spec.Input{{Name: "s.yaml", Base: base, Data: []byte("apiVersion: nodectl/v1" + text)}}, spec.Options{})
	require.NoError(t, err)
	fs := rootfs.New(h)
	fetcher := fetch.New(h, fs)
	t.Cleanup(fetcher.Close)
	return compile.Tasks(t.Context(), h, fs, fetcher, s)
}

func TestPathsAreOrderedWithoutBeingTold(t *testing.T) {
	set, err := compilePaths(t, `
files:
- {path: /data/sub/f, validate: [check, "{}"], onChange: [[/opt/current/bin/run]]}
- {path: /data/sub/old, type: absent}
- {path: /nowhere/old, type: absent}
- {path: /usr/local/bin/check, validate: [check, "{}"]}
- {path: /opt/current, type: symlink, target: site}
- {path: /opt/current/extra}
- {path: /opt/site, type: directory, source: site, onChange: [[reload]]}
- {path: /later, after: [file:/opt/site]}
- {path: /scratch, type: directory, mode: 700}
mounts:
- {path: /data, type: tmpfs}
- {path: /scratch, type: tmpfs}
`)
	require.NoError(t, err)
	byID := map[tasks.ID]tasks.Task{}
	for _, task := range set {
		byID[task.ID] = task
	}
	for id, after := range map[tasks.ID][]tasks.ID{
		"file:/data/sub":            {"file:/data", "mount:/data"},
		"file:/data/sub/f":          {"file:/data/sub", "file:/usr/local/bin/check"},
		"file:/data/sub/old":        {"file:/data/sub"},
		"file:/nowhere/old":         nil,
		"file:/usr/local/bin/check": {"file:/usr/local/bin"},
		"file:/opt/current/extra":   {"file:/opt/current", "file:/opt/site"},
		"file:/opt/site/":           {"file:/opt/site", "file:/opt/site/bin", "file:/opt/site/bin/run"},
		"file:/later":               {"file:/opt/site/"},
		"file:/scratch":             {"mount:/scratch"},
	} {
		require.Contains(t, byID, id)
		require.ElementsMatch(t, after, byID[id].After, id)
	}
	require.Contains(t, byID["mount:/data"].After, tasks.ID("file:/data"))
	require.Equal(t, []tasks.ID{"file:/opt/current", "file:/opt/site/bin/run"}, byID["file:/data/sub/f"].PayAfter)
	require.Equal(t, []tasks.Notice{{Target: "file:/opt/site/", Verb: tasks.Run}}, byID["file:/opt/site/bin/run"].Notify)
	require.True(t, byID["file:/data/sub"].Implicit && byID["file:/nowhere/old"].Keep)
	require.NotContains(t, byID, tasks.ID("file:/nowhere"))
}

func TestPathsThatClashNameBothPlaces(t *testing.T) {
	_, err := compilePaths(t, `
files:
- {path: /file}
- {path: /file/deep/x}
- {path: /gone, type: absent}
- {path: /gone/x}
- {path: /site, type: directory, source: site}
- {path: /site/bin}
- {path: /link, type: symlink, target: /real}
- {path: /link/x}
- {path: /real/x}
- {path: /ca.key}
- {path: /lost, source: nosuch}
certificates:
- {name: ca, type: ca, commonName: ca, cert: /ca.crt, key: /ca.key}
`)
	for _, problem := range []string{
		`s.yaml:4:3: /file/deep lies under /file, which is declared a file at s.yaml:3:3`,
		`s.yaml:6:3: /gone/x lies under /gone, which is declared absent at s.yaml:5:3`,
		`s.yaml:7:3: file:/site/bin is declared here and at s.yaml:8:3`,
		`s.yaml:10:3: a declared symlink makes /link/x the same path as /real/x, declared at s.yaml:11:3`,
		`s.yaml:15:3: /ca.key is written by cert:ca here and by file:/ca.key at s.yaml:12:3`,
		`/lost: cannot`,
	} {
		require.ErrorContains(t, err, problem)
	}
}

func TestRemoteSourcesArePassedOverWithoutTheNetwork(t *testing.T) {
	const remote = "source: 'https://127.0.0.1:1/a.tgz', sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
	set, err := compilePaths(t, `
files:
- {path: /plain, `+remote+`}
- {path: /member, member: a, `+remote+`}
- {path: /tree, type: directory, extract: true, `+remote+`}
- {path: /later, after: [file:/tree/bin/a]}
`)
	require.NoError(t, err)
	plain := slices.IndexFunc(set, func(task tasks.Task) bool { return task.ID == "file:/plain" })
	require.Len(t, set[plain].Want.Content(), 1)
}
