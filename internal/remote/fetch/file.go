package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"

	"nodectl/internal/storage/content"
)

// Source is one file that can be had from several places.
type Source struct {
	// Mirrors are absolute paths and URLs. Paths are tried first, then URLs in order.
	Mirrors []string
	// A remote mirror needs at least one of the checksums.
	SHA256, SHA512 string
	// Decompress says that the file is compressed, and that its content is wanted.
	Decompress bool
	// Headers are sent to the web mirrors. They are secret.
	Headers map[string]string
	// CA holds certificates that are trusted beside the system's: PEM text, or the path of a PEM file.
	CA string
}

// origin is a Source that has been checked, and looked for on this machine.
type origin struct {
	name string
	// sums is never empty: where the source gives none, it has the digest of the local file.
	sums       checksums
	compressed bool
	// local is a file that matched the checksums, if there is one.
	local  string
	remote []location
}

// File returns the digest of a file, and offers it to the content store. It downloads
// nothing, unless the digest cannot be known otherwise: with SHA512 or Decompress.
func (f *Fetcher) File(ctx context.Context, source Source) (content.Digest, error) {
	if source.Decompress || source.SHA512 != "" {
		return f.singleFile(ctx, source)
	}
	o, err := f.locate(ctx, source)
	if err != nil {
		return "", err
	}
	digest, _ := o.sums.digest()
	if o.local != "" {
		f.offerLocal(o.local, digest)
	}
	for i, at := range o.remote {
		f.host.Content.Offer(digest, content.Source{Name: at.name, Remote: true, Open: func(ctx context.Context) (io.ReadCloser, error) {
			return f.openMirror(ctx, at, o.sums, i < len(o.remote)-1)
		}})
	}
	return digest, nil
}

// singleFile treats a file as an archive of one member, whose digest the cache remembers.
func (f *Fetcher) singleFile(ctx context.Context, source Source) (content.Digest, error) {
	a, err := f.load(ctx, source, true)
	if err != nil {
		return "", err
	}
	entry, err := a.member(singleMember)
	return entry.Digest, err
}

func (f *Fetcher) locate(ctx context.Context, source Source) (origin, error) {
	o, paths, err := parseSource(source)
	if err != nil {
		return o, err
	}
	var failures []error
	for _, path := range paths {
		digest, err := f.checkLocal(ctx, path, o)
		if err != nil {
			failures = append(failures, fmt.Errorf("cannot use %s: %w", path, err))
			continue
		}
		o.local = path
		if len(o.remote) == 0 { // Otherwise the spec means the same with or without this copy.
			f.noteLocal(path, digest)
		}
		if len(o.sums) == 0 {
			o.sums = checksumOfDigest(digest)
			if len(failures) > 0 { // An earlier path may yet appear, with other content.
				f.host.Diagnostics.MarkVolatile()
			}
		}
		return o, nil
	}
	if len(o.remote) == 0 {
		return o, joinLine(failures)
	}
	return o, nil
}

// parseSource checks a source, and returns its local mirrors apart.
func parseSource(source Source) (o origin, paths []string, err error) {
	if len(source.Mirrors) == 0 {
		return o, nil, errors.New("a source needs a path or a URL")
	}
	o = origin{name: Redact(source.Mirrors[0]), compressed: source.Decompress}
	if o.sums, err = checksumsOf(source, o.name); err != nil {
		return o, nil, err
	}
	access, err := accessOf(source)
	if err != nil {
		return o, nil, err
	}
	for _, mirror := range source.Mirrors {
		at, err := parseLocation(mirror, true)
		switch {
		case err != nil:
			return o, nil, fmt.Errorf("cannot use %s: %w", at.name, err)
		case at.isLocal():
			paths = append(paths, at.path)
		case len(o.sums) == 0:
			return o, nil, fmt.Errorf("%s is remote, so it needs a sha256 or a sha512", at.name)
		default:
			at.access = access
			o.remote = append(o.remote, at)
		}
	}
	return o, paths, nil
}

// checkLocal returns the digest of a local mirror, or why it cannot be used.
func (f *Fetcher) checkLocal(ctx context.Context, path string, o origin) (content.Digest, error) {
	got, err := f.hashLocal(ctx, path)
	want, isDigest := o.sums.digest()
	switch {
	case err != nil || len(o.sums) == 0 || got == want:
		return got, err
	case isDigest && !o.compressed:
		return got, o.sums[0].mismatch(string(got))
	}
	file, _, err := o.openVerified(ctx, path)
	if err != nil {
		return got, err
	}
	return got, file.Close()
}

// openVerified checks the very file that it opened, in case the path has been replaced since it was located.
func (o origin) openVerified(ctx context.Context, path string) (io.Closer, *io.SectionReader, error) {
	file, err := openRegular(path)
	if err != nil {
		return nil, nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	data := io.NewSectionReader(file, 0, size)
	if err == nil {
		err = o.sums.verify(ctx, data, o.compressed)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, data, nil
}

// openMirror streams a download, whose last Read fails if it does not match sums. It names the
// mirror in every error, and logs the error if the next mirror's outcome will replace it.
func (f *Fetcher) openMirror(ctx context.Context, at location, sums checksums, hasNext bool) (io.ReadCloser, error) {
	named := func(err error) error {
		err = cannotDownload(at, err)
		if hasNext && ctx.Err() == nil && !f.host.NoNetwork {
			f.host.Log.Warn().Msgf("%v; trying the next mirror", err)
		}
		return err
	}
	open := at.open
	if open == nil {
		open = func(ctx context.Context) (io.ReadCloser, error) { return f.download(ctx, at, true) }
	}
	body, err := open(ctx)
	if err != nil {
		return nil, named(err)
	}
	verified := sums.verifying(body)
	return readCloser{Closer: body, Reader: readerFunc(func(p []byte) (int, error) {
		n, err := verified.Read(p)
		if err != nil && err != io.EOF { //nolint:errorlint // Only the bare value is a clean end.
			err = named(err)
		}
		return n, err
	})}, nil
}

func cannotDownload(at location, err error) error {
	return fmt.Errorf("cannot download %s: %w", at.name, err)
}

// joinLine is errors.Join for the parts of one problem, which is shown on one line.
func joinLine(failures []error) error {
	joined := failures[0]
	for _, next := range failures[1:] {
		joined = fmt.Errorf("%w; %w", joined, next)
	}
	return joined
}
