package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A rollback of this many files is planned a wave at a time, and its folders apart from their files.
func TestARollbackOfSeveralWavesIsForeseenAsItHappens(t *testing.T) {
	const files, perFolder = 8500, 500
	root, spec := t.TempDir(), filepath.Join(t.TempDir(), "spec.yaml")
	nodectl := func(args ...string) string {
		var output strings.Builder
		require.Equal(t, exitOK, run(t.Context(), append(args, "--root", root), strings.NewReader(""), &output, &output), output.String())
		return output.String()
	}
	var text strings.Builder
	text.WriteString("apiVersion: nodectl/v1\nfiles:\n")
	for i := range files / perFolder {
		fmt.Fprintf(&text, "  - {path: /srv/d%02d, type: directory}\n", i)
	}
	for i := range files {
		fmt.Fprintf(&text, "  - {path: /srv/d%02d/f%04d, content: ours}\n", i/perFolder, i)
	}
	require.NoError(t, os.WriteFile(spec, []byte(text.String()), 0o600))
	nodectl("apply", "-f", spec)
	edited := "/srv/d10/f5000"
	require.NoError(t, os.WriteFile(filepath.Join(root, edited), []byte("edited"), 0o600))

	for _, output := range []string{nodectl("rollback", "--to", "0", "--dry-run"), nodectl("rollback", "--to", "0")} {
		assert.Equal(t, files+files/perFolder, strings.Count(output, "- file:/srv/d"), "paths that go")
		assert.NotContains(t, output, "the folder holds")
		assert.Contains(t, output, "data that nodectl did not write")
	}
	assert.NoDirExists(t, filepath.Join(root, "srv"))
	assert.Equal(t, "edited", nodectl("show", "2", edited, "--before"))
}
