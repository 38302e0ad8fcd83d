package cachefile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/storage/cachefile"
)

func TestADamagedFileIsAMissingOne(t *testing.T) {
	t.Run("read", func(t *testing.T) { damageEachByte(t, cachefile.Read) })
	t.Run("mapped", func(t *testing.T) { damageEachByte(t, cachefile.Map) })
}

func damageEachByte(t *testing.T, read func(string) []byte) {
	path := filepath.Join(t.TempDir(), "new folder", "file")
	require.Nil(t, read(path))
	require.NoError(t, cachefile.Write(path, []byte("an earlier, longer text")))
	require.NoError(t, cachefile.Write(path, []byte("text")))
	require.Equal(t, "text", string(read(path)))

	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	for i := range stored {
		require.NoError(t, os.WriteFile(path, stored[:i], 0o600))
		require.Nil(t, read(path))
		stored[i] ^= 1
		require.NoError(t, os.WriteFile(path, stored, 0o600))
		require.Nil(t, read(path))
		stored[i] ^= 1
	}
}

func TestWhatWasMappedOutlastsTheNextWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, cachefile.Write(path, []byte("first")))
	first := cachefile.Map(path)
	require.NoError(t, cachefile.Write(path, []byte("other")))
	require.Equal(t, "first", string(first))
	require.Equal(t, "firstly", string(append(first, "ly"...)))
}
