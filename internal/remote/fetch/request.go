package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	connectTimeout = 5 * time.Second
	maxRedirects   = 10
)

// answer is a response whose body begins at offset.
type answer struct {
	body   io.ReadCloser
	offset int64
	// size is that of the whole file, or negative if unknown.
	size int64
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: 2 * connectTimeout,
		ForceAttemptHTTP2:   true,
		// A checksum is of the file as published, even where a server labels a .gz as encoded.
		DisableCompression: true,
	}
}

// request asks once for a file, from offset if the server can do that. An
// error that another try would not cure is a backoff.PermanentError.
func (f *Fetcher) request(ctx context.Context, at location, offset int64, checksummed bool) (answer, error) {
	if at.web == nil {
		body, size, err := f.aws.Object(ctx, at.bucket, at.path)
		return answer{body: body, size: size}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.web.String(), nil)
	if err != nil {
		return answer{}, backoff.Permanent(errBadURL)
	}
	request.Header.Set("User-Agent", "nodectl")
	at.access.addHeaders(request)
	at.known.addTo(request)
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	client := http.Client{Transport: at.access.transport(f.transport()), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // It would hand the query to the next server.
		at.access.withholdHeaders(next, at.web)
		switch {
		case len(via) > maxRedirects:
			return backoff.Permanent(errors.New("too many redirects"))
		case !checksummed && !isPrivateChannel(next.URL):
			return backoff.Permanent(fmt.Errorf("it redirects to %s: %w", Redact(next.URL.String()), errPlainHTTP))
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return answer{}, transportError(err)
	}
	switch {
	case response.StatusCode == http.StatusNotModified && at.known != nil && *at.known != (Version{}):
		_ = response.Body.Close()
		return answer{}, backoff.Permanent(ErrUnchanged)
	case response.StatusCode == http.StatusOK:
		at.known.takeFrom(response)
		return answer{body: response.Body, size: response.ContentLength}, nil
	case response.StatusCode == http.StatusPartialContent && offset > 0:
		return answer{body: response.Body, offset: offset, size: -1}, nil
	}
	_ = response.Body.Close()
	return answer{}, statusError(response.StatusCode).permanentUnlessTransient()
}

// transportError drops the URLs that net/http quotes, query and all.
func transportError(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	if strings.Contains(err.Error(), "Location header") {
		return backoff.Permanent(errors.New("it redirects to an invalid URL"))
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return backoff.Permanent(err)
	}
	return err
}

type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(s), http.StatusText(int(s)))
}

func (s statusError) Is(target error) bool {
	return target == fs.ErrNotExist && (s == http.StatusNotFound || s == http.StatusGone)
}

// permanentUnlessTransient marks the statuses that another try would not cure.
func (s statusError) permanentUnlessTransient() error {
	if s >= http.StatusInternalServerError || s == http.StatusRequestTimeout || s == http.StatusTooManyRequests {
		return s
	}
	return backoff.Permanent(s)
}
