package fetch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/testing/tartest"
)

func cached(t *testing.T, state string) []string {
	t.Helper()
	files, err := filepath.Glob(state + "/cache/archives/*")
	require.NoError(t, err)
	return files
}

func (c *command) member(source Source, name string) Entry {
	c.t.Helper()
	entry, err := c.Member(c.t.Context(), source, name)
	require.NoError(c.t, err)
	return entry
}

func TestOnlySaveCacheWrites(t *testing.T) {
	state, scratch := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	_, source := publish(t, "a.tgz", tartest.Binaries(t, "a"))
	c := newCommand(t, state)
	assert.Equal(t, "binary a", c.content(c.member(source, "a").Digest))
	for _, dir := range []string{state, scratch} {
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
	require.NoError(t, c.SaveCache())
	assert.Len(t, cached(t, state), 2)
}

func TestCachedArchiveIsNeitherDownloadedNorOpened(t *testing.T) {
	state := t.TempDir()
	web, source := publish(t, "a.tgz", tartest.Binaries(t, "a", "b", "not-utf8-\xff"))
	first := newCommand(t, state)
	first.host.NoNetwork = true
	_, err := first.Member(t.Context(), source, "a")
	require.ErrorIs(t, err, ErrNoNetwork)

	first = newCommand(t, state)
	want, err := first.Extract(t.Context(), source, 0)
	require.NoError(t, err)
	require.NoError(t, first.SaveCache())

	second := newCommand(t, state)
	got, err := second.Extract(t.Context(), source, 0)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.Nil(t, second.usedArchives()[0].file)
	assert.Equal(t, "binary b", second.content(got[1].Digest))
	assert.EqualValues(t, 1, web.requests.Load())
}

func TestDamagedCacheIsMadeAgain(t *testing.T) {
	for suffix, downloads := range map[string]int32{indexSuffix: 1, archiveSuffix: 2} {
		state := t.TempDir()
		web, source := publish(t, "a.tgz", tartest.Binaries(t, "a"))
		c := newCommand(t, state)
		c.member(source, "a")
		require.NoError(t, c.SaveCache())
		path := c.usedArchives()[0].cachePath(suffix)
		sound, err := os.ReadFile(path)
		require.NoError(t, err)
		damaged := append([]byte{}, sound...)
		damaged[len(damaged)-5] ^= 1
		write(t, path, damaged)

		c = newCommand(t, state)
		digest := c.member(source, "a").Digest
		require.NoError(t, c.persist(digest))
		require.NoError(t, c.SaveCache())
		assert.Equal(t, "binary a", c.content(digest))
		assert.Equal(t, downloads, web.requests.Load(), suffix)
		mended, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, sound, mended)
	}
}

func TestSaveCacheDropsOnlyWhatIsKnownToBeUnused(t *testing.T) {
	state := t.TempDir()
	_, old := publish(t, "old.tgz", tartest.Binaries(t, "old"))
	c := newCommand(t, state)
	c.member(old, "old")
	require.NoError(t, c.SaveCache())
	before := cached(t, state)

	c = newCommand(t, state)
	require.True(t, c.Unchanged(t.Context(), nil))
	require.NoError(t, c.SaveCache())
	assert.Equal(t, before, cached(t, state), "the spec was not compiled")

	c = newCommand(t, state)
	_, err := c.Member(t.Context(), local(t, "broken.tgz", []byte("broken")), "a")
	require.Error(t, err)
	require.NoError(t, c.SaveCache())
	assert.Equal(t, before, cached(t, state), "the spec was unreadable")

	c = newCommand(t, state)
	c.member(local(t, "new.tgz", tartest.Binaries(t, "new")), "new")
	require.NoError(t, c.SaveCache())
	assert.Equal(t, []string{c.usedArchives()[0].cachePath(indexSuffix)}, cached(t, state), "a local archive needs no copy")
}
