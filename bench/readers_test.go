//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// TestReaders times the commands that only look, from the start of an apply of 2,000 files into its long last step.
func TestReaders(t *testing.T) {
	a := arena{rig.NewNode(t), t}
	a.Put(rig.Build(t, "./bench/measure"), "/usr/local/bin/measure")
	a.Write(rig.SpecPath, nodectlSpec(newWorkload(a.Node, "2k"))+`checks: [{name: slow, exec: [sleep, "10"]}]`)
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
