package content

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMuchContentLeavesMemoryOnceItIsStored(t *testing.T) {
	s, much := New(t.TempDir()), strings.Repeat("x", worthUnloading)
	little, unstored := s.Add([]byte("little")), s.Add([]byte("unstored"))
	require.NoError(t, s.Persist(t.Context(), []Digest{little}))
	require.NoError(t, s.Persist(t.Context(), []Digest{s.Add([]byte(much))}))

	assert.Len(t, s.memory, 2)
	assert.Contains(t, s.memory, unstored)
	require.NoError(t, read(t, s, much))
}

func TestOnlyTheOffersOfStoredContentAreForgotten(t *testing.T) {
	s := New(t.TempDir())
	stored := s.Add([]byte("stored"))
	for _, text := range []string{"stored", "offered", "stored"} {
		s.Offer(sum(text), serving(text, text, false))
	}
	require.NoError(t, s.Persist(t.Context(), []Digest{stored}))

	assert.Empty(t, s.sources(stored))
	require.NoError(t, read(t, s, "offered"))
}
