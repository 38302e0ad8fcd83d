package content

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var large = strings.Repeat("x", packedLimit+1)

func sum(text string) Digest { return Sum([]byte(text)) }

func serving(name, text string, remote bool) Source {
	return Source{Name: name, Remote: remote, Open: func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(text)), nil
	}}
}

// store persists texts as one run would.
func store(t *testing.T, dir string, texts ...string) {
	s, digests := New(dir), []Digest{}
	for _, text := range texts {
		digests = append(digests, s.Add([]byte(text)))
	}
	require.NoError(t, s.Persist(t.Context(), digests))
}

func read(t *testing.T, s *Store, text string) error {
	data, err := s.Read(t.Context(), sum(text), math.MaxInt64)
	if err == nil {
		require.Equal(t, text, string(data))
	}
	return err
}

func filesIn(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	require.NoError(t, err)
	return paths
}

func TestContentSurvivesTheProcess(t *testing.T) {
	dir, texts := t.TempDir(), []string{"", "small", "small", large[1:], large}
	store(t, dir, texts...)
	store(t, dir, texts...)
	for _, text := range texts {
		require.NoError(t, read(t, New(dir), text))
	}
	assert.Len(t, filesIn(t, dir), 2, "one pack and one large file")
	require.ErrorIs(t, read(t, New(dir), "other"), ErrMissing)
	_, err := New(dir).Read(t.Context(), sum("small"), 4)
	require.ErrorIs(t, err, ErrTooLarge)
	_, err = New(dir).Open(t.Context(), "")
	require.ErrorIs(t, err, ErrMissing)
}

func TestOnlyPersistWritesOrDownloads(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "content")
	s := New(dir)
	s.Add([]byte("added"))
	s.Offer(sum("local"), serving("a file", "local", false))
	s.Offer(sum("remote"), serving("a URL", "remote", true))
	require.NoError(t, errors.Join(read(t, s, "added"), read(t, s, "local")))
	require.ErrorIs(t, read(t, s, "remote"), ErrMissing)
	assert.NoDirExists(t, dir)

	require.NoError(t, s.Persist(t.Context(), []Digest{sum("remote")}))
	require.NoError(t, read(t, s, "remote"))
}

func TestEveryMirrorIsTriedAndNamed(t *testing.T) {
	dir := t.TempDir()
	s := New(dir)
	s.Offer(sum(large), serving("first", large+"!", true))
	s.Offer(sum(large), serving("second", "short", true))

	err := s.Persist(t.Context(), []Digest{s.Add([]byte("small")), sum(large)})

	var failure *FetchError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, sum(large), failure.Digest)
	require.EqualError(t, failure, "first does not have the expected checksum\nsecond does not have the expected checksum")
	assert.Empty(t, filesIn(t, dir))

	s.Offer(sum(large), serving("third", large, true))
	require.NoError(t, s.Persist(t.Context(), []Digest{sum(large)}))
}

func TestRestockTakesOnlyWhatIsAtHand(t *testing.T) {
	dir := t.TempDir()
	s := New(dir)
	s.Offer(sum("local"), serving("a file", "local", false))
	s.Offer(sum("moved"), serving("a file", "since edited", false))
	s.Offer(sum("remote"), serving("a URL", "remote", true))
	left, err := s.Restock(t.Context(), []Digest{sum("local"), sum("moved"), sum("remote")})
	require.NoError(t, err)
	assert.Equal(t, []Digest{sum("moved"), sum("remote")}, left)
	require.NoError(t, read(t, New(dir), "local"))
}

func TestDamageAtAnyByteOfAPackIsFound(t *testing.T) {
	texts := []string{"one", "two"}
	for at := range len("onetwo") + 2*entrySize + countSize {
		if at > 8 && at%6 != 0 && at < 74 {
			continue
		}
		dir := t.TempDir()
		store(t, dir, texts...)
		path := filesIn(t, dir)[0]
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		data[at] ^= 0x40
		require.NoError(t, os.WriteFile(path, data, 0o600))

		s := New(dir)
		err = errors.Join(read(t, s, "one"), read(t, s, "two"))
		require.Error(t, err, "byte %d", at)
		require.NotContains(t, err.Error(), filepath.Base(path))
		_, err = s.Sweep(t.Context(), func(Digest) bool { return true })
		require.NoError(t, err)
		inventory, err := s.Check(t.Context())
		require.NoError(t, err)
		require.Equal(t, 1, inventory.Damaged(), "byte %d", at)

		aside := t.TempDir()
		require.NoError(t, s.SetAside(inventory, aside))
		kept, err := os.ReadFile(filesIn(t, aside)[0])
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, kept))
		for _, text := range texts {
			require.Equal(t, inventory.Sound[sum(text)], read(t, s, text) == nil, "byte %d", at)
		}
		store(t, dir, texts...)
		require.NoError(t, errors.Join(read(t, New(dir), "one"), read(t, New(dir), "two")))
	}
}

func TestSweepingTwiceKeepsThePackItWrote(t *testing.T) {
	dir := t.TempDir()
	store(t, dir, "kept", "dropped", large)
	for _, want := range []Swept{{Pieces: 2, Bytes: int64(len("dropped") + len(large))}, {}} {
		swept, err := New(dir).Sweep(t.Context(), func(d Digest) bool { return d == sum("kept") })
		require.NoError(t, err)
		assert.Equal(t, want, swept)
		require.NoError(t, read(t, New(dir), "kept"))
		require.ErrorIs(t, read(t, New(dir), "dropped"), ErrMissing)
	}
}

func TestSmallPacksAreMergedOnceThereAreMany(t *testing.T) {
	dir := t.TempDir()
	for i := 1; i <= maxSmallPacks; i++ {
		store(t, dir, fmt.Sprint(i))
		require.Len(t, filesIn(t, dir), i)
		require.NoError(t, New(dir).Tidy(t.Context()))
	}
	assert.Len(t, filesIn(t, dir), 1)
	for i := 1; i <= maxSmallPacks; i++ {
		require.NoError(t, read(t, New(dir), fmt.Sprint(i)))
	}
}
