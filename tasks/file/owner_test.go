package file_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
	"nodectl/tasks/file"
	"nodectl/tasks/tasktest"
)

// caseWithOwnerAndCommand is a file whose owner can be withheld, and whose onChange counts its runs.
func caseWithOwnerAndCommand(t *testing.T) tasktest.Case {
	h, runs := tasktest.NewHost(t), filepath.Join(t.TempDir(), "runs")
	// Commands run only on a live host. Paths still resolve inside the root.
	h.Offline = false
	passwd := filepath.Join(h.Root, "etc/passwd")
	require.NoError(t, os.Mkdir(filepath.Dir(passwd), 0o755))
	addUser := func() {
		require.NoError(t, os.WriteFile(passwd, fmt.Appendf(nil, "not-yet-made:x:%d:0::/:\n", os.Getuid()), 0o644))
	}
	addUser()
	newKind := func() tasks.Kind { return file.New(h, rootfs.New(h)) }
	return tasktest.Case{
		Kind: newKind(), NewKind: newKind, Host: h, ID: file.ID("/x"), Snapshot: tasktest.Tree(h.Root),
		Want: &file.Desired{
			Type: rootfs.File, Digest: h.Content.Add([]byte("new")), Owner: "not-yet-made",
			Validate: []string{"test", "-s", "{}"}, OnChange: [][]string{{"sh", "-c", `echo >>"$0"`, runs}},
		},
		Withhold: func(t *testing.T) func() {
			require.NoError(t, os.Remove(passwd))
			return addUser
		},
		Restart: &tasktest.Restart{Verb: tasks.Run, Count: func(*testing.T) int {
			lines, _ := os.ReadFile(runs)
			return len(lines)
		}},
	}
}

func TestConformanceWithAnOwnerAndACommand(t *testing.T) { tasktest.Run(t, caseWithOwnerAndCommand) }

func TestAnOwnerNotYetMadeIsShownByName(t *testing.T) {
	c := caseWithOwnerAndCommand(t)
	c.Withhold(t)
	seen := c.Kind.Observe(t.Context(), []tasks.Subject{{ID: c.ID, Want: c.Want, Past: tasktest.Past{}}})[0]
	require.NoError(t, seen.Err)

	change, err := c.Want.Diff(tasks.Situation{ID: c.ID, Observed: seen.State, Past: tasktest.Past{}})

	require.NoError(t, err)
	assert.Contains(t, change.Reason, `user "not-yet-made" does not exist yet`)
	assert.Contains(t, change.To.View().Fields, tasks.Field{Name: "owner", Value: fmt.Sprint("not-yet-made:", os.Getegid())})
}
