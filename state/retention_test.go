package state_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/storage/content"
	"nodectl/state"
)

func version(i int) files {
	return files{"file:/conf": fmt.Sprintf("conf <%d>", i), "file:/big": strings.Repeat(fmt.Sprintf("big <%d>", i), 10_000)}
}

func TestRetentionKeepsTheLastSpecsAndWhatWasFound(t *testing.T) {
	found := files{"file:/conf": "the original", "file:/once": "given back"}
	n := newNode(t, found)
	n.apply(files{"file:/once": "borrowed"})
	ends := map[int]uint64{}
	for i := 1; i <= 6; i++ {
		ends[i] = n.apply(version(i))
	}
	events := n.Now().Seq

	collected := n.collect(state.Retention{KeepSpecs: 3, Compact: true})

	assert.Equal(t, 3, collected.Specs)
	assert.Positive(t, collected.Freed)
	for i, end := range ends {
		assert.Equal(t, i > 3, n.retained(end), "spec %d", i)
		assert.Equal(t, i > 3, n.holding(fmt.Sprintf("conf <%d>", i)) != "", "spec %d", i)
		assert.Equal(t, i > 3, n.stored(version(i)["file:/big"]), "spec %d", i)
	}
	assert.True(t, n.stored("given back"))
	verdict := n.verify("")
	assert.Empty(t, verdict.Findings, "what retention dropped is not lost")
	assert.Equal(t, events, verdict.Events)

	n.open().rollback(ends[4])
	assert.Equal(t, version(4)["file:/conf"], n.disk["file:/conf"])
	require.True(t, n.retained(0))
	n.rollback(0)
	assert.Equal(t, found, n.disk)
}

func TestRetentionWalksOnlyWhenEnoughHasAged(t *testing.T) {
	n := newNode(t, nil)
	var walked []int
	for i := 1; i <= 31; i++ {
		n.apply(files{"file:/conf": fmt.Sprint(i)})
		if n.collect(state.Retention{}).Walked {
			walked = append(walked, i)
		}
	}
	assert.Equal(t, []int{25, 30}, walked)
}

func TestRunsWithNothingToDoWriteNothing(t *testing.T) {
	n := newNode(t, nil)
	n.apply(version(1))
	n.collect(state.Retention{})
	before := n.tree("")
	for range 1000 {
		n.reopen()
		require.False(t, n.collect(state.Retention{}).Walked)
	}
	assert.True(t, maps.Equal(before, n.tree("")))
}

func TestRenewalsAndDriftUnderOneSpecStayBounded(t *testing.T) {
	n := newNode(t, nil)
	keep := state.Retention{KeepRuns: 25}
	previous := n.apply(files{"file:/conf": "earlier"})
	first := n.apply(files{"file:/conf": "wanted", "cert:app": "cert 0"})
	n.disk["file:/conf"] = "first edit"
	firstRepair := n.repair("file:/conf", "wanted")
	firstRenewal := n.repair("cert:app", "cert 1")
	for day := 2; day <= 365; day++ {
		if day%2 == 0 {
			n.repair("cert:app", fmt.Sprint("cert ", day))
		} else {
			n.disk["file:/conf"] = fmt.Sprint("edit ", day)
			n.repair("file:/conf", "wanted")
		}
		n.collect(keep)
		packs, err := os.ReadDir(n.path("content", "packs"))
		require.NoError(t, err)
		require.LessOrEqual(t, len(packs), 32)
	}
	assert.True(t, n.stored("edit 365"))
	assert.False(t, n.stored("first edit"))
	assert.False(t, n.retained(firstRenewal))
	for _, seq := range []uint64{previous, first, firstRepair} {
		require.True(t, n.retained(seq))
		n.target(seq)
	}
	verdict := n.verify("")
	assert.Empty(t, verdict.Findings)
	assert.Less(t, verdict.Pieces, 2*25+12)
}

func TestRetentionSparesWhatIsUnderWay(t *testing.T) {
	tightest := state.Retention{KeepSpecs: 1, KeepRuns: 1, Compact: true}
	for name, begin := range map[string]func(n *node) (returnsTo uint64){
		"a trial": func(n *node) uint64 {
			r := n.change(version(9))
			r.first.Began.Trial = epoch
			r.start().finish()
			return n.Now().Trial.Before
		},
		"a failure left in place": func(n *node) uint64 {
			n.change(version(9)).start()
			require.NoError(n, n.Append(state.Event{Outcomes: []state.Outcome{{}}, Ended: &state.Ended{Result: state.Failed}}))
			n.repair("file:/conf", "renewed")
			return n.Now().Seq
		},
		"an open run":      func(n *node) uint64 { return n.change(version(9)).start().Now().OpenAt - 1 },
		"an open rollback": func(n *node) uint64 { n.planRollback(n.Now().InForce.Before).start(); return n.Now().InForce.Before },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, nil)
			old := n.apply(version(1))
			n.apply(version(2))
			n.apply(version(3))
			target := begin(n)
			n.collect(tightest)
			assert.False(t, n.retained(old))
			require.True(t, n.retained(target))
			n.target(target)
			assert.Equal(t, name != "an open rollback", n.stored(version(9)["file:/big"]))
			assert.Empty(t, n.verify("").Findings)
		})
	}
}

// Whatever happens, what Retained promises can be read, and the last specs are promised.
func TestRetentionKeepsItsPromises(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		found := files{"file:/0": "found 0", "file:/1": "found 1"}
		n, keep := newNode(t, found), state.Retention{KeepSpecs: 2 + random.IntN(3), KeepRuns: 2 + random.IntN(8)}
		disks := map[uint64]files{0: found}
		for step := range 40 {
			task := fmt.Sprint("file:/", random.IntN(4))
			switch back, choice := uint64(random.IntN(step+1))*2, random.IntN(4); {
			case choice == 0 && n.Now().Owns(task):
				n.repair(task, fmt.Sprint("renewed ", step))
			case choice == 1 && n.retained(back):
				n.rollback(back)
				require.Equal(t, disks[back], n.disk, "seed %d", seed)
			default:
				n.apply(files{task: fmt.Sprint(random.IntN(9)), "file:/2": "constant"})
				if n.Now().InForce.Run == n.Now().LastRun {
					n.collect(keep)
					require.True(t, n.retained(n.Now().InForce.Before), "seed %d: the spec before is kept", seed)
				}
			}
			disks[n.Now().Seq] = maps.Clone(n.disk)
			n.collect(keep)
		}
		for seq := range disks {
			if n.retained(seq) {
				n.target(seq)
			}
		}
		n.rollback(0)
		assert.Equal(t, found, n.disk, "seed %d", seed)
		assert.Empty(t, n.verify("").Findings, "seed %d", seed)
	}
}

func TestRetentionDropsNothingOnAGuess(t *testing.T) {
	n := newNode(t, nil)
	n.apply(version(1))
	n.apply(version(2))
	before := n.tree("content")
	_, err := n.Collect(t.Context(), state.Retention{KeepSpecs: 1, Compact: true, Needs: func(content.Digest) ([]content.Digest, error) {
		return nil, errors.New("unknown kind")
	}})
	require.ErrorContains(t, err, "unknown kind")
	assert.True(t, maps.Equal(before, n.tree("content")))
}

func TestACrashWhileDroppingLosesNothing(t *testing.T) {
	n := newNode(t, files{"file:/conf": "the original"})
	for i := 1; i <= 4; i++ {
		n.apply(version(i))
	}
	keep, before := state.Retention{KeepSpecs: 2, Compact: true}, n.tree("content")
	n.collect(keep)
	after := n.tree("content")
	// This is the folder as a kill leaves it after the new pack is written.
	before[n.path(".tmp-1")], before[n.path("content", "packs", ".tmp-2")], before[n.path("content", "blobs", ".tmp-3")] = "", "", ""
	for path, data := range before {
		require.NoError(t, os.WriteFile(path, []byte(data), 0o600))
	}
	assert.Empty(t, n.verify("").Findings)

	n.open().collect(keep)

	assert.Len(t, n.tree("content"), len(after))
	assert.NoFileExists(t, n.path(".tmp-1"))
	assert.Empty(t, n.verify("").Findings)
}

func TestReadersOutliveACollection(t *testing.T) {
	n := newNode(t, nil)
	for i := 1; i <= 3; i++ {
		n.apply(version(i))
	}
	reader := n.reader()
	read := func(i int) error {
		_, err := reader.Content().Read(t.Context(), content.Sum([]byte(version(i)["file:/conf"])), 100)
		return err
	}
	require.NoError(t, read(1))
	n.collect(state.Retention{KeepSpecs: 1, Compact: true})
	require.NoError(t, read(3), "it has moved to another pack")
	require.ErrorIs(t, read(1), content.ErrMissing)
	runs, err := reader.Runs(state.Query{Task: "file:/conf"})
	require.NoError(t, err)
	assert.Len(t, runs, 3)
}

func TestCompactionShrinksTheDatabase(t *testing.T) {
	n, many := newNode(t, nil), files{}
	for i := range 2000 {
		many[fmt.Sprint("file:/", i)] = "text"
	}
	n.apply(many)
	n.rollback(0)
	collected := n.collect(state.Retention{Compact: true})
	assert.Less(t, collected.DatabaseAfter, collected.DatabaseBefore)
	n.apply(version(1))
	assert.Empty(t, n.verify("").Findings)
}
