package state_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"nodectl/state"
)

var pageSize = os.Getpagesize()

// longLived has enough history for branch pages and overflow, and a task that was forgotten.
func longLived(t *testing.T) *node {
	n, spec := newNode(t, files{"file:/0": "the original"}), files{"file:/forgotten": "now the operator's"}
	for i := range 30 {
		spec[fmt.Sprint("file:/", i)] = "first"
	}
	n.apply(spec)
	for i := range 12 {
		if i == 6 {
			require.NoError(t, n.Append(state.Event{Note: &state.Note{Forget: []string{"file:/forgotten"}}}))
			delete(spec, "file:/forgotten")
		}
		spec[fmt.Sprint("file:/", i)] = "second"
		n.apply(spec)
	}
	return n
}

func records(tb testing.TB, fold *state.Fold) map[string]state.Record {
	all := map[string]state.Record{}
	for _, task := range fold.Tasks() {
		record, err := fold.Record(task)
		require.NoError(tb, err)
		all[task] = record
	}
	return all
}

// used returns how many pages of a database are in use or free.
func used(db []byte) int {
	return int(max(binary.NativeEndian.Uint64(db[56:]), binary.NativeEndian.Uint64(db[pageSize+56:])))
}

var harms = []struct {
	name string
	do   func(random *rand.Rand, db []byte) []byte
}{
	{"cut short", func(r *rand.Rand, db []byte) []byte { return db[:r.IntN(used(db)*pageSize)] }},
	{"a page zeroed", func(r *rand.Rand, db []byte) []byte { clear(somePage(r, db)); return db }},
	{"a page over another", func(r *rand.Rand, db []byte) []byte { copy(somePage(r, db), somePage(r, db)); return db }},
	{"a bit anywhere", func(r *rand.Rand, db []byte) []byte { return flip(r, db, somePage(r, db)) }},
	{"a bit in a page header", func(r *rand.Rand, db []byte) []byte { return flip(r, db, somePage(r, db)[:16]) }},
	{"a bit in an element", func(r *rand.Rand, db []byte) []byte { return flip(r, db, somePage(r, db)[16:80]) }},
	{"bits all over", func(r *rand.Rand, db []byte) []byte {
		for _, page := range [][]byte{somePage(r, db), somePage(r, db), somePage(r, db), somePage(r, db), somePage(r, db)} {
			flip(r, db, page[:512])
		}
		return db
	}},
	{"a branch that leads to itself", func(r *rand.Rand, db []byte) []byte {
		for {
			if page := somePage(r, db); binary.NativeEndian.Uint16(page[8:]) == 1 {
				copy(page[16+16*r.IntN(int(binary.NativeEndian.Uint16(page[10:])))+8:], page[:8])
				return db
			}
		}
	}},
}

func somePage(r *rand.Rand, db []byte) []byte { return db[r.IntN(used(db))*pageSize:][:pageSize] }

func flip(r *rand.Rand, db, part []byte) []byte {
	part[r.IntN(len(part))] ^= 1 << r.IntN(8)
	return db
}

// useEverything reads and writes as the commands do. Each must work, or name the repair.
func useEverything(n *node) (refused bool) {
	reader := n.reader()
	head, headErr := reader.Head()
	_, runsErr := reader.Runs(state.Query{})
	_, taskErr := reader.Runs(state.Query{Task: "file:/3"})
	_, atErr := reader.At(head.Seq)
	journal, err := reader.Lock(n.Context(), "the test", 0)
	if err == nil {
		err = journal.Append(state.Event{Note: &state.Note{Unpause: true}})
		require.NoError(n, journal.Close())
	}
	for _, err := range []error{headErr, runsErr, taskErr, atErr, err} {
		if err != nil {
			require.ErrorContains(n, err, "verify --repair")
			refused = true
		}
	}
	return refused
}

func TestAnyDamageIsNamedAndRepaired(t *testing.T) {
	sound := longLived(t)
	truth, outcomes := records(t, sound.Now()), map[string]int{}
	for seed := range 320 {
		harm := harms[seed%len(harms)]
		t.Run(fmt.Sprint(harm.name, " ", seed), func(t *testing.T) {
			n := sound.clone(t)
			n.edit(n.path("journal.db"), func(db []byte) []byte { return harm.do(rand.New(rand.NewPCG(uint64(seed), 0)), db) })
			refused := useEverything(n)
			damaged := n.tree("journal.db")[n.path("journal.db")]

			done := n.mend()

			require.True(t, done.Rebuilt || !refused, "a command saw damage that verify did not")
			if done.Rebuilt {
				kept, err := os.ReadFile(filepath.Join(done.KeptIn, "journal.db"))
				require.NoError(t, err)
				require.True(t, bytes.Equal([]byte(damaged), kept), "the damaged file is kept as it was")
			}
			known := records(t, n.open().Now())
			for task, record := range known {
				require.Equal(t, truth[task], record, "what is claimed of %s must be true", task)
			}
			require.True(t, len(known) == len(truth) || done.Disowned, "a task was given up in silence")
			require.Equal(t, sound.Now().LastRun, n.Now().LastRun)
			outcomes[fmt.Sprintf("rebuilt=%t lost=%t disowned=%t", done.Rebuilt, done.LostEvents > 0, done.Disowned)]++
		})
	}
	t.Log(outcomes)
	assert.Len(t, outcomes, 4, "the seeds reach harmless damage, whole recovery, lost events and lost ownership")
}

func (n *node) tamper(change func(tx *bolt.Tx) error) {
	n.release()
	db, err := bolt.Open(n.path("journal.db"), 0o600, nil)
	require.NoError(n, err)
	require.NoError(n, db.Update(change))
	require.NoError(n, db.Close())
}

// wipe destroys every copy of an event.
func (n *node) wipe(seq uint64) {
	n.release()
	n.edit(n.path("journal.db"), func(db []byte) []byte {
		return bytes.ReplaceAll(db, fmt.Appendf(nil, `{"seq":%d,"format"`, seq), fmt.Appendf(nil, `{"seq":%d,"formaT"`, seq))
	})
}
