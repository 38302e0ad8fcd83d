package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

// location is a path of this machine, an S3 object or a web address.
type location struct {
	// name is safe to show.
	name string
	// path is a local path, or the key in bucket.
	path   string
	bucket string
	web    *url.URL
	access access
	// known, if set, makes the request conditional.
	known *Version
	// open, if set, reads a file that no address names, such as one in an image.
	open func(context.Context) (io.ReadCloser, error)
}

func (l location) isLocal() bool { return l.bucket == "" && l.web == nil }

var (
	errBadURL    = errors.New("it is not a valid URL")
	errPlainHTTP = errors.New("plain http is only for loopback, or for a file with a checksum; use https")
)

// parseLocation accepts plain http to another machine only if the content will be checked against a checksum.
func parseLocation(text string, checksummed bool) (location, error) {
	at := location{name: Redact(text)}
	scheme, rest := splitScheme(text)
	switch scheme {
	case "":
		if !path.IsAbs(text) {
			return at, errors.New("it is neither an absolute path nor a URL")
		}
		at.path = path.Clean(text)
	case "file":
		u, err := url.Parse(text)
		if err != nil || u.Host != "" && u.Host != "localhost" || !path.IsAbs(u.Path) {
			return at, errors.New("a file URL reads file:///absolute/path")
		}
		at.path = path.Clean(u.Path)
	case "s3":
		if at.bucket, at.path, _ = strings.Cut(rest, "/"); at.bucket == "" || at.path == "" || strings.Contains(at.bucket, "@") {
			return at, errors.New("an S3 URL reads s3://bucket/key")
		}
	case "http", "https":
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" {
			return at, errBadURL // The parser's own error quotes the password.
		}
		if !checksummed && !isPrivateChannel(u) {
			return at, errPlainHTTP
		}
		at.web = u
	default:
		return at, fmt.Errorf("%s:// is not supported; use a path, https:// or s3://", scheme)
	}
	return at, nil
}

// isPrivateChannel reports whether nobody on the network can alter what u answers.
func isPrivateChannel(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Hostname() == "localhost" || err == nil && address.IsLoopback()
}

func splitScheme(text string) (scheme, rest string) {
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok || strings.Contains(scheme, "/") {
		return "", text
	}
	return strings.ToLower(scheme), rest
}

// IsRemote reports whether reading a location takes the network.
func IsRemote(location string) bool {
	scheme, _ := splitScheme(location)
	return scheme != "" && scheme != "file"
}

// Redact returns a location without its credentials and query, for output.
func Redact(location string) string {
	scheme, rest := splitScheme(location)
	if scheme == "" {
		return location
	}
	if u, err := url.Parse(location); err == nil {
		return scheme + "://" + u.Host + u.EscapedPath()
	}
	// An unescaped character in a password is the usual reason, so cut generously.
	at, query := strings.LastIndex(rest, "@"), strings.IndexAny(rest+"?", "?#")
	if at > query {
		return scheme + "://..."
	}
	return scheme + "://" + rest[at+1:query]
}

// Resolve returns the location that relative names in the document at base.
func Resolve(base, relative string) (string, error) {
	if scheme, _ := splitScheme(relative); scheme != "" {
		return relative, nil
	}
	at, err := parseLocation(base, true)
	if err != nil {
		return "", fmt.Errorf("cannot resolve a location against %s: %w", at.name, err)
	}
	if at.web != nil {
		resolved, err := at.web.Parse(relative)
		if err != nil {
			return "", fmt.Errorf("cannot resolve a location against %s: %w", at.name, errBadURL)
		}
		return resolved.String(), nil
	}
	if !path.IsAbs(relative) {
		relative = path.Join("/", path.Dir(at.path), relative)
	}
	if at.bucket != "" {
		return "s3://" + at.bucket + path.Clean(relative), nil
	}
	return path.Clean(relative), nil
}
