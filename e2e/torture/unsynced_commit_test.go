//go:build e2e

package torture

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A run can be killed after it has written a commit and before it has synced it. No crash point lies inside bbolt,
// so the test makes that state itself: the disk has the older journal, and the page cache the newer one.
func TestWhatAResumeFindsOutlastsAPowerCut(t *testing.T) {
	t.Parallel()
	d := newOnDisks(t, "ext4", true)
	d.cleanSite()
	database, witness := d.state+"/journal.db", d.state+"/witness"
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return data
	}
	overwrite := func(path string, data []byte) {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = file.Write(data)
		require.NoError(t, err)
		require.NoError(t, file.Close())
	}
	succeed := func(args ...string) string {
		result := d.nodectl(args...)
		require.Zero(t, result.Exit, result.Stderr)
		return result.Stdout
	}
	apply := func(content string) {
		spec := d.specs + "/spec.yaml"
		require.NoError(t, os.WriteFile(spec, []byte("{apiVersion: nodectl/v1, files: [{path: /m/f, content: "+content+"}]}"), 0o600))
		succeed("apply", "-f", spec, "-m", "write "+content)
	}

	apply("old")
	olderDatabase, olderWitness := read(database), read(witness)
	apply("new")
	newerDatabase := read(database)
	overwrite(database, olderDatabase)
	overwrite(witness, olderWitness)
	d.journal.sync()
	overwrite(database, newerDatabase)

	succeed("resume")
	d.cutPower(func() {})
	assert.Contains(t, succeed("history", "-o", "json"), "write new")
}
