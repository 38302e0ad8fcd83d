package cachefile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/storage/cachefile"
)

func TestADamagedFileIsAMissingOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder", "file")
	require.Nil(t, cachefile.Read(path))
	require.NoError(t, cachefile.Write(path, []byte("an earlier, longer text")))
	require.NoError(t, cachefile.Write(path, []byte("text")))
	require.Equal(t, "text", string(cachefile.Read(path)))

	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	for i := range stored {
		require.NoError(t, os.WriteFile(path, stored[:i], 0o600))
		require.Nil(t, cachefile.Read(path))
		stored[i] ^= 1
		require.NoError(t, os.WriteFile(path, stored, 0o600))
		require.Nil(t, cachefile.Read(path))
		stored[i] ^= 1
	}
}

func TestWhatWasReadOutlastsTheNextWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, cachefile.Write(path, []byte("first")))
	first := cachefile.Read(path)
	require.NoError(t, cachefile.Write(path, []byte("other")))
	require.Equal(t, "first", string(first))
	require.Equal(t, "firstly", string(append(first, "ly"...)))
}
