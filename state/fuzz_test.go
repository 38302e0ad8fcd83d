package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzEvents takes one event to a line. Each gets a right hash and its place on
// the chain, so that the fuzzer reaches the fold behind the parser.
func FuzzEvents(f *testing.F) {
	const state = `{"data":{},"content":["00"]}`
	f.Add([]byte(`{"began":{"number":1,"mode":"change","spec":{"identity":"a","tasks":"b"},"trial":"2026-01-05T10:00:00Z"},` +
		`"intents":[{"task":"t","before":` + state + `,"after":` + state + `,"found":` + state + `}],"owed":[{"target":"s"}],"paying":["s"]}
{"outcomes":[{"step":0}],"paid":[{"target":"s","action":"restart"}],"committed":true,"ended":{"result":"applied"}}
{"began":{"number":2,"back":{"seq":0}},"released":[{"task":"t"}],"adopted":[{"task":"u","seen":` + state + `}]}
{"undoing":{"message":"m"},"ended":{"result":"failed","failures":[{"task":"t","message":"m"}]}}
{"note":{"forget":["t"],"pause":{"user":"u"}}}`))
	f.Add([]byte(`{"note":{"recovery":{"gap":true,"hash":"x"}}}
{"restored":[{"step":3}]}
{"note":{"recovery":{"head":{"lastRun":4},"records":{"t":{"tenures":[{"since":1,"found":` + state + `}],"last":` + state + `}}}}}`))
	f.Fuzz(func(t *testing.T, lines []byte) {
		_, _, _ = decodeEvent(lines)
		_, _ = decodeRecord(lines)
		_ = unsealJSON(headKey, seal(headKey, lines), &Head{})

		p, derived := newReplay(), newTables()
		for line := range bytes.Lines(lines) {
			sum := sha256.Sum256(line)
			e, hash, err := decodeEvent(append(sum[:], line...))
			if err != nil {
				return
			}
			e.Seq, e.Prev = p.Seq+1, p.Hash
			run, err := p.add(e, hash)
			if err != nil {
				return
			}
			if putRun(derived.bucket, p.Fold, run) != nil || putFold(derived.bucket, p.Fold) != nil {
				return
			}
			for task, stored := range derived[string(ownedBucket)] {
				record, err := unseal([]byte(task), stored)
				require.NoError(t, err)
				require.True(t, json.Valid(record[1:]))
			}
			require.Len(t, derived[string(ownedBucket)], len(p.records))
		}
	})
}
