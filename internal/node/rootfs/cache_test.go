package rootfs

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
)

func newCachingNode(t *testing.T) *node {
	n := newNode(t)
	if !hasTrueCtime(handleOf(t, n.host.Root)) {
		t.Skip("hashes are not cached on this filesystem")
	}
	return n
}

func handleOf(t *testing.T, path string) int {
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return int(file.Fd())
}

func (n *node) knows(path string) bool {
	stat, err := spot{dir: unix.AT_FDCWD, name: n.at(path)}.stat()
	require.NoError(n.t, err)
	_, known := n.cached(&stat)
	return known
}

func (n *node) learn(path, text string) {
	n.put(path, text)
	tick()
	n.see(path)
	require.NoError(n.t, n.SaveCache())
}

func (n *node) editKeepingMtime(path, text string) {
	info, err := os.Stat(n.at(path))
	require.NoError(n.t, err)
	n.put(path, text)
	require.NoError(n.t, os.Chtimes(n.at(path), time.Time{}, info.ModTime()))
}

func TestAnEditThatKeepsSizeAndMtimeIsFoundHoweverSoon(t *testing.T) {
	n := newCachingNode(t)
	n.learn("/f", "-001")
	require.True(t, n.again().knows("/f"))
	for i := range 300 {
		text := fmt.Sprintf("%04d", i)
		if i%3 == 0 {
			n.make("/f", n.entry(File, "ours", 0o644))
			require.NoError(t, n.SaveCache())
		}
		n.editKeepingMtime("/f", text)
		n = n.again()
		require.Equal(t, content.Sum([]byte(text)), n.see("/f").Digest)
		require.NoError(t, n.SaveCache())
	}
}

func TestATimestampMustHaveSettled(t *testing.T) {
	const second = int64(time.Second)
	require.False(t, version{ctime: 5*second + 4}.agedBy(5*second+4))
	require.True(t, version{ctime: 5*second + 4}.agedBy(5*second+5))
	require.False(t, version{ctime: 5 * second}.agedBy(6*second-1))
	require.False(t, hasTrueCtime(handleOf(t, "/proc/version")))
}

func TestTheCacheIsUsedUnlessRehashIsAskedFor(t *testing.T) {
	n := newCachingNode(t)
	n.learn("/f", "text")
	lie := content.Sum([]byte("a lie, which only the cache could tell"))
	for id, known := range n.cache().known {
		known.digest = lie
		n.cache().put(id, *known)
	}
	require.NoError(t, n.SaveCache())
	require.Equal(t, lie, n.again().see("/f").Digest)
	require.NoError(t, os.Symlink("f", n.at("link")))
	digest, size, err := n.again().HashLocal(t.Context(), n.at("link"))
	require.NoError(t, err)
	require.Equal(t, lie, digest)
	require.EqualValues(t, 4, size)

	n.host.Rehash = true
	require.Equal(t, content.Sum([]byte("text")), n.again().see("/f").Digest)
}

func TestADamagedCacheIsAnEmptyOne(t *testing.T) {
	n := newCachingNode(t)
	n.learn("/f", "text")
	require.Len(t, n.again().cache().known, 1)
	path := filepath.Join(n.host.CacheDir, cacheName)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[len(data)/2] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
	require.Empty(t, n.again().cache().known)
}

func TestTheCacheIsWrittenOnlyWhenItChanged(t *testing.T) {
	n := newCachingNode(t)
	n.learn("/f", "text")
	n = n.again()
	n.see("/f")
	require.NoError(t, os.RemoveAll(n.host.CacheDir))
	require.NoError(t, n.SaveCache())
	require.NoDirExists(t, n.host.CacheDir)
}

func TestTheCacheDropsWhatIsNoLongerUsed(t *testing.T) {
	n := newCachingNode(t)
	n.learn("/used", "text")
	for i := range 4 * maxIdle {
		n = n.again()
		require.True(t, n.knows("/used"))
		n.learn(fmt.Sprint("/once", i), "text")
	}
	require.Len(t, n.again().cache().known, maxIdle+2)
}

func TestAFileWrittenATickBeforeItsRenameNeedsNoReading(t *testing.T) {
	n := newCachingNode(t)
	b, j := n.newBatch(t.Context()), &job{Write: Write{Path: "/f", To: n.entry(File, "text", 0o644)}}
	defer b.close()
	require.NoError(t, b.locate(j))
	require.NoError(t, b.stage(t.Context(), j, false))
	tick()
	require.NoError(t, b.commit(j))
	b.noteWritten(j)
	tick()
	require.NoError(t, n.SaveCache())
	require.True(t, n.again().knows("/f"))
}
