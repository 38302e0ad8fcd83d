//go:build bench

package bench

import (
	"fmt"
	"testing"
)

// TestGrowth applies and rolls back a split spec of nearly the most tasks that are allowed, and one of a tenth of that.
func TestGrowth(t *testing.T) {
	// A spec has at most 64 MiB.
	const lines = 3
	a, split := newArena(t), tools["nodectl-split"]
	for _, count := range []int{19_000, 190_000} {
		w := &files{node: a, texts: manyTexts(count, lines)}
		w.cleanNode(t, split)
		a.writeInputs(w.splitSpec())
		a.Write("/srv/checksums", w.checksums())
		applied := a.measure(split.command)
		w.check(a, 0)
		rolledBack := a.measure("nodectl rollback --to 0")
		a.Sh("test ! -e /srv/bench")
		fmt.Printf("%d files: apply %.1f s, %.0f MiB; rollback %.1f s, %.0f MiB (target: 700 MiB)\n",
			count, applied.took.Seconds(), applied.mebibytes(), rolledBack.took.Seconds(), rolledBack.mebibytes())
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
