//go:build bench

// Package bench runs nodectl and its peers in turn on real systemd nodes. It
// fails if a tool leaves the wrong result, and only reports on speed.
//
// TOOLS, WORKLOADS (comma-separated) and ROUNDS choose what runs.
package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// workload is the work that every tool is given. Its revisions differ in one file.
type workload interface {
	// contenders are the tools that run unless TOOLS says otherwise.
	contenders() []string
	// cleanNode returns a node on which nothing of the work is done.
	cleanNode(t *testing.T, tl tool) arena
	// give puts a revision on the node, in the tool's own language.
	give(a arena, tl tool, revision int)
	// check fails unless the node has that revision.
	check(a arena, revision int)
	units() []string
}

func setting(name, otherwise string) []string {
	return strings.Split(cmp.Or(os.Getenv(name), otherwise), ",")
}

func TestCompare(t *testing.T) {
	shared := newArena(t, rig.Layer(installPeers))
	rounds, err := strconv.Atoi(setting("ROUNDS", "5")[0])
	require.NoError(t, err)
	results := table{}
	for _, name := range setting("WORKLOADS", "node,2k,20k,web") {
		var w workload = webHost{}
		if name != "web" {
			w = newFiles(shared, name)
		}
		for round := range rounds {
			for _, toolName := range setting("TOOLS", strings.Join(w.contenders(), ",")) {
				tl, known := tools[toolName]
				require.True(t, known, "no tool is called %q", toolName)
				if round == 0 || !tl.isSlow {
					t.Run(name+"/"+toolName, func(t *testing.T) { playRound(t, tl, w, results.of(name, toolName)) })
				}
			}
		}
	}
	results.print()
	fmt.Printf("binary: %s bytes (target: under 36,000,000)\n", shared.Sh("stat -c %s /usr/local/bin/nodectl"))
}

// playRound takes a tool from a clean node through the three phases.
func playRound(t *testing.T, tl tool, w workload, into *samples) {
	a := w.cleanNode(t, tl)
	invocations := func() []string {
		return strings.Fields(a.Sh("systemctl show -P InvocationID " + strings.Join(append(w.units(), "basic.target"), " ")))
	}
	run := func(p phase, revision, starts int) {
		before := invocations()
		into[p] = append(into[p], a.measure(tl.command))
		w.check(a, revision)
		for _, unit := range w.units() {
			a.Sh("systemctl is-active " + unit)
		}
		fresh := slices.DeleteFunc(invocations(), func(id string) bool { return slices.Contains(before, id) })
		require.Len(t, fresh, starts, "units started")
	}
	w.give(a, tl, 0)
	run(first, 0, len(w.units()))
	run(nothing, 0, 0)
	w.give(a, tl, 1)
	run(oneChanged, 1, min(len(w.units()), 1))
}
