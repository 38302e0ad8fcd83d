package fetch

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"
	"pgregory.net/rapid"

	"nodectl/internal/storage/content"
	"nodectl/internal/testing/seeded"
	"nodectl/internal/testing/tartest"
)

var file = tartest.File

func symlink(name, target string) tartest.Item { return tartest.Other(tar.TypeSymlink, name, target) }

func zipOf(t *testing.T, fill func(*zip.Writer)) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	fill(w)
	require.NoError(t, w.Close())
	return archive.Bytes()
}

func addZipped(t *testing.T, w *zip.Writer, name, body string, mode fs.FileMode) {
	t.Helper()
	header := &zip.FileHeader{Name: name, Method: zip.Deflate}
	if mode != 0 {
		header.SetMode(mode)
	}
	member, err := w.CreateHeader(header)
	require.NoError(t, err)
	_, err = io.WriteString(member, body)
	require.NoError(t, err)
}

func TestFormatsAreToldByContent(t *testing.T) {
	plain := tartest.Tar(t, file("./app/bin/app", "app"))
	compress := func(w io.WriteCloser, err error) {
		require.NoError(t, err)
		_, err = w.Write(plain)
		require.NoError(t, err)
		require.NoError(t, w.Close())
	}
	var xzipped, zstandard bytes.Buffer
	compress(xz.NewWriter(&xzipped))
	compress(zstd.NewWriter(&zstandard))
	bzipped, err := os.ReadFile("testdata/app.tar.bz2")
	require.NoError(t, err)
	for format, data := range map[string][]byte{
		"tar": plain, "gzip": tartest.Gzip(t, plain), "bzip2": bzipped, "xz": xzipped.Bytes(), "zstd": zstandard.Bytes(),
		"zip": zipOf(t, func(w *zip.Writer) { addZipped(t, w, "app/bin/app", "app", 0o755) }),
	} {
		c := newCommand(t, t.TempDir())
		entry, err := c.Member(t.Context(), local(t, "download", data), "app/bin/app")
		require.NoError(t, err, format)
		assert.Equal(t, Entry{Path: "app/bin/app", Type: Regular, Mode: 0o755, Digest: content.Sum([]byte("app"))}, entry, format)
		assert.Equal(t, "app", c.content(entry.Digest), format)
	}
}

func TestExtract(t *testing.T) {
	setuid := file("v1/bin/app", "first")
	setuid.Mode = 0o4711
	source := local(t, "a.tar", tartest.Tar(t,
		tartest.Item{Header: tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "git"}}},
		file("README", "dropped"), tartest.Other(tar.TypeDir, "v1/lib/", ""), setuid,
		tartest.Other(tar.TypeLink, "v1/bin/old", "./v1/bin/app"), symlink("v1/lib/app", "../bin/app"),
		tartest.Item{Header: tar.Header{Name: "v1/bin/app", Mode: 0o4711, Size: 6}, Body: "second"},
	))
	c := newCommand(t, t.TempDir())
	tree, err := c.Extract(t.Context(), source, 1)
	require.NoError(t, err)
	require.Equal(t, []Entry{
		{Path: "bin", Type: Directory, Mode: 0o755},
		{Path: "bin/app", Type: Regular, Mode: 0o711, Digest: content.Sum([]byte("second"))},
		{Path: "bin/old", Type: Regular, Mode: 0o711, Digest: content.Sum([]byte("first"))},
		{Path: "lib", Type: Directory, Mode: 0o750},
		{Path: "lib/app", Type: Symlink, Mode: 0o750, Target: "../bin/app"},
	}, tree)
	assert.Equal(t, "second first", c.content(tree[1].Digest)+" "+c.content(tree[2].Digest))

	linked, err := c.Member(t.Context(), source, "./v1/lib/app")
	require.NoError(t, err)
	assert.Equal(t, tree[1].Digest, linked.Digest)
	_, err = c.Member(t.Context(), source, "bin/old")
	require.ErrorContains(t, err, `did you mean "v1/bin/old"?`)
	_, err = c.Member(t.Context(), source, "v1/bin")
	require.ErrorContains(t, err, "not a regular file")
	_, err = c.Extract(t.Context(), source, 3)
	require.ErrorContains(t, err, "leaves nothing")
}

func TestZipModesAndLinks(t *testing.T) {
	tree, err := newCommand(t, t.TempDir()).Extract(t.Context(), local(t, "a.zip", zipOf(t, func(w *zip.Writer) {
		addZipped(t, w, "dir/", "", 0)
		addZipped(t, w, "from-windows", "", 0)
		addZipped(t, w, "link", "dir", fs.ModeSymlink|0o777)
	})), 0)
	require.NoError(t, err)
	assert.Equal(t, []Entry{
		{Path: "dir", Type: Directory, Mode: 0o755},
		{Path: "from-windows", Type: Regular, Mode: 0o644, Digest: content.Sum(nil)},
		{Path: "link", Type: Symlink, Mode: 0o777, Target: "dir"},
	}, tree)
}

func TestBadArchivesAreRefused(t *testing.T) {
	tarOf := func(items ...tartest.Item) []byte { return tartest.Tar(t, items...) }
	declaring := func(count int, size uint64) []byte {
		return zipOf(t, func(w *zip.Writer) {
			for i := range count {
				_, err := w.CreateRaw(&zip.FileHeader{Name: strconv.Itoa(i), UncompressedSize64: size})
				require.NoError(t, err)
			}
		})
	}
	var huge bytes.Buffer
	require.NoError(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: maxFileSize + 1}))
	understated := zipOf(t, func(w *zip.Writer) {
		member, err := w.CreateRaw(&zip.FileHeader{Name: "a", UncompressedSize64: 1, CompressedSize64: 4})
		require.NoError(t, err)
		_, _ = io.WriteString(member, "more")
	})
	whole := tartest.Gzip(t, tarOf(file("a", "a")))

	for _, row := range []struct {
		name  string
		data  []byte
		strip int
		want  string
	}{
		{"dot dot", tarOf(file("a/../../b", "")), 0, "leads out"},
		{"absolute", tarOf(file("/etc/b", "")), 0, "leads out"},
		{"dot dot in a zip", zipOf(t, func(w *zip.Writer) { addZipped(t, w, "../b", "", 0) }), 0, "leads out"},
		{"through a symlink", tarOf(symlink("a", "/etc"), file("a/b", "")), 0, "which is a symlink"},
		{"symlink over a folder", tarOf(file("a/b", ""), symlink("a", "/etc")), 0, "both a directory and a symlink"},
		{"through a symlink once stripped", tarOf(symlink("x/a", "."), file("y/a/b", "")), 1, "both a symlink and a directory"},
		{"absolute symlink", tarOf(symlink("a", "/etc")), 0, "leads out"},
		{"chain of symlinks", tarOf(symlink("here", "."), symlink("up", "here/..")), 0, "leads out"},
		{"symlink out once stripped", tarOf(file("b", ""), symlink("v1/a", "../b")), 1, "leads out"},
		{"symlink loop", tarOf(symlink("a", "a")), 0, "loop"},
		{"hard link out", tarOf(tartest.Other(tar.TypeLink, "a", "../b")), 0, "no file of the archive"},
		{"device", tarOf(tartest.Other(tar.TypeChar, "null", "")), 0, "device"},
		{"collision", tarOf(file("x/a", "1"), file("y/a", "2")), 1, "two different entries"},
		{"long name", tarOf(file(strings.Repeat("a", maxPath+1), "")), 0, "limit of 4096 bytes"},
		{"huge tar member", tartest.Gzip(t, huge.Bytes()), 0, "limit of 4 GiB"},
		{"huge zip member", declaring(1, 1<<63), 0, "limit of 4 GiB"},
		{"many large members", declaring(3, 3<<30), 0, "100 times its own size"},
		{"many zip members", declaring(maxEntries+1, 0), 0, "limit of 200000 entries"},
		{"many tar members", bytes.Repeat(tartest.Gzip(t, bytes.Repeat(tarOf(tartest.Other(tar.TypeDir, "a", ""))[:512], 1000)), 201), 0, "limit of 200000 entries"},
		{"understated size", understated, 0, "not a valid zip"},
		{"cut short", whole[:len(whole)-4], 0, "unexpected EOF"},
		{"far too many zip members", declaring(maxEntries*5/4, 0), 0, "limit of 200000 entries"},
		{"huge xz dictionary", []byte("\xfd7zXZ\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01\x28\x00\x00\x00\xe6\xa0\x11\xb3"), 0, "limit of 128 MiB"},
		{"huge zstd window", []byte("\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00"), 0, "window size exceeded"},
		{"nothing", nil, 0, "it is empty"},
		{"only zeros", bytes.Repeat(tartest.Gzip(t, make([]byte, 1<<20)), 1000), 0, "it is empty"},
		{"web page", []byte("<html>"), 0, "not a zip or tar"},
	} {
		_, err := newCommand(t, t.TempDir()).Extract(t.Context(), local(t, "a", row.data), row.strip)
		assert.ErrorContains(t, err, row.want, row.name)
	}
}

// The kernel is the judge: whatever tree is accepted is laid out, and no path in it may resolve outside.
func TestNoAcceptedTreeLeadsOut(t *testing.T) {
	names := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a", "b", ".", ".."}), 1, 3), func(parts []string) string {
		return strings.Join(parts, "/")
	})
	seeded.Check(t, func(rt *rapid.T) {
		var items []tartest.Item
		for range rapid.IntRange(1, 3).Draw(rt, "count") {
			items = append(items, symlink(names.Draw(rt, "name"), names.Draw(rt, "target")))
		}
		tree, err := newCommand(t, t.TempDir()).Extract(t.Context(), local(t, "a", tartest.Tar(t, items...)), rapid.IntRange(0, 1).Draw(rt, "strip"))
		if err != nil {
			return
		}
		dir, _ := filepath.EvalSymlinks(t.TempDir())
		for _, entry := range tree {
			if entry.Type == Directory {
				require.NoError(rt, os.Mkdir(dir+"/"+entry.Path, 0o755))
			} else {
				require.NoError(rt, os.Symlink(entry.Target, dir+"/"+entry.Path))
			}
		}
		for _, entry := range tree {
			if place, err := filepath.EvalSymlinks(dir + "/" + entry.Path); err == nil {
				require.True(rt, strings.HasPrefix(place+"/", dir+"/"), "%s leads to %s", entry.Path, place)
			}
		}
	})
}

func TestOnePassServesAllMembers(t *testing.T) {
	source := local(t, "a.tgz", tartest.Binaries(t, "a", "b", "c"))
	c := newCommand(t, t.TempDir())
	tree, err := c.Extract(t.Context(), source, 0)
	require.NoError(t, err)
	assert.Equal(t, "binary b", c.content(tree[1].Digest))

	require.NoError(t, os.Truncate(source.Mirrors[0], 0))
	assert.Equal(t, "binary c", c.content(tree[2].Digest))
	assert.Equal(t, "binary a", c.content(tree[0].Digest))
}
