//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestGrowth takes a split spec of nearly the most tasks that are allowed through its life, and one of a tenth of that.
func TestGrowth(t *testing.T) {
	// A spec has at most 64 MiB.
	const lines = 3
	a, split := newArena(t), tools["nodectl-split"]
	for _, count := range []int{19_000, 190_000} {
		w := &files{node: a, texts: manyTexts(count, lines)}
		w.cleanNode(t, split)
		a.writeInputs(w.splitSpec())
		a.Write("/srv/checksums", w.checksums())
		report := func(what, command string) {
			s := a.measure(command)
			fmt.Printf("%d files, %s: %.1f s, %.0f MiB (target: 700 MiB)\n", count, what, s.took.Seconds(), s.mebibytes())
		}
		report("first apply", split.command)
		w.check(a, 0)
		changed := &files{texts: slices.Clone(w.texts[:filesPerFolder])}
		changed.texts[0].content = text(0, 1, lines)
		a.writeInputs(changed.splitSpec())
		report("one file changed", split.command)
		require.Equal(t, changed.texts[0].content, a.Sh("cat "+changed.texts[0].path)+"\n")
		report("rollback of that change", "nodectl rollback")
		w.check(a, 0)
		report("rollback of all", "nodectl rollback --to 0")
		a.Sh("test ! -e /srv/bench")
	}
}

func TestOneLargeFile(t *testing.T) {
	a := newArena(t)
	a.Sh("head -c 2G /dev/urandom > /srv/large")
	a.Write(nodectl.path(), "{apiVersion: nodectl/v1, files: [{path: /srv/bench/large, source: /srv/large}]}")
	s := a.measure(tools["nodectl"].command)
	a.Sh("cmp /srv/large /srv/bench/large")
	fmt.Printf("one file of 2 GiB: %.1f s, %.0f MiB\n", s.took.Seconds(), s.mebibytes())
}
