package fetch

import (
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pki"
	"nodectl/internal/storage/content"
	"nodectl/internal/testing/pkitest"
	"nodectl/internal/testing/tartest"
)

func TestHeadersReachOnlyTheirOwnServer(t *testing.T) {
	secrets := func(r *http.Request) string { return r.Header.Get("Authorization") + r.Header.Get("Private-Token") }
	storage := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) {
		assert.Empty(t, secrets(r))
		if r.URL.Path == "/first" {
			http.Redirect(w, r, "/second", http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, "app")
	})
	private := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) {
		assert.Equal(t, "Bearer SECRETSECRET", secrets(r))
		http.Redirect(w, r, map[string]string{"/app": "/moved", "/moved": storage.URL + "/first"}[r.URL.Path], http.StatusFound)
	})
	source := pinned([]byte("app"), private.URL+"/app")
	source.Headers = map[string]string{"authorization": "Bearer SECRET", "PRIVATE-TOKEN": "SECRET"}
	require.NoError(t, newCommand(t, t.TempDir()).fetch(source))
	assert.Equal(t, []int32{2, 2}, []int32{private.requests.Load(), storage.requests.Load()})
}

func TestSameServer(t *testing.T) {
	for pair, want := range map[string]bool{
		"https://a.invalid/x https://A.invalid:443/y": true,
		"http://a.invalid https://a.invalid":          true,
		"https://a.invalid http://a.invalid":          false,
		"https://a.invalid https://cdn.a.invalid":     false,
		"https://a.invalid https://a.invalid:8443":    false,
	} {
		first, second, _ := strings.Cut(pair, " ")
		from, _ := url.Parse(first)
		to, _ := url.Parse(second)
		assert.Equal(t, want, sameServer(from, to), pair)
	}
}

func TestAPrivateCAIsTrustedOnlyForItsSource(t *testing.T) {
	web := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) }))
	defer web.Close()
	c, pem := newCommand(t, t.TempDir()), pki.EncodeCertificates(web.Certificate())
	fetch := func(path, ca string) error {
		source := pinned([]byte(path), web.URL+path)
		source.CA = ca
		return c.fetch(source)
	}
	require.NoError(t, fetch("/inline", string(pem)))
	require.NoError(t, fetch("/file", write(t, t.TempDir()+"/ca.crt", append([]byte("\xef\xbb\xbf"), pem...))))
	require.ErrorContains(t, fetch("/none", ""), "unknown authority")
	require.ErrorContains(t, fetch("/other", string(pkitest.NewCA(t, "other").CertPEM)), "unknown authority")
	require.ErrorContains(t, fetch("/missing", "/no/such.crt"), "cannot read the ca /no/such.crt: no such file")
}

func TestChecksumsOfASingleFile(t *testing.T) {
	plain := []byte("tool")
	packed := tartest.Gzip(t, plain)
	sum256 := func(data []byte) string { return string(content.Sum(data)) }
	sum512 := func(data []byte) string { return fmt.Sprintf("%x", sha512.Sum512(data)) }
	for name, c := range map[string]struct {
		served  []byte
		source  Source
		failure string
	}{
		"sha512":                 {served: plain, source: Source{SHA512: sum512(plain)}},
		"both":                   {served: plain, source: Source{SHA256: sum256(plain), SHA512: sum512(plain)}},
		"of the compressed file": {served: packed, source: Source{SHA256: sum256(packed), Decompress: true}},
		"of its content":         {served: packed, source: Source{SHA512: sum512(plain), Decompress: true}},
		"a wrong sha512":         {served: plain, source: Source{SHA256: sum256(plain), SHA512: sum512(nil)}, failure: "expected sha512"},
		"a wrong sha256":         {served: plain, source: Source{SHA256: sum256(nil), SHA512: sum512(plain)}, failure: "expected sha256"},
		"of neither":             {served: packed, source: Source{SHA256: sum256(nil), Decompress: true}, failure: "got " + sum256(packed)},
		"not compressed":         {served: plain, source: Source{SHA256: sum256(plain), Decompress: true}, failure: "it is not compressed"},
	} {
		web, remote := publish(t, "tool", c.served)
		for _, mirrors := range [][]string{remote.Mirrors, local(t, "tool", c.served).Mirrors} {
			state := t.TempDir()
			c.source.Mirrors = mirrors
			// The second command must find all that it needs in the state folder.
			for range 2 {
				command := newCommand(t, state)
				digest, err := command.File(t.Context(), c.source)
				if c.failure != "" {
					require.ErrorContains(t, err, c.failure, name)
					break
				}
				require.NoError(t, err, name)
				assert.Equal(t, "tool", command.content(digest), name)
				require.NoError(t, command.SaveCache())
			}
		}
		assert.EqualValues(t, 1, web.requests.Load(), name)
	}
}

func TestOneDownloadInThreeForms(t *testing.T) {
	plain := tartest.Tar(t, tartest.File("a", "member"))
	packed := tartest.Gzip(t, plain)
	_, source := publish(t, "a.tgz", packed)
	source.SHA256, source.SHA512 = "", fmt.Sprintf("%x", sha512.Sum512(packed))
	c := newCommand(t, t.TempDir())
	assert.Equal(t, "member", c.content(c.member(source, "a").Digest))
	for decompress, want := range map[bool][]byte{false: packed, true: plain} {
		source.Decompress = decompress
		digest, err := c.File(t.Context(), source)
		require.NoError(t, err)
		assert.Equal(t, string(want), c.content(digest))
	}
}
