package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrUnchanged means that the server still has the version that the caller knows.
var ErrUnchanged = errors.New("the file has not changed")

// Version is how a web server tells one state of a file from another. The zero value matches none.
type Version struct {
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"lastModified,omitempty"`
}

// OpenIfChanged streams a remote file unless it is still the known version. It sets known to the version that it opens.
func (f *Fetcher) OpenIfChanged(ctx context.Context, location string, known *Version) (io.ReadCloser, error) {
	at, err := parseLocation(location, false)
	var body io.ReadCloser
	if err == nil {
		at.known = known
		body, err = f.download(ctx, at, false)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", at.name, err)
	}
	return body, nil
}

func (v *Version) addTo(request *http.Request) {
	switch {
	case v == nil:
	case v.ETag != "":
		request.Header.Set("If-None-Match", v.ETag)
	case v.LastModified != "":
		request.Header.Set("If-Modified-Since", v.LastModified)
	}
}

func (v *Version) takeFrom(response *http.Response) {
	if v == nil {
		return
	}
	*v = Version{ETag: response.Header.Get("ETag")}
	// A file from this very second may change again and keep its date.
	if modified := response.Header.Get("Last-Modified"); modified != response.Header.Get("Date") {
		v.LastModified = modified
	}
}
