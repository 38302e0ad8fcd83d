package fetch

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/storage/content"
)

func (c *command) fetch(source Source) error {
	digest, err := c.File(c.t.Context(), source)
	if err != nil {
		return err
	}
	return c.persist(digest)
}

func TestNothingIsDownloadedUntilNeededNorOnceStored(t *testing.T) {
	state := t.TempDir()
	web, source := publish(t, "app", []byte("app"))
	c := newCommand(t, state)
	digest, err := c.File(t.Context(), source)
	require.NoError(t, err)
	assert.Zero(t, web.requests.Load())

	require.NoError(t, c.persist(digest))
	require.NoError(t, newCommand(t, state).fetch(source))
	assert.EqualValues(t, 1, web.requests.Load())
	assert.Equal(t, "app", c.content(digest))
	assert.False(t, c.host.Diagnostics.TakeVolatile())

	require.ErrorContains(t, c.fetch(Source{Mirrors: source.Mirrors}), "needs a sha256")
}

func TestMirrorsAreTriedInOrder(t *testing.T) {
	missing := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) { http.NotFound(w, r) })
	wrong, _ := publish(t, "", []byte("wrong"))
	good, _ := publish(t, "", []byte("app"))
	spare, _ := publish(t, "", []byte("app"))
	c := newCommand(t, t.TempDir())
	require.NoError(t, c.fetch(pinned([]byte("app"), t.TempDir()+"/absent", missing.URL, wrong.URL, good.URL, spare.URL)))
	assert.Equal(t, []int32{1, 1, 1, 0}, []int32{missing.requests.Load(), wrong.requests.Load(), good.requests.Load(), spare.requests.Load()})
	assert.Contains(t, c.log.String(), "404 Not Found")
	assert.Contains(t, c.log.String(), "got "+string(content.Sum([]byte("wrong"))))
}

func TestFailingServers(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 10_000)
	half := func(w http.ResponseWriter) {
		w.Header().Set("Content-Length", strconv.Itoa(len(data)))
		_, _ = w.Write(data[:len(data)/2])
		_ = http.NewResponseController(w).Flush()
	}
	for name, fault := range map[string]http.HandlerFunc{
		"503 Service Unavailable": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"429 Too Many Requests":   func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"unexpected EOF":          func(w http.ResponseWriter, _ *http.Request) { half(w) },
		"sent nothing":            func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"sent nothing for":        func(w http.ResponseWriter, r *http.Request) { half(w); <-r.Context().Done() },
	} {
		for _, then := range []string{"resumes", "starts over", "goes on failing"} {
			t.Run(name+" and "+then, func(t *testing.T) {
				t.Parallel()
				web := serve(t, func(w http.ResponseWriter, r *http.Request, nth int32) {
					switch {
					case nth == 1 || then == "goes on failing":
						fault(w, r)
					case then == "resumes":
						http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
					default:
						_, _ = w.Write(data)
					}
				})
				c := newCommand(t, t.TempDir())
				if strings.HasPrefix(name, "sent nothing") {
					c.policy.stall = 400 * time.Millisecond
				}
				err := c.fetch(pinned(data, web.URL))
				if then == "goes on failing" {
					require.ErrorContains(t, err, name)
					return
				}
				require.NoError(t, err)
				assert.Equal(t, string(data), c.content(content.Sum(data)))
			})
		}
	}
}

func TestCredentialsReachTheServerButNoOutput(t *testing.T) {
	elsewhere := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) {
		assert.Empty(t, r.Referer())
		w.WriteHeader(http.StatusForbidden)
	})
	web := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) {
		_, password, _ := r.BasicAuth()
		assert.Equal(t, "SECRET sig=SECRET", password+" "+r.URL.RawQuery)
		switch r.URL.Path {
		case "/hangs-up":
			panic(http.ErrAbortHandler)
		case "/redirects":
			http.Redirect(w, r, elsewhere.URL+"/?SECRET", http.StatusFound)
		case "/redirects-badly":
			w.Header().Set("Location", "/%zz?SECRET")
			w.WriteHeader(http.StatusFound)
		default:
			_, _ = w.Write([]byte("wrong"))
		}
	})
	for _, path := range []string{"/hangs-up", "/redirects", "/redirects-badly", "/wrong", "/%zz"} {
		c := newCommand(t, t.TempDir())
		c.policy.progress = 0
		url := strings.Replace(web.URL, "://", "://SECRET:SECRET@", 1) + path + "?sig=SECRET"
		err := c.fetch(pinned([]byte("app"), url, url))
		require.ErrorContains(t, err, web.URL+path)
		assert.NotContains(t, err.Error()+c.log.String(), "SECRET")
	}
}

func TestLargeDownloadIsStreamedWithProgress(t *testing.T) {
	const size = 64 << 20
	zeros := readerFunc(func(p []byte) (int, error) { clear(p); return len(p), nil })
	web := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int32) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		_, _ = io.CopyN(w, zeros, size)
	})
	sum := sha256.New()
	_, _ = io.CopyN(sum, zeros, size)
	c := newCommand(t, t.TempDir())
	c.policy.progress = 0

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, c.fetch(Source{Mirrors: []string{web.URL}, SHA256: fmt.Sprintf("%x", sum.Sum(nil))}))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/4))
	assert.Contains(t, c.log.String(), "64 MiB of 64 MiB (100%)")
}

func TestOversizedDownloadIsRefusedByItsHeader(t *testing.T) {
	web := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int32) {
		w.Header().Set("Content-Length", strconv.FormatInt(maxFileSize+1, 10))
	})
	require.ErrorContains(t, newCommand(t, t.TempDir()).fetch(pinned(nil, web.URL)), "limit of 4 GiB")
}

// The proxy variables are read once a process, so this test runs again in a process of its own.
func TestProxy(t *testing.T) {
	if direct := os.Getenv("TEST_REDIRECTING_SERVER"); direct != "" {
		c := newCommand(t, t.TempDir())
		require.NoError(t, c.fetch(pinned([]byte("http://mirror.invalid/app"), "http://mirror.invalid/app")))
		_, err := c.Read(t.Context(), direct, 100)
		require.ErrorIs(t, err, errPlainHTTP)
		return
	}
	proxy := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) { _, _ = io.WriteString(w, r.RequestURI) })
	direct := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) {
		http.Redirect(w, r, "http://mirror.invalid/spec", http.StatusFound)
	})
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestProxy$")
	cmd.Env = []string{"TEST_REDIRECTING_SERVER=" + direct.URL, "HTTP_PROXY=" + proxy.URL, "GOCOVERDIR=" + t.TempDir()}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	assert.EqualValues(t, 1, proxy.requests.Load())
}

func TestAServerThatDripsIsGivenUpOn(t *testing.T) {
	drip := serve(t, func(w http.ResponseWriter, r *http.Request, _ int32) {
		for ; r.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			_, _ = w.Write([]byte("x"))
			_ = http.NewResponseController(w).Flush()
		}
	})
	c := newCommand(t, t.TempDir())
	c.policy.slowWindow = 100 * time.Millisecond
	require.ErrorContains(t, c.fetch(pinned([]byte("a"), drip.URL)), "it sent less than 30 KiB in 100ms")
	assert.EqualValues(t, 1, drip.requests.Load())
	good, _ := publish(t, "", []byte("b"))
	require.NoError(t, c.fetch(pinned([]byte("b"), drip.URL, good.URL)))

	c = newCommand(t, t.TempDir())
	c.policy.deadline = 100 * time.Millisecond
	_, err := c.Extract(t.Context(), pinned([]byte("c"), drip.URL), 0)
	require.ErrorContains(t, err, "did not finish within 100ms")
}
