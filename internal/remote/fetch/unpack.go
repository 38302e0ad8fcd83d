package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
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

var errNotArchive = errors.New("it is not a zip or tar archive (plain, " + compressors + ")")

// unpack visits the records of an archive in order, within the limits. It recognises formats by content, not by name.
func unpack(ctx context.Context, file *io.SectionReader, visit func(record) error) error {
	left := &allowance{bytes: maxFileSize + maxExpansion*file.Size(), entries: maxEntries}
	// Extended headers belong to no record, so a tar stream has a bound of its own.
	const headerSize = 4 << 10
	streamLimit := left.bytes + maxEntries*headerSize

	// A plain tar is tried first, since it starts with a file's name, which may look like any other format.
	if isTar(bounded(ctx, fromStart(file), streamLimit)) {
		return unpackTar(bounded(ctx, fromStart(file), streamLimit), left, visit)
	}
	switch stream, err := decompress(fromStart(file)); {
	case err == nil:
		return unpackTar(bounded(ctx, stream, streamLimit), left, visit)
	case !errors.Is(err, errNotCompressed):
		return err
	}
	// A zip is found from its end, and may start with anything, such as the script that runs a jar.
	return unpackZip(ctx, file, left, visit)
}

func fromStart(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(file, 0, file.Size())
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
	var read int64
	return readerFunc(func(p []byte) (int, error) {
		if err := context.Cause(ctx); err != nil {
			return 0, err
		}
		n, err := r.Read(p)
		if read += int64(n); read > limit {
			return n, tooLarge(limit)
		}
		return n, err
	})
}
