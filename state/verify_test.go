package state_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"nodectl/state"
)

func key(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func TestVerifyFindsTampering(t *testing.T) {
	sound := longLived(t)
	last := sound.Now().Seq
	get := func(tx *bolt.Tx, bucket string, key []byte) []byte {
		return bytes.Clone(tx.Bucket([]byte(bucket)).Get(key))
	}
	put := func(tx *bolt.Tx, bucket string, key, value []byte) error {
		return tx.Bucket([]byte(bucket)).Put(key, value)
	}
	drop := func(bucket string, key []byte) func(*bolt.Tx) error {
		return func(tx *bolt.Tx) error { return tx.Bucket([]byte(bucket)).Delete(key) }
	}
	forge := func(seq uint64, from, to string) func(*bolt.Tx) error {
		return func(tx *bolt.Tx) error {
			body := bytes.Replace(get(tx, "events", key(seq))[sha256.Size:], []byte(from), []byte(to), 1)
			sum := sha256.Sum256(body)
			return put(tx, "events", key(seq), append(sum[:], body...))
		}
	}
	for name, row := range map[string]struct {
		change func(*bolt.Tx) error
		says   string
	}{
		"an altered event": {func(tx *bolt.Tx) error {
			return put(tx, "events", key(3), bytes.Replace(get(tx, "events", key(3)), []byte("root"), []byte("toor"), 1))
		}, "event 3: it does not match its hash"},
		"an altered event, hashed anew": {forge(3, "root", "toor"), "event 4 does not follow event 3"},
		"the last event, hashed anew":   {forge(last, "applied", "failed"), "is not the one that was recorded"},
		"a dropped event":               {drop("events", key(5)), "event 5: it is missing"},
		"a dropped last event":          {drop("events", key(last)), "and had reached event"},
		"two events swapped": {func(tx *bolt.Tx) error {
			third, fifth := get(tx, "events", key(3)), get(tx, "events", key(5))
			return errors.Join(put(tx, "events", key(3), fifth), put(tx, "events", key(5), third))
		}, "event 5 stands where event 3 should"},
		"a dropped record": {drop("owned", []byte("file:/1")), `bucket "owned" has 29 entries`},
		"a dropped run":    {drop("runs", key(2)), `bucket "runs" has 12 entries`},
		"an added record":  {func(tx *bolt.Tx) error { return put(tx, "owned", []byte("file:/etc"), []byte("x")) }, `"file:/etc" in the bucket "owned"`},
		"a dropped bucket": {func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte("events")) }, `bucket "events" is missing`},
	} {
		t.Run(name, func(t *testing.T) {
			n := sound.clone(t)
			n.tamper(row.change)
			before := n.tree("")

			verdict := n.verify("")

			assert.True(t, verdict.Damaged())
			assert.Contains(t, messages(verdict), row.says)
			assert.Contains(t, messages(verdict), "-> nodectl verify --repair")
			assert.True(t, maps.Equal(before, n.tree("")), "verify changes nothing")
			n.mend()
			assert.Equal(t, records(t, sound.Now()), records(t, n.open().Now()))
		})
	}
}

func TestVerifyHoldsTheChainAgainstAHashKeptElsewhere(t *testing.T) {
	n, other := newNode(t, nil), newNode(t, nil)
	n.apply(version(1))
	early := n.Now().Hash
	n.apply(version(2))
	n.apply(version(3))
	late := n.Now().Hash
	other.apply(version(2))

	verdict := n.verify(early[:16])
	assert.Empty(t, verdict.Findings)
	assert.Equal(t, uint64(2), verdict.HeadAt)
	assert.Contains(t, messages(other.verify(early)), "is not on the chain")

	n.wipe(3)
	n.mend()
	assert.False(t, n.verify(early).Damaged(), "it lies before the gap")
	assert.Contains(t, messages(n.verify(late)), "is on the chain, but cannot vouch for event 3")

	sealed := n.verify("").Head
	assert.False(t, n.verify(sealed).Damaged(), "the repair's own event vouches for all that was saved")
	n.wipe(1)
	n.mend()
	assert.Contains(t, messages(n.verify(sealed)), "cannot vouch")
}

func TestASoundOrAbsentJournalIsLeftAlone(t *testing.T) {
	n := longLived(t)
	before := n.tree("")
	assert.Zero(t, *n.mend())
	assert.True(t, maps.Equal(before, n.tree("")))

	absent := &node{TB: t, dir: filepath.Join(t.TempDir(), "absent")}
	assert.Zero(t, *absent.mend())
	assert.NoDirExists(t, absent.dir)
}

func TestALostEventCostsNoOwnership(t *testing.T) {
	n := longLived(t)
	truth := records(t, n.Now())
	n.wipe(5)
	require.NoError(t, os.Mkdir(n.path("cache"), 0o700))

	done := n.mend()

	assert.Equal(t, 1, done.LostEvents)
	assert.NoDirExists(t, n.path("cache"))
	assert.Equal(t, "warning: event 5 could not be saved by an earlier repair -> ", messages(n.verify("")))
	assert.Equal(t, truth, records(t, n.open().Now()))
	assert.Nil(t, n.Now().Pause)
	runs, err := n.Runs(state.Query{})
	require.NoError(t, err)
	assert.Len(t, runs, 12, "all but the run that began with it")
	_, err = n.At(8)
	require.ErrorContains(t, err, "lost to damage")

	n.rollback(4)
	n.collect(state.Retention{KeepSpecs: 1, Compact: true})
	n.wipe(9)
	n.mend()
	n.open().rollback(0)
	assert.Equal(t, "the original", n.disk["file:/0"])
	assert.False(t, n.verify("").Damaged())
}

func TestWithOwnershipUnknownNothingIsDeleted(t *testing.T) {
	for name, lose := range map[string]func(n *node, older []byte){
		"deleted": func(n *node, _ []byte) { require.NoError(n, os.Remove(n.path("journal.db"))) },
		"emptied": func(n *node, _ []byte) { require.NoError(n, os.Truncate(n.path("journal.db"), 0)) },
		"zeroed":  func(n *node, _ []byte) { n.edit(n.path("journal.db"), func(db []byte) []byte { clear(db); return db }) },
		"an older copy put back": func(n *node, older []byte) {
			n.edit(n.path("journal.db"), func([]byte) []byte { return older })
		},
		"deleted with its witness": func(n *node, _ []byte) {
			require.NoError(n, errors.Join(os.Remove(n.path("journal.db")), os.Remove(n.path("witness"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, files{"file:/conf": "the original"})
			n.apply(files{"file:/conf": "managed", "file:/data": "created"})
			older := n.tree("journal.db")[n.path("journal.db")]
			require.NoError(t, n.Append(state.Event{Note: &state.Note{Forget: []string{"file:/data"}}}))
			disk := maps.Clone(n.disk)
			n.release()
			lose(n, []byte(older))
			assert.True(t, useEverything(n))

			done := n.mend()

			assert.True(t, done.Disowned)
			assert.Empty(t, n.open().Now().Tasks())
			assert.NotNil(t, n.Now().Pause)
			assert.Zero(t, n.Now().InForce)
			n.apply(files{"file:/conf": "managed"})
			n.rollback(0)
			assert.Equal(t, disk, n.disk)
			n.collect(state.Retention{KeepSpecs: 1, Compact: true})
			aside, err := filepath.Glob(filepath.Join(done.KeptIn, "packs", "*"))
			require.NoError(t, err)
			require.Len(t, aside, 1)
			pack, err := os.ReadFile(aside[0])
			require.NoError(t, err)
			assert.Contains(t, string(pack), "the original")
			assert.False(t, n.verify("").Damaged())
		})
	}
}

func TestRepairAndAnOpenRun(t *testing.T) {
	interrupted := func() *node {
		n := newNode(t, nil)
		n.apply(version(1))
		n.change(version(2)).start()
		require.NoError(t, n.Append(state.Event{Outcomes: []state.Outcome{{}}, Owed: []state.Debt{{Target: "service:a", Verb: "restart"}}}))
		return n
	}

	n := interrupted()
	n.wipe(1)
	n.mend()
	require.NotNil(t, n.open().Now().Open, "a whole run can still be resumed")
	assert.Len(t, n.Now().Open.Steps, 2)
	require.NoError(t, n.Append(state.Event{Committed: true, Ended: &state.Ended{Result: state.Applied}}))
	assert.False(t, n.verify("").Damaged())

	n = interrupted()
	n.wipe(3)
	assert.Contains(t, n.mend().Paused, "run 2 was interrupted")
	assert.Nil(t, n.open().Now().Open)
	assert.NotNil(t, n.Now().Stray)
	assert.Len(t, n.Now().Debts, 1, "the restart is still owed")

	n = interrupted()
	require.NoError(t, os.Remove(n.path("content", "blobs", string(n.Now().Open.Spec.Tasks))))
	n.mend()
	assert.Nil(t, n.open().Now().Open)
	assert.Equal(t, state.Failed, n.Now().Latest.Result)
}

func TestDamagedContentIsSetAsideAndStoredAgain(t *testing.T) {
	n := newNode(t, files{"file:/conf": "the original"})
	n.apply(version(1))
	for _, text := range []string{"conf <1>", "big <1>"} {
		n.edit(n.holding(text), func(data []byte) []byte { return bytes.Replace(data, []byte("<1>"), []byte("<!>"), 1) })
	}
	found := messages(n.verify(""))
	assert.Contains(t, found, "damage in 2 files")
	assert.Contains(t, found, "damage: lost 2 pieces of content (file:/big, file:/conf)")

	done := n.mend()

	assert.Equal(t, 2, done.LostContent)
	assert.Contains(t, messages(n.verify("")), "warning: lost 2 pieces")
	assert.Len(t, n.tree("damaged"), 2)
	assert.True(t, n.stored("the original"), "it shared the damaged pack")

	// A run with nothing to do only comes across the content.
	n.open().change(version(1))
	n.collect(state.Retention{})
	assert.Empty(t, n.verify("").Findings)
	require.NoError(t, os.Remove(n.holding("big <1>")))
	assert.True(t, n.verify("").Damaged(), "a second loss is news")
}

func TestALostSpecInForceIsGivenUp(t *testing.T) {
	n := newNode(t, nil)
	n.apply(version(1))
	truth := records(t, n.Now())
	require.NoError(t, os.RemoveAll(n.path("content")))

	assert.NotEmpty(t, n.mend().Paused)

	assert.Zero(t, n.open().Now().InForce.Spec)
	assert.Equal(t, truth, records(t, n.Now()))
	n.collect(state.Retention{Compact: true})
	n.apply(version(1))
	n.collect(state.Retention{})
	assert.Empty(t, n.verify("").Findings)
}

func TestADamagedHorizonStopsRetention(t *testing.T) {
	n := newNode(t, nil)
	old := n.apply(version(1))
	n.apply(version(2))
	n.collect(state.Retention{KeepSpecs: 1, Compact: true})
	n.edit(n.path("retention"), func(data []byte) []byte { return data[:len(data)-1] })

	_, err := n.Collect(t.Context(), state.Retention{Needs: n.needs})
	require.ErrorContains(t, err, "verify --repair")
	_, err = n.Retained(old)
	require.ErrorContains(t, err, "verify --repair")
	n.mend()
	assert.Contains(t, messages(n.verify("")), "some earlier runs cannot be rolled back to")
}
