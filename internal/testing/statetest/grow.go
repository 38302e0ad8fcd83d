// Package statetest makes long histories for tests and benchmarks.
package statetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/state"
)

// Grow repeats the newest run of a state folder until there are total runs.
// That run should be a repair, which leaves the node as it found the spec.
func Grow(tb testing.TB, dir string, total int) {
	tb.Helper()
	journal, err := state.NewReader(dir).Lock(tb.Context(), tb.Name(), 0)
	require.NoError(tb, err)
	defer journal.Close()
	latest := journal.Now().Latest
	require.NotNil(tb, latest, "there is no run to repeat")

	var pattern, batch []state.Event
	require.NoError(tb, journal.Events(latest.First, latest.Last, func(e *state.Event, _ string) error {
		pattern = append(pattern, *e)
		return nil
	}))
	for number := latest.Number + 1; number <= total; number++ {
		for _, e := range pattern {
			e.Time = e.Time.Add(time.Duration(number-latest.Number) * time.Millisecond)
			if e.Began != nil {
				e.Began = new(*e.Began)
				e.Began.Number = number
			}
			batch = append(batch, e)
		}
		if len(batch) >= 2000 || number == total {
			require.NoError(tb, journal.Append(batch...))
			batch = nil
		}
	}
}
