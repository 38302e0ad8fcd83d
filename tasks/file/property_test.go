package file_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/output/report"
)

// randomFiles declares nothing under displaced, the found folders that an earlier spec has replaced, and adds to those.
func randomFiles(random *rand.Rand, displaced *[]string) []string {
	shapes := []string{
		"content: one", "content: two, mode: 600", "content: seed, ifMissing: true", "content: three, inPlace: true",
		"type: directory", "type: directory, mode: 700", "type: symlink, target: nowhere", "type: absent",
	}
	var files []string
	leaves := slices.Clone(*displaced)
	for _, path := range []string{"/a", "/a/b", "/a/b/c", "/a/d", "/n", "/n/o", "/n/o/p"} {
		if random.IntN(5) < 3 || slices.ContainsFunc(leaves, func(leaf string) bool { return strings.HasPrefix(path, leaf+"/") }) {
			continue
		}
		shape := shapes[random.IntN(len(shapes))]
		if !strings.Contains(shape, "directory") {
			if leaves = append(leaves, path); path == "/a" || path == "/a/b" {
				*displaced = append(*displaced, path)
			}
		}
		files = append(files, fmt.Sprintf("path: %s, %s, replace: %t, onRemove: release", path, shape, random.IntN(3) > 0))
	}
	return files
}

// Whatever specs came between, a run is all or nothing, and a rollback brings back the node as a run left it.
func TestRandomSpecsAndRollbacks(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			n, random := newNode(t), rand.New(rand.NewPCG(seed, 0))
			n.put("/a/b/c", "found", 0o640)
			n.put("/a/theirs", "theirs", 0o644)
			n.link("/a/d", "theirs")
			runs, left := []int{0}, map[int]string{0: n.snapshot()}
			var displaced []string
			gaveUpAFolder := false
			for range 6 {
				files, before := randomFiles(random, &displaced), n.snapshot()
				r := n.try(files...)
				t.Log(r.Result, r.Error, files, actions(r))
				gaveUpAFolder = gaveUpAFolder || strings.Contains(n.printed(r), "it is left in place")
				if r.Error != nil {
					require.True(t, r.Harmless || r.Result == report.RolledBack)
					require.Equal(t, before, n.snapshot())
					continue
				}
				require.Empty(t, actions(n.plan(files...)))
				if r.Run != nil {
					runs, left[*r.Run] = append(runs, *r.Run), n.snapshot()
				}
			}
			for _, run := range []int{runs[random.IntN(len(runs))], 0} {
				t.Log("rollback to", run, "of", runs)
				n.rollBackTo(run)
				// A rollback does not take away again what a release has put back in a folder.
				require.Subset(t, strings.Split(n.snapshot(), "\n"), strings.Split(left[run], "\n"))
			}
			if !gaveUpAFolder {
				require.Equal(t, left[0], n.snapshot())
			}
		})
	}
}
