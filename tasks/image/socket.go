package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"time"
)

const (
	answerTimeout = 20 * time.Second
	answerLimit   = 1 << 20
)

// errDown is the error of a runtime that does not answer.
var errDown = errors.New("no answer")

// socket is a runtime's API. Asking it directly starts no process, and links no large client.
type socket struct {
	path   string
	client *http.Client
}

// answer is a response that has been read to its end.
type answer struct {
	status          int
	header, trailer http.Header
	body            []byte
}

func newSocket(path string, protocols *http.Protocols) socket {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	return socket{path, &http.Client{Timeout: answerTimeout, Transport: &http.Transport{DialContext: dial, Protocols: protocols}}}
}

func (s socket) ask(ctx context.Context, method, path string, header http.Header, body io.Reader) (*answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := s.client.Do(request)
	if err != nil {
		return nil, s.explain(err)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, answerLimit))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, s.explain(err)
	}
	return &answer{status: response.StatusCode, header: response.Header, trailer: response.Trailer, body: data}, nil
}

func (s socket) explain(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot open %s: %w", s.path, fs.ErrPermission)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if connection, ok := errors.AsType[*net.OpError](err); ok {
		err = connection.Err
	}
	return fmt.Errorf("%w on %s (%w)", errDown, s.path, err)
}
