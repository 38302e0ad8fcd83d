//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/statetest"
)

// TestReaders times the commands that only look, from the start of an apply of 2,000 files into its long last step.
func TestReaders(t *testing.T) {
	a := newArena(t)
	a.Write(rig.SpecPath, newFiles(a, "2k").nodectlSpec()+`checks: [{name: slow, exec: [sleep, "10"]}]`)
	took := map[string][]time.Duration{}
	commands := []string{"plan", "status", "history"}
	apply := a.Start("nodectl", "apply")
	for apply.Running() {
		for _, command := range commands {
			took[command] = append(took[command], a.measure("nodectl "+command).took)
		}
	}
	require.NoError(t, apply.Wait().Err())
	for _, command := range commands {
		fmt.Printf("%s during an apply: slowest of %d calls %s\n", command, len(took[command]), slices.Max(took[command]).Round(time.Millisecond))
	}
}

// TestLongHistory times the whole commands, in turn on a short and on a long history.
func TestLongHistory(t *testing.T) {
	run := func(root string, args ...string) sample {
		cmd := exec.CommandContext(t.Context(), rig.Binary(t), append(args, "--root", root)...)
		cmd.Stdin = strings.NewReader("{apiVersion: nodectl/v1, files: [{path: /a, content: a}]}")
		began := time.Now()
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return sample{took: time.Since(began)}
	}
	grown := func(runs int) string {
		root := t.TempDir()
		run(root, "apply", "-f", "-")
		require.NoError(t, os.Remove(root+"/a"))
		run(root, "apply")
		statetest.Grow(t, root+"/var/lib/nodectl", runs)
		run(root, "history", strconv.Itoa(runs))
		return root
	}
	short, long := grown(10), grown(10_000)
	for _, command := range []string{"history -n 20", "status"} {
		var few, many samples
		for range 101 {
			few[first] = append(few[first], run(short, strings.Fields(command)...))
			many[first] = append(many[first], run(long, strings.Fields(command)...))
		}
		a, b := few.median(first), many.median(first)
		fmt.Printf("%s: %s with 10 runs, %s with 10,000 (target: twice at most, %s)\n", command, a.Round(10*time.Microsecond), b.Round(10*time.Microsecond), verdict(b <= 2*a))
	}
}
