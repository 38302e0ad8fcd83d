package migrations_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/control/rollback"
	"nodectl/internal/control/runner"
	"nodectl/internal/output/report"
	"nodectl/migrations"
	"nodectl/state"
	"nodectl/tasks/tasktest"
)

// Every format has a fixture, made by testdata/make-fixture.sh, that every later version must work with.
func TestEveryFormatOpensVerifiesAndRollsBack(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the fixtures are little-endian")
	}
	for format := 1; format <= migrations.Current(); format++ {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			dir := t.TempDir()
			out, err := exec.Command("tar", "-xpzf", fmt.Sprintf("testdata/format-%d.tar.gz", format), "-C", dir).CombinedOutput()
			require.NoError(t, err, "%s", out)
			useFixture(t, dir)
		})
	}
}

func useFixture(t *testing.T, dir string) {
	ctx, root, stateDir := t.Context(), filepath.Join(dir, "node"), filepath.Join(dir, "state")
	require.NoError(t, os.Rename(filepath.Join(root, "var/lib/nodectl"), stateDir))
	require.NoError(t, os.RemoveAll(filepath.Join(root, "var")))
	command := func() *env.Env {
		e := env.New(env.Options{Root: root, StateDir: stateDir, Now: time.Now})
		t.Cleanup(e.Close)
		return e
	}
	verify := func() {
		e := command()
		verdict, err := e.Reader.Verify(ctx, state.Inspection{Needs: query.Needs(ctx, e)})
		require.NoError(t, err)
		require.Empty(t, verdict.Findings)
	}

	journal, err := command().Lock(ctx, nil)
	require.NoError(t, err, "taking the lock migrates")
	require.NoError(t, journal.Close())
	verify()
	for number := 1; number <= 6; number++ {
		run, err := query.Run(ctx, command(), number, query.HistoryOptions{Diffs: true})
		require.NoError(t, err)
		assert.NotEmpty(t, run.Changes, "run %d", number)
	}
	for _, number := range []int{5, 3, 0} {
		r := runner.New(command()).Rollback(ctx, rollback.Options{To: &number}).Report()
		require.Equal(t, report.Applied, r.Result, "%+v", r.Error)
		assert.Equal(t, tasktest.Tree(filepath.Join(dir, fmt.Sprint("after-", number)))(t), tasktest.Tree(root)(t), "run %d", number)
	}
	verify()
}
