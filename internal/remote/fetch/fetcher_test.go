package fetch

import (
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
)

// command is one run of nodectl over a state folder.
type command struct {
	*Fetcher
	t   *testing.T
	log bytes.Buffer
}

func newCommand(t *testing.T, state string) *command {
	t.Helper()
	c := &command{t: t}
	h := &host.Host{
		Root: "/", CacheDir: filepath.Join(state, "cache"), Content: content.New(filepath.Join(state, "content")),
		Log: zerolog.New(zerolog.SyncWriter(&c.log)), Now: time.Now, Diagnostics: &host.Diagnostics{},
	}
	c.Fetcher = New(h, rootfs.New(h))
	c.policy.firstPause = time.Millisecond
	t.Cleanup(c.Close)
	return c
}

func (c *command) persist(digests ...content.Digest) error {
	return c.host.Content.Persist(c.t.Context(), digests)
}

func (c *command) content(digest content.Digest) string {
	c.t.Helper()
	data, err := c.host.Content.Read(c.t.Context(), digest, 1<<26)
	require.NoError(c.t, err)
	return string(data)
}

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

func local(t *testing.T, name string, data []byte) Source {
	t.Helper()
	return Source{Mirrors: []string{write(t, filepath.Join(t.TempDir(), name), data)}}
}

// site is a web server that counts its requests.
type site struct {
	*httptest.Server
	requests atomic.Int32
}

func serve(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, nth int32)) *site {
	t.Helper()
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, s.requests.Add(1)) }))
	t.Cleanup(s.Close)
	return s
}

func publish(t *testing.T, name string, data []byte) (*site, Source) {
	t.Helper()
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int32) { _, _ = w.Write(data) })
	return s, pinned(data, s.URL+"/"+name)
}

func pinned(data []byte, mirrors ...string) Source {
	return Source{Mirrors: mirrors, SHA256: string(content.Sum(data))}
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	path := write(t, dir+"/a b.yaml", []byte("text"))
	require.NoError(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	web := httptest.NewTLSServer(http.FileServer(http.Dir(dir)))
	defer web.Close()
	c := newCommand(t, t.TempDir())

	_, err := c.Read(t.Context(), web.URL+"/a%20b.yaml", 4)
	require.ErrorContains(t, err, "unknown authority")
	assert.Empty(t, c.log.String(), "a bad certificate is not worth another try")
	c.transport().TLSClientConfig.RootCAs = web.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs

	for _, location := range []string{path, "file://" + dir + "/a%20b.yaml", web.URL + "/a%20b.yaml"} {
		data, err := c.Read(t.Context(), location, 4)
		require.NoError(t, err)
		assert.Equal(t, "text", string(data))
		_, err = c.Read(t.Context(), location, 3)
		require.ErrorContains(t, err, "larger than the limit of 3 bytes")
		_, err = c.Read(t.Context(), location+".gone", 4)
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
	assert.True(t, c.host.Diagnostics.TakeVolatile())

	// With the network off, a refusal that went missing could still reach no server.
	c.host.NoNetwork = true
	for location, want := range map[string]string{
		dir:                     "it is a folder",
		dir + "/pipe":           "pipe",
		"a.yaml":                "neither an absolute path nor a URL",
		"file://a.yaml":         "file:///absolute/path",
		"s3://bucket":           "s3://bucket/key",
		"gs://bucket/a":         "gs:// is not supported",
		"http://a.invalid/spec": "plain http is only for loopback",
		"s3://bucket/key":       ErrNoNetwork.Error(),
		web.URL:                 ErrNoNetwork.Error(),
	} {
		_, err := c.Read(t.Context(), location, 4)
		assert.ErrorContains(t, err, want, location)
	}
}

func TestResolve(t *testing.T) {
	for _, row := range [][3]string{
		{"/etc/a/channel.yaml", "x/v1.yaml", "/etc/a/x/v1.yaml"},
		{"/etc/a/channel.yaml", "/srv/v1.yaml", "/srv/v1.yaml"},
		{"file:///etc/a/channel.yaml", "../v1.yaml", "/etc/v1.yaml"},
		{"s3://b/addons/channel.yaml", "x/v1 +.yaml", "s3://b/addons/x/v1 +.yaml"},
		{"s3://b/channel.yaml", "../../v1.yaml", "s3://b/v1.yaml"},
		{"https://u:p@h.invalid/a/c.yaml?sig=1", "x/v1.yaml", "https://u:p@h.invalid/a/x/v1.yaml"},
		{"https://h.invalid/a/c.yaml", "/etc/shadow", "https://h.invalid/etc/shadow"},
		{"/etc/a/channel.yaml", "s3://b/k", "s3://b/k"},
	} {
		got, err := Resolve(row[0], row[1])
		require.NoError(t, err)
		assert.Equal(t, row[2], got)
	}
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"/srv/what?.tgz":                           "/srv/what?.tgz",
		"s3://bucket/a+b.tgz":                      "s3://bucket/a+b.tgz",
		"https://u:SECRET@h/a@1.tgz?SECRET#SECRET": "https://h/a@1.tgz",
		"https://u:SEC/RET@h/a?SECRET":             "https://h/a",
		"https://u:SEC?RET@h/a":                    "https://...",
		"https://h/%zz?SECRET":                     "https://h/%zz",
	} {
		assert.Equal(t, want, Redact(location))
	}
}

func TestLocalFileIsCheckedAgainstItsChecksum(t *testing.T) {
	c := newCommand(t, t.TempDir())
	source := local(t, "app", []byte("new"))
	digest, err := c.File(t.Context(), source)
	require.NoError(t, err)
	assert.Equal(t, "new", c.content(digest))

	source.SHA256 = string(content.Sum([]byte("old")))
	_, err = c.File(t.Context(), source)
	require.ErrorContains(t, err, "expected sha256 "+source.SHA256+", got "+string(digest))

	source.SHA256 = "abcd"
	_, err = c.File(t.Context(), source)
	require.ErrorContains(t, err, "64 hexadecimal digits")

	require.NoError(t, os.Truncate(source.Mirrors[0], maxFileSize+1))
	_, err = c.File(t.Context(), Source{Mirrors: source.Mirrors})
	require.ErrorContains(t, err, "limit of 4 GiB")
}

func TestFolderAndUnchanged(t *testing.T) {
	for name, change := range map[string]func(dir string) error{
		"content": func(dir string) error { return os.WriteFile(dir+"/tree/sub/a", []byte("A"), 0o644) },
		"mode":    func(dir string) error { return os.Chmod(dir+"/tree/sub/a", 0o600) },
		"added":   func(dir string) error { return os.Mkdir(dir+"/tree/new", 0o755) },
		"removed": func(dir string) error { return os.Remove(dir + "/tree/link") },
		"file":    func(dir string) error { return os.WriteFile(dir+"/file", []byte("B"), 0o644) },
		"gone":    func(dir string) error { return os.RemoveAll(dir + "/tree") },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.Chmod(write(t, dir+"/tree/sub/a", []byte("a")), 0o755|fs.ModeSetuid))
			require.NoError(t, os.Chmod(dir+"/tree/sub", 0o750))
			require.NoError(t, os.Symlink("sub/a", dir+"/tree/link"))
			c := newCommand(t, t.TempDir())
			entries, err := c.Folder(t.Context(), dir+"/tree")
			require.NoError(t, err)
			require.Equal(t, []Entry{
				{Path: "link", Type: Symlink, Mode: 0o777, Target: "sub/a"},
				{Path: "sub", Type: Directory, Mode: 0o750},
				{Path: "sub/a", Type: Regular, Mode: 0o755, Digest: content.Sum([]byte("a"))},
			}, entries)
			assert.Equal(t, "a", c.content(entries[2].Digest))
			_, err = c.File(t.Context(), Source{Mirrors: []string{write(t, dir+"/file", []byte("b"))}})
			require.NoError(t, err)

			locals := c.Locals()
			require.Len(t, locals, 2)
			assert.True(t, newCommand(t, t.TempDir()).Unchanged(t.Context(), locals))
			require.NoError(t, change(dir))
			assert.False(t, newCommand(t, t.TempDir()).Unchanged(t.Context(), locals))
		})
	}
}
