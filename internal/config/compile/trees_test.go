package compile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/testing/tartest"
	"nodectl/tasks"
	"nodectl/tasks/file"
	"nodectl/tasks/tasktest"
)

const (
	treeA = "- {path: /local, type: directory, source: a.tar, extract: true, restarts: [a], onChange: [[reload-a]]}\n"
	treeB = "- {path: /local, type: directory, source: b.tar, extract: true, restarts: [b], mode: 750}\n"
)

// compiledFiles is what some entries of `files` compile to, beside the archives a.tar, b.tar and dotted.tar.
type compiledFiles struct {
	byID     map[tasks.ID]tasks.Task
	host     *host.Host
	warnings []string
	err      error
}

func compileFiles(t *testing.T, entries string) compiledFiles {
	t.Helper()
	h, base := tasktest.NewHost(t), t.TempDir()
	h.Diagnostics = &host.Diagnostics{}
	for name, items := range map[string][]tartest.Item{
		"a.tar":      {tartest.File("bin/a", "a"), tartest.File("LICENSE", "of a"), tartest.File("same", "same"), tartest.File("doc/en/a", "doc")},
		"b.tar":      {tartest.File("bin/b", "b"), tartest.File("LICENSE", "of b"), tartest.File("same", "same")},
		"dotted.tar": {tartest.File("./v1/bin/a", "a"), tartest.File("./v1/README", "readme")},
	} {
		require.NoError(t, os.WriteFile(filepath.Join(base, name), tartest.Tar(t, items...), 0o600))
	}
	s, _, err := compile.Format().Read([]spec.Input{{Name: "s.yaml", Base: base, Data: []byte("apiVersion: nodectl/v1\nfiles:\n" + entries)}}, spec.Options{})
	require.NoError(t, err)
	root := rootfs.New(h)
	fetcher := fetch.New(h, root)
	t.Cleanup(fetcher.Close)
	set, err := compile.Tasks(t.Context(), h, root, fetcher, s)
	c := compiledFiles{byID: map[tasks.ID]tasks.Task{}, host: h, warnings: h.Diagnostics.TakeWarnings(), err: err}
	for _, task := range set {
		c.byID[task.ID] = task
	}
	return c
}

// describe returns the mode, content and notices of a path's task, or nothing if it has none.
func (c compiledFiles) describe(t *testing.T, path string) string {
	t.Helper()
	require.NoError(t, c.err)
	task, found := c.byID[file.ID(path)]
	if !found {
		return ""
	}
	want, text := task.Want.(*file.Desired), "-"
	if want.Mode != nil {
		text = fmt.Sprintf("%o", *want.Mode)
	}
	if want.Digest != "" {
		data, err := c.host.Content.Read(t.Context(), want.Digest, 100)
		require.NoError(t, err)
		text += " " + string(data)
	}
	for _, notice := range task.Notify {
		text += " >" + notice.Target.Name()
	}
	return text
}

func TestTreesInOneFolderMerge(t *testing.T) {
	c := compileFiles(t, treeA+treeB+"- {path: /later, after: [file:/local]}")
	assert.Equal(t, "755 a >a.service >/local/", c.describe(t, "/local/bin/a"))
	assert.Equal(t, "755 b >b.service", c.describe(t, "/local/bin/b"))
	assert.Equal(t, "755 of b >b.service", c.describe(t, "/local/LICENSE"))
	assert.Equal(t, "750 >a.service >b.service >/local/", c.describe(t, "/local"))
	assert.Subset(t, c.byID["file:/local/"].After, []tasks.ID{"file:/local/bin/a", "file:/local/bin/b"})
	assert.Equal(t, []string{"s.yaml:4:3: this tree and an earlier one have different files at /local/LICENSE; this one's are used"}, c.warnings)

	c = compileFiles(t, "- {path: /local, type: directory, mode: 700}\n"+treeA+"- {path: /local/doc, type: directory, source: b.tar, extract: true}")
	assert.Equal(t, "700 >a.service >/local/", c.describe(t, "/local"))
	assert.Equal(t, "755 b", c.describe(t, "/local/doc/bin/b"))
	assert.Empty(t, c.warnings)

	require.ErrorContains(t, compileFiles(t, treeB+"- {path: /local, type: directory, mode: 700}").err, "make them agree")
	assert.ErrorContains(t, compileFiles(t, treeB+"- {path: /local, content: a}").err, "file:/local is declared here and at")
}

func TestADeclaredPathWinsOverAMember(t *testing.T) {
	c := compileFiles(t, treeA+treeB+`- {path: /local/LICENSE, content: mine, after: [file:/local]}
- {path: /local/bin/a, mode: 700}
- {path: /local/doc, type: absent}
certificates: [{name: ca, type: ca, cert: /local/same, key: /local/key}]`)
	assert.Equal(t, "- mine", c.describe(t, "/local/LICENSE"))
	assert.Equal(t, "700 a >a.service >/local/", c.describe(t, "/local/bin/a"), "an entry without content takes the member's")
	assert.Empty(t, c.describe(t, "/local/doc/en/a"))
	assert.Empty(t, c.describe(t, "/local/same"))
	assert.Empty(t, c.warnings)

	c = compileFiles(t, treeA+"- {path: /local/doc, type: symlink, target: /srv}")
	assert.Empty(t, c.describe(t, "/local/doc/en/a"))
	assert.Equal(t, []string{"s.yaml:3:3: this tree is written without /local/doc/en/a: a folder above is declared as a file or a symlink"}, c.warnings)

	assert.ErrorContains(t, compileFiles(t, treeA+"- {path: /local/doc, mode: 700}").err, "file:/local/doc is declared here and at")
}

func TestACountMeantForTarDrawsAWarning(t *testing.T) {
	const entry = "- {path: /app, type: directory, source: dotted.tar, extract: true, stripComponents: %d}"
	c := compileFiles(t, fmt.Sprintf(entry, 1))
	assert.Equal(t, "755 readme", c.describe(t, "/app/README"))
	assert.Empty(t, c.warnings)

	c = compileFiles(t, fmt.Sprintf(entry, 2))
	require.Len(t, c.warnings, 1)
	assert.Contains(t, c.warnings[0], "for the result of `tar --strip-components=2`, give 1")
}
