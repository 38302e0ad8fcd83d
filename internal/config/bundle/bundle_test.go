package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"aead.dev/minisign"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

const siteSpec = `
files:
  - {path: /a, template: t/a.j2}
  - {path: /b, source: "bin/tool-${node.arch}", when: {role: worker}}
  - {path: /c, type: directory, source: ../www}
  - {path: /d, source: [cache/d, "https://127.0.0.1/d"], ca: ca.pem}
  - {path: /e, source: /on/the/node}
  - {path: /f, source: "${mirror}/f"}
addons: {channels: [addons/channel.yaml]}
`

func newSite(t testing.TB) (documents []spec.Input, top string) {
	top = t.TempDir()
	for name, text := range map[string]string{
		"site/site.yaml": siteSpec, "site/t/a.j2": "{% include 'part.j2' %}", "site/t/part.j2": "part", "site/t/unused.j2": "",
		"site/bin/tool-amd64": "1", "site/bin/tool-arm64": "2", "site/bin/tool-arm64~": "", "site/bin/other": "", "site/ca.pem": "",
		"site/addons/channel.yaml": "{kind: Addons, spec: {addons: [{manifest: dns/v1.yaml}]}}", "site/addons/dns/v1.yaml": "",
		"site/password.txt": "MARKER", "www/.hidden": "h", "www/deep/index.html": "i",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(top, name), []byte(text), 0o640))
	}
	require.NoError(t, os.Symlink("deep/index.html", top+"/www/link"))
	documents, err := spec.ReadPath(top + "/site")
	require.NoError(t, err)
	return documents, top
}

func pack(t testing.TB, documents []spec.Input, key *Key) ([]byte, *Summary) {
	var packed bytes.Buffer
	summary, err := Write(t.Context(), &packed, documents, key)
	require.NoError(t, err)
	return packed.Bytes(), summary
}

func newKey(t testing.TB) (*Key, []string) {
	public, private, err := minisign.GenerateKey(rand.Reader)
	require.NoError(t, err)
	return &Key{private}, []string{public.String()}
}

// unpack returns the folder, which is the only thing in its parent.
func unpack(t *testing.T, packed []byte, trust []string) (string, error) {
	folder := t.TempDir() + "/out"
	require.NoError(t, os.Mkdir(folder, 0o700))
	b, err := Open(bytes.NewReader(packed), int64(len(packed)))
	if err == nil && trust != nil {
		_, err = b.Verify(trust)
	}
	if err == nil {
		err = b.Unpack(t.Context(), folder)
	}
	return folder, err
}

func TestABundleHoldsWhatAnyHostMayReadAndNothingElse(t *testing.T) {
	documents, _ := newSite(t)
	packed, summary := pack(t, documents, nil)
	assert.Equal(t, []string{
		"site/addons/channel.yaml", "site/addons/dns/v1.yaml", "site/bin/tool-amd64", "site/bin/tool-arm64", "site/ca.pem", "site/site.yaml",
		"site/t/a.j2", "site/t/part.j2", "www/.hidden", "www/deep/index.html", "www/link",
	}, summary.Files)
	require.Len(t, summary.Warnings, 1)
	assert.Contains(t, summary.Warnings[0], "site.yaml:8:24: source: nothing is bundled for it, since it starts with a variable")

	folder, err := unpack(t, packed, nil)
	require.NoError(t, err)
	info, err := os.Stat(folder + "/www/link")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode(), "a tree keeps its modes and its symlinks")
}

func TestTheSameFilesGiveTheSameBytes(t *testing.T) {
	first, _ := newSite(t)
	second, top := newSite(t)
	require.NoError(t, os.Chmod(top+"/site/t/a.j2", 0o666))
	require.NoError(t, os.Chtimes(top+"/site/site.yaml", time.Time{}, time.Unix(1, 0)))
	one, _ := pack(t, first, nil)
	other, _ := pack(t, second, nil)
	assert.Equal(t, one, other)
}

func TestWhatCannotBeBundledIsNamed(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"site/t/part.j2", "\n{% if %}", "part.j2:2: syntax error"},
		{"site/site.yaml", "files: [{path: /a, source: gone}]", "site.yaml:1:28: source: stat "},
		{"site/site.yaml", "files: [{path: /a, sorce: x}]", `unknown key "sorce"`},
		{"www/key", "untrusted comment: minisign encrypted secret key\n", "it is a signing key"},
	} {
		_, top := newSite(t)
		require.NoError(t, os.WriteFile(filepath.Join(top, c.file), []byte(c.text), 0o600))
		documents, err := spec.ReadPath(top + "/site")
		require.NoError(t, err)
		_, err = Write(t.Context(), io.Discard, documents, nil)
		require.ErrorContains(t, err, c.want)
	}
}

// Each byte is changed under the compression, where gzip's own checksum cannot notice.
func TestNoChangeToASignedBundleReachesItsFiles(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/a.yaml", []byte("swap: off"), 0o600))
	documents, err := spec.ReadPath(dir)
	require.NoError(t, err)
	key, trust := newKey(t)
	packed, _ := pack(t, documents, key)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	plain, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	refused := 0
	for i := range plain {
		if plain[i] == 0 {
			continue
		}
		changed := bytes.Clone(plain)
		changed[i] ^= 1
		folder, err := unpack(t, zipped(t, bytes.NewReader(changed)), trust)
		if err != nil {
			refused++
			continue
		}
		text, err := os.ReadFile(folder + "/a.yaml")
		require.NoError(t, err)
		require.Equal(t, "swap: off", string(text), "byte %d", i)
	}
	assert.Greater(t, refused, 500)

	_, others := newKey(t)
	_, err = unpack(t, packed, others)
	require.ErrorContains(t, err, "not trusted")
	_, err = unpack(t, packed, append(others, trust...))
	require.NoError(t, err)
	_, err = unpack(t, packed[:len(packed)-4], trust)
	require.ErrorContains(t, err, "damaged")
	_, err = unpack(t, append(packed, 'x'), trust)
	require.ErrorContains(t, err, "damaged")
}

func TestDatesOrderTheCommitsOfOneSecond(t *testing.T) {
	inOrder := []Date{{time.Unix(5, 0), 9}, {time.Unix(6, 0), 1}, {time.Unix(6, 7), 1}, {time.Unix(6, 0), 2}}
	for i, a := range inOrder {
		for j, b := range inOrder {
			assert.Equal(t, i < j, a.Before(b), "%v and %v", a, b)
		}
	}
}

func zipped(t testing.TB, plain io.Reader) []byte {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = io.Copy(w, plain)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

// forge makes the tar of a bundle with any manifest. Members are names and contents in turn.
func forge(t testing.TB, encoded string, members ...string) []byte {
	var plain bytes.Buffer
	archive := tar.NewWriter(&plain)
	for members = append([]string{manifestName, encoded}, members...); len(members) > 0; members = members[2:] {
		require.NoError(t, writeMember(archive, members[0], int64(len(members[1])), strings.NewReader(members[1])))
	}
	require.NoError(t, archive.Close())
	return plain.Bytes()
}

func hostileBundles(t testing.TB) map[string][]byte {
	file := func(path string, size int64) entry {
		return entry{Path: path, Size: size, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("x")))}
	}
	with := func(entries ...entry) string {
		encoded, err := json.Marshal(manifest{Format: format, Documents: []string{"a"}, Entries: entries})
		require.NoError(t, err)
		return string(encoded)
	}
	return map[string][]byte{
		"out of order or not inside": forge(t, with(file("../escape", 1), file("a", 1)), "files/../escape", "x", "files/a", "x"),
		"not inside one of its":      forge(t, with(file("a", 1), entry{Path: "b", Target: ".."}, file("b/escape", 1)), "files/a", "x", "files/b/escape", "x"),
		"which it does not hold":     forge(t, with(entry{Path: "a", Target: "/etc/passwd"})),
		"does not list":              forge(t, with(file("a", 1)), "files/a", "x", "files/b", "x"),
		"is missing or differs":      forge(t, with(file("a", 1)), "files/a", "xx"),
		"unpacks to more than":       forge(t, with(file("a", 1), file("b", 1<<30))),
		"upgrade nodectl":            forge(t, `{"format": 2}`),
	}
}

func TestHostileBundlesAreRefusedInLittleMemory(t *testing.T) {
	all := hostileBundles(t)
	all["more than 50,000 files"] = forge(t, `{"entries": [`+strings.Repeat("{},", 5<<20)+"{}]}")
	all["larger than the limit"] = forge(t, strings.Repeat(" ", 17<<20))
	for want, plain := range all {
		packed := zipped(t, bytes.NewReader(plain))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := unpack(t, packed, nil)
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, want)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20), want)
	}
}

// FuzzBundle changes the tar, since a change to compressed bytes seldom gets past gzip.
func FuzzBundle(f *testing.F) {
	documents, _ := newSite(f)
	key, trust := newKey(f)
	packed, _ := pack(f, documents, key)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(f, err)
	sound, err := io.ReadAll(unzipped)
	require.NoError(f, err)
	f.Add(sound)
	for _, plain := range hostileBundles(f) {
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		for _, keys := range [][]string{nil, trust} {
			folder, _ := unpack(t, zipped(t, bytes.NewReader(plain)), keys)
			beside, err := os.ReadDir(filepath.Dir(folder))
			require.NoError(t, err)
			require.Len(t, beside, 1, "something was written outside the folder")
		}
	})
}
