package importer_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/control/importer"
	"nodectl/internal/control/runner"
	"nodectl/tasks/tasktest"
)

func open(t *testing.T, root string, text []byte) *env.Env {
	e := env.New(env.Options{Root: root, StateDir: t.TempDir(), Sources: []string{"-"}, Stdin: text, Log: zerolog.Nop(), Now: time.Now})
	t.Cleanup(e.Close)
	return e
}

func TestApplyingAnImportChangesNothing(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"etc/app/plain":                                "visible\n",
		"etc/app/empty":                                "",
		"etc/app/odd ${name}: #x":                      "  lead\r\n\ttab ${var} $${var} \x1b\u2028\ufeff\n\n\n",
		"etc/app/no":                                   "no",
		"etc/app/binary ${name}":                       "hunter\x00",
		"etc/app/latin1":                               "hunter\xe9",
		"etc/app/large":                                strings.Repeat("hunter", 100_000),
		"etc/app/key":                                  "-----BEGIN PRIVATE KEY-----hunter",
		"etc/app/private":                              "hunter",
		"etc/app/closed/inside":                        "hunter",
		"etc/app/line\nbreak":                          "",
		"etc/systemd/system/a.service":                 "[Service]\nExecStart=/bin/a ${ARGS}\n[Install]\nWantedBy=multi-user.target",
		"etc/systemd/system/a.service.d/.x":            "",
		"usr/lib/systemd/system/b.service":             "[Service]\nExecStart=/bin/hunter\n",
		"etc/systemd/system/b.service.d/override.conf": "[Service]\nNice=1\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	require.NoError(t, os.Chmod(root+"/etc/app/private", 0o640))
	require.NoError(t, os.Chmod(root+"/etc/app/closed", 0o700))
	require.NoError(t, os.Symlink("/${nowhere}", root+"/etc/app/link"))
	require.NoError(t, syscall.Mkfifo(root+"/etc/app/pipe", 0o600))
	before := tasktest.Tree(root)(t)

	for _, asJSON := range []bool{false, true} {
		parts := open(t, root, nil).Parts
		s, err := importer.Import(t.Context(), parts, []string{"/etc/app/", "/etc/app/plain", "a", "b.service", "/etc/systemd"}, nil)
		require.NoError(t, err)
		require.Len(t, parts.Host.Diagnostics.TakeWarnings(), 2)
		var text bytes.Buffer
		require.NoError(t, spec.Render(&text, s, spec.RenderOptions{ShowSecrets: true, JSON: asJSON}))
		require.NotContains(t, text.String(), "hunter")
		require.Contains(t, text.String(), "visible")
		require.Contains(t, text.String(), "Nice=1")

		report := runner.New(open(t, root, text.Bytes())).Apply(t.Context(), runner.ApplyOptions{}).Report()
		require.Nil(t, report.Error, "%+v\n%s", report.Error, &text)
		require.Empty(t, report.Changes)
		require.Equal(t, before, tasktest.Tree(root)(t))
	}
}

func TestASpecNeverHoldsItself(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(root+"/etc/nodectl", 0o755))
	for _, name := range []string{"/etc/hosts", "/etc/out.yaml", "/etc/nodectl/node.yaml"} {
		require.NoError(t, os.WriteFile(root+name, nil, 0o644))
	}
	output, err := os.Stat(root + "/etc/out.yaml")
	require.NoError(t, err)

	parts := open(t, root, nil).Parts
	s, err := importer.Import(t.Context(), parts, []string{"/etc"}, output)
	require.NoError(t, err)
	require.Len(t, s.Files, 2)
	require.Equal(t, "/etc/hosts", s.Files[1].Path)
	require.ElementsMatch(t, []string{
		`"/etc/nodectl" is passed over: a spec that held its own folder would undo every edit to it`,
		`"/etc/out.yaml" is passed over: the spec is being written to it`,
	}, parts.Host.Diagnostics.TakeWarnings())
}

func TestEveryBadArgumentIsNamed(t *testing.T) {
	_, err := importer.Import(t.Context(), open(t, t.TempDir(), nil).Parts, []string{"/nosuch", "hosts", "a b", "etc/x", "/"}, nil)
	require.EqualError(t, err, `cannot import /nosuch: it does not exist
cannot import hosts: there is no such unit; a path needs a slash, as in ./name
cannot import a b: it is no unit's name; a path needs a slash, as in ./name
cannot import etc/x: under --root, give the absolute path that it has inside the root
cannot import /: name the folders in it that are to be managed`)
}
