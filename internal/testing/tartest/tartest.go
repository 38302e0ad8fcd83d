// Package tartest makes archives for tests.
package tartest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"path"
	"testing"

	"github.com/stretchr/testify/require"
)

// Item is one record of an archive.
type Item struct {
	tar.Header
	Body string
}

// File returns an executable file.
func File(name, body string) Item {
	return Item{Header: tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o755, Size: int64(len(body))}, Body: body}
}

// Other returns a record without content, such as a folder or a link to target.
func Other(flag byte, name, target string) Item {
	return Item{Header: tar.Header{Typeflag: flag, Name: name, Linkname: target, Mode: 0o750}}
}

// Tar returns a plain archive.
func Tar(t testing.TB, items ...Item) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, item := range items {
		require.NoError(t, w.WriteHeader(&item.Header))
		_, err := w.Write([]byte(item.Body))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return archive.Bytes()
}

// Gzip compresses data.
func Gzip(t testing.TB, data []byte) []byte {
	t.Helper()
	var compressed bytes.Buffer
	w, err := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return compressed.Bytes()
}

// Binaries returns a tar.gz in which each file holds "binary " and its base name.
func Binaries(t testing.TB, names ...string) []byte {
	t.Helper()
	items := make([]Item, len(names))
	for i, name := range names {
		items[i] = File(name, "binary "+path.Base(name))
	}
	return Gzip(t, Tar(t, items...))
}
