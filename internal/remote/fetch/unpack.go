package fetch

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
)

// record is one item of an archive, as the archive has it.
type record struct {
	// Entry has no digest yet, and its path is unchecked.
	Entry
	// hardLink names the earlier record whose content this one shares.
	hardLink string
	// body is valid until the next record.
	body io.Reader
}

var errNotArchive = errors.New("it is not a zip or tar archive (plain, gzip, bzip2, xz or zstd)")

// unpack visits the records of an archive in order, within the limits. It tells formats by content, not by name.
func unpack(ctx context.Context, file *io.SectionReader, visit func(record) error) error {
	magic := make([]byte, 4)
	_, _ = file.ReadAt(magic, 0) // A shorter file matches nothing.
	left := &allowance{bytes: maxFileSize + maxExpansion*file.Size(), entries: maxEntries}
	if bytes.HasPrefix(magic, []byte("PK\x03\x04")) || bytes.HasPrefix(magic, []byte("PK\x05\x06")) {
		return unpackZip(ctx, file, left, visit)
	}
	stream, err := decompress(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return err
	}
	defer stream.Close()
	// Extended headers belong to no record, so the stream has a bound of its own.
	const headerSize = 4 << 10
	return unpackTar(bounded(ctx, stream, left.bytes+maxEntries*headerSize), left, visit)
}

func unpackTar(stream io.Reader, left *allowance, visit func(record) error) error {
	archive := tar.NewReader(stream)
	for first := true; ; first = false {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			// A compressed stream's own checksum comes after the last record and some padding.
			_, err = io.Copy(io.Discard, io.LimitReader(stream, 1<<20))
			return err
		case first && (errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF)):
			return errNotArchive
		case err != nil:
			return err
		}
		if err := left.take(header.Name, uint64(max(header.Size, 0))); err != nil {
			return err
		}
		r := record{Entry: entryOf(header.FileInfo().Mode()), body: archive}
		r.Path = header.Name
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeLink:
			r.hardLink = path.Clean(header.Linkname)
		case tar.TypeSymlink:
			r.Target = header.Linkname
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

func unpackZip(ctx context.Context, file *io.SectionReader, left *allowance, visit func(record) error) error {
	guard := &directoryGuard{ReaderAt: file}
	archive, err := zip.NewReader(guard, file.Size())
	if err != nil {
		return err
	}
	guard.passed = true
	// The reader refuses a member that outgrows the size declared here.
	for _, member := range archive.File {
		if err := left.take(member.Name, member.UncompressedSize64); err != nil {
			return err
		}
	}
	for _, member := range archive.File {
		if err := visitZipped(ctx, member, visit); err != nil {
			return err
		}
	}
	return nil
}

// directoryGuard stops zip.NewReader, which holds the whole directory in memory, well before millions of entries.
type directoryGuard struct {
	io.ReaderAt
	entries int
	passed  bool
}

func (g *directoryGuard) ReadAt(p []byte, offset int64) (int, error) {
	n, err := g.ReaderAt.ReadAt(p, offset)
	if !g.passed {
		// The end of the directory is read twice, so the count is only rough.
		if g.entries += bytes.Count(p[:n], []byte("PK\x01\x02")); g.entries > maxEntries+maxEntries/10 {
			return 0, errTooManyEntries
		}
	}
	return n, err
}

func visitZipped(ctx context.Context, member *zip.File, visit func(record) error) error {
	body, err := member.Open()
	if err != nil {
		return fmt.Errorf("%q: %w", member.Name, err)
	}
	defer body.Close()
	r := record{Entry: entryOf(member.Mode()), body: bounded(ctx, body, maxFileSize)}
	r.Path = member.Name
	const unix, macOS = 3, 19
	if creator := member.CreatorVersion >> 8; creator != unix && creator != macOS || r.Mode == 0 {
		// Other systems record no mode, which would read as writable by all.
		if r.Mode = 0o644; r.Type == Directory {
			r.Mode = 0o755
		}
	}
	if r.Type == Symlink {
		target, err := io.ReadAll(io.LimitReader(body, maxPath+1))
		if err != nil {
			return err
		}
		r.Target = string(target)
	}
	return visit(r)
}

// allowance is what an archive may still hold. Declared sizes are taken from
// it before anything is decompressed, so a bomb is refused quickly.
type allowance struct {
	bytes   int64
	entries int
}

var errBomb = fmt.Errorf("it expands to more than the limit of %d GiB plus %d times its own size", maxFileSize>>30, maxExpansion)

func (a *allowance) take(name string, size uint64) error {
	if size > maxFileSize {
		return fmt.Errorf("%.200q: %w", name, tooLarge(maxFileSize))
	}
	a.bytes -= int64(size)
	a.entries--
	switch {
	case a.bytes < 0:
		return errBomb
	case a.entries < 0:
		return errTooManyEntries
	}
	return nil
}

// bounded fails once ctx ends or more than limit bytes have been read.
func bounded(ctx context.Context, r io.Reader, limit int64) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if err := context.Cause(ctx); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		if limit -= int64(n); limit < 0 {
			return n, errBomb
		}
		return n, err
	})
}
