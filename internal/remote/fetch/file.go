package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"nodectl/internal/storage/content"
)

// Source is one file that can be had from several places.
type Source struct {
	// Mirrors are absolute paths and URLs. Paths are tried first, then URLs in order.
	Mirrors []string
	// SHA256 may be empty if no mirror is remote.
	SHA256 string
}

// origin is a Source that has been checked, and looked for on this machine.
type origin struct {
	name   string
	digest content.Digest
	// local is a file that had the digest, if there is one.
	local  string
	remote []location
}

// File returns the digest of a file, and offers it to the content store. It downloads nothing.
func (f *Fetcher) File(ctx context.Context, source Source) (content.Digest, error) {
	o, err := f.locate(ctx, source)
	if err != nil {
		return "", err
	}
	if o.local != "" {
		f.offerLocal(o.local, o.digest)
	}
	for i, at := range o.remote {
		f.host.Content.Offer(o.digest, content.Source{Name: at.name, Remote: true, Open: func(ctx context.Context) (io.ReadCloser, error) {
			return f.openMirror(ctx, at, o.digest, i < len(o.remote)-1)
		}})
	}
	return o.digest, nil
}

func (f *Fetcher) locate(ctx context.Context, source Source) (origin, error) {
	if len(source.Mirrors) == 0 {
		return origin{}, errors.New("a source needs a path or a URL")
	}
	o := origin{name: Redact(source.Mirrors[0]), digest: content.Digest(strings.ToLower(source.SHA256))}
	if sum, err := hex.DecodeString(source.SHA256); err != nil || len(sum) != 0 && len(sum) != sha256.Size {
		return o, fmt.Errorf("the sha256 of %s must be 64 hexadecimal digits", o.name)
	}
	var paths []string
	for _, mirror := range source.Mirrors {
		at, err := parseLocation(mirror, true)
		switch {
		case err != nil:
			return o, fmt.Errorf("cannot use %s: %w", at.name, err)
		case at.isLocal():
			paths = append(paths, at.path)
		case o.digest == "":
			return o, fmt.Errorf("%s is remote, so it needs a sha256", at.name)
		default:
			o.remote = append(o.remote, at)
		}
	}
	var failures []error
	for _, path := range paths {
		got, err := f.hashLocal(ctx, path)
		if err == nil && o.digest != "" && got != o.digest {
			err = mismatch(o.digest, got)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("cannot use %s: %w", path, err))
			continue
		}
		o.digest, o.local = got, path
		if len(o.remote) == 0 { // Otherwise the spec means the same with or without this copy.
			f.noteLocal(path, got)
		}
		if len(failures) > 0 && source.SHA256 == "" { // An earlier path may yet appear, with other content.
			f.host.Diagnostics.MarkVolatile()
		}
		return o, nil
	}
	if len(o.remote) == 0 {
		return o, joinLine(failures)
	}
	return o, nil
}

// openMirror names the mirror in every error, and logs it if another mirror's outcome will replace it.
func (f *Fetcher) openMirror(ctx context.Context, at location, want content.Digest, hasNext bool) (io.ReadCloser, error) {
	named := func(err error) error {
		err = fmt.Errorf("cannot download %s: %w", at.name, err)
		if hasNext && ctx.Err() == nil && !f.host.NoNetwork {
			f.host.Log.Warn().Msgf("%v; trying the next mirror", err)
		}
		return err
	}
	r, err := f.download(ctx, at, want)
	if err != nil {
		return nil, named(err)
	}
	return readCloser{Closer: r, Reader: readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		if err != nil && err != io.EOF { //nolint:errorlint // Only the bare value is a clean end.
			err = named(err)
		}
		return n, err
	})}, nil
}

func mismatch(want, got content.Digest) error {
	return fmt.Errorf("wrong checksum: expected sha256 %s, got %s", want, got)
}

// joinLine is errors.Join for the parts of one problem, which is shown on one line.
func joinLine(failures []error) error {
	joined := failures[0]
	for _, next := range failures[1:] {
		joined = fmt.Errorf("%w; %w", joined, next)
	}
	return joined
}
