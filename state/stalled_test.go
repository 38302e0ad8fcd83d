package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
)

func TestAStoppedReaderBlocksNoRun(t *testing.T) {
	reader := NewReader(t.TempDir())
	journal, err := reader.Lock(t.Context(), "test", 0)
	require.NoError(t, err)
	defer journal.Close()
	pause := func(message string) Event {
		return Event{Time: time.Now(), Note: &Note{Pause: &Pause{Message: message}}}
	}
	require.NoError(t, journal.Append(pause("before")))

	// This holds the database as `history` does if it is stopped in the middle of a read.
	stopped, err := bolt.Open(reader.db.path(), 0o600, &bolt.Options{ReadOnly: true})
	require.NoError(t, err)
	defer stopped.Close()
	read, err := stopped.Begin(false)
	require.NoError(t, err)

	require.NoError(t, journal.Append(pause("during")))
	head, err := reader.Head()
	require.NoError(t, err)
	assert.Equal(t, "during", head.Pause.Message)

	assert.Equal(t, 1, read.Bucket(eventsBucket).Stats().KeyN, "the reader goes on with what it saw")
	require.NoError(t, read.Rollback())
	require.NoError(t, reader.Events(1, 2, func(*Event, string) error { return nil }))
}
