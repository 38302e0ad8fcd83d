//go:build e2e

package torture

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/histories"
)

// campaign plays the histories of consecutive seeds. It goes on after a failure, and reports them by kind.
type campaign struct {
	options histories.Options
	// isDone says whether enough has been played.
	isDone func(played int, tally map[string]int) bool
	// shrinks is false where a history is slow to play, or does not fail the same way twice.
	shrinks bool

	mutex  sync.Mutex
	played int
	tally  map[string]int
	// seeds has those that failed, and examples the shortest failure, for each kind.
	seeds    map[string][]int
	examples map[string]example
}

type example struct {
	*histories.Failure
	seed int
}

func (c *campaign) run(t *testing.T, workers int, newPlayground func(*testing.T) playground) {
	c.tally, c.seeds, c.examples = map[string]int{}, map[string][]int{}, map[string]example{}
	first := setting(t, "MODEL_SEED", 1)
	t.Run("workers", func(t *testing.T) {
		for worker := range workers {
			t.Run(strconv.Itoa(worker), func(t *testing.T) {
				t.Parallel()
				ground := newPlayground(t)
				for n, more := c.next(); more; n, more = c.next() {
					tally := map[string]int{}
					failure := histories.Play(ground.cleanSite(), histories.Generate(uint64(first+n), c.options), tally)
					c.add(first+n, failure, tally)
				}
			})
		}
	})
	if c.shrinks && len(c.examples) > 0 {
		c.shrink(newPlayground(t))
	}
	c.report(t)
}

func (c *campaign) next() (n int, more bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.isDone(c.played, c.tally) {
		return 0, false
	}
	c.played++
	return c.played - 1, true
}

func (c *campaign) add(seed int, failure *histories.Failure, tally map[string]int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for event, count := range tally {
		c.tally[event] += count
	}
	if failure == nil {
		return
	}
	c.seeds[failure.Kind] = append(c.seeds[failure.Kind], seed)
	if shortest, ok := c.examples[failure.Kind]; !ok || len(failure.Transcript) < len(shortest.Transcript) {
		c.examples[failure.Kind] = example{failure, seed}
	}
}

func (c *campaign) shrink(ground playground) {
	for kind, shortest := range c.examples {
		histories.Shrink(histories.Generate(uint64(shortest.seed), c.options), func(smaller histories.History) bool {
			failure := histories.Play(ground.cleanSite(), smaller, map[string]int{})
			if failure == nil || failure.Kind != kind {
				return false
			}
			c.examples[kind] = example{failure, shortest.seed}
			return true
		})
	}
}

func (c *campaign) report(t *testing.T) {
	const seedsShown = 12
	var summary strings.Builder
	for _, event := range slices.Sorted(maps.Keys(c.tally)) {
		fmt.Fprintf(&summary, "%7d %s\n", c.tally[event], event)
	}
	failed := 0
	for _, kind := range slices.Sorted(maps.Keys(c.seeds)) {
		seeds, shortest := slices.Sorted(slices.Values(c.seeds[kind])), c.examples[kind]
		failed += len(seeds)
		fmt.Fprintf(&summary, "%7d FAILED: %s; seeds %v\n", len(seeds), kind, seeds[:min(seedsShown, len(seeds))])
		// The transcript is printed without the test's indentation, so that it can be pasted into bash.
		fmt.Printf("\n# %s, seed %d: %s\n%s\n# %s\n", t.Name(), shortest.seed, kind,
			shortest.Transcript, strings.ReplaceAll(strings.TrimSpace(shortest.Detail), "\n", "\n# "))
		t.Fail()
	}
	t.Logf("%d histories, of which %d failed\n%s", c.played, failed, &summary)
}

func playing(count int) func(int, map[string]int) bool {
	return func(played int, _ map[string]int) bool { return played >= count }
}

// To replay a failure, set MODEL_SEED to its seed and MODEL_HISTORIES to 1. Or paste its transcript
// into bash, with NODECTL set to a binary that was built with the tag crashpoints.
func TestTheTreeFollowsTheModel(t *testing.T) {
	t.Parallel()
	c := &campaign{isDone: playing(setting(t, "MODEL_HISTORIES", 300)), shrinks: setting(t, "MODEL_SHRINK", 1) == 1}
	c.run(t, runtime.NumCPU(), func(t *testing.T) playground {
		dir := memoryDir(t)
		return newOffline(t, rig.Binary(t, "crashpoints"), dir+"/root", dir+"/state").inBatches()
	})
	if c.played >= 100 {
		// An apply may be refused, so a nodectl that refused them all would pass every check.
		assert.Greater(t, c.tally["apply with exit 0"], c.played)
		assert.Greater(t, c.tally["rollbacks held to the exact tree"], c.played/3)
	}
}

// A run splits a wave only if it changes thousands of files. Here each file gets a wave of its own.
// To replay a transcript, export that limit too.
func TestTheTreeFollowsTheModelInSplitWaves(t *testing.T) {
	t.Parallel()
	c := &campaign{isDone: playing(setting(t, "MODEL_SPLIT_HISTORIES", 100)), shrinks: setting(t, "MODEL_SHRINK", 1) == 1}
	c.run(t, runtime.NumCPU(), func(t *testing.T) playground {
		dir := memoryDir(t)
		ground := newOffline(t, rig.Binary(t, "crashpoints"), dir+"/root", dir+"/state")
		ground.env = []string{"NODECTL_WAVE_LIMIT=1"}
		return ground.inBatches()
	})
}

// Each of these seeds is the one in thousands that meets a rare case, so the quick share would miss it.
func TestRareHistoriesFollowTheModel(t *testing.T) {
	t.Parallel()
	dir := memoryDir(t)
	ground := newOffline(t, rig.Binary(t, "crashpoints"), dir+"/root", dir+"/state").inBatches()
	for seed, name := range map[uint64]string{
		3246:  "a crash between the removal of the presets and that of their folder",
		7554:  "a folder that was made on the way to a forgotten file",
		9346:  "a resumed run whose new symlink leads to a folder",
		15244: "a forgotten file in a folder that the rollback would remove",
		50090: "a failed run that had only given back a symlink, which stays as a parent",
		55125: "a repair through a symlink that is repointed in mid-run",
	} {
		if failure := histories.Play(ground.cleanSite(), histories.Generate(seed, histories.Options{}), map[string]int{}); failure != nil {
			t.Errorf("%s: %s\n%s\n%s", name, failure.Kind, failure.Transcript, failure.Detail)
		}
	}
}

// Here specs mount one folder or another over the files' parent. MODEL_MOUNT_HISTORIES sets the count.
func TestTheTreeFollowsTheModelUnderMounts(t *testing.T) {
	t.Parallel()
	c := &campaign{options: histories.Options{Mounts: true}, isDone: playing(setting(t, "MODEL_MOUNT_HISTORIES", 4))}
	c.run(t, 1, func(t *testing.T) playground { return newMounting(t) })
}
