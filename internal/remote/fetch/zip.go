package fetch

import (
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"
)

// The compression methods of zip that archive/zip has no names for.
const (
	zipDeflate64 = 9
	zipBzip2     = 12
	zipLZMA      = 14
	zipZstd      = 93
	zipXZ        = 95
)

// The systems that a member may say it was packed on.
const (
	zipFromDOS   = 0
	zipFromUnix  = 3
	zipFromMacOS = 19
)

func unpackZip(ctx context.Context, file *io.SectionReader, left *allowance, visit func(record) error) error {
	guard := &directoryGuard{ReaderAt: file}
	archive, err := zip.NewReader(guard, file.Size())
	if errors.Is(err, zip.ErrFormat) {
		return errNotArchive
	} else if err != nil {
		return err
	}
	guard.passed = true
	// openZipped refuses a member that outgrows the size declared here.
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
	name := zippedName(member)
	r := record{Entry: entryOf(zippedMode(member, name))}
	r.Path = name
	if r.Type == Directory {
		return visit(r)
	}
	body, err := openZipped(member)
	if err != nil {
		return fmt.Errorf("%.200q: %w", name, err)
	}
	r.body = bounded(ctx, body, maxFileSize)
	if r.Type == Symlink {
		target, err := io.ReadAll(io.LimitReader(body, maxPath+1))
		if err != nil {
			return fmt.Errorf("%.200q: %w", name, err)
		}
		r.Target = string(target)
	}
	return visit(r)
}

// zippedName returns a member's path with slashes. Its bytes are not converted from any code page.
func zippedName(member *zip.File) string {
	name := member.Name
	if unicode, ok := unicodeName(member); ok {
		name = unicode
	}
	// Windows PowerShell writes backslashes. Elsewhere they are ordinary characters.
	if member.CreatorVersion>>8 == zipFromDOS && !strings.Contains(name, "/") {
		name = strings.ReplaceAll(name, `\`, "/")
	}
	return name
}

// unicodeName reads the extra field in which Windows tools repeat a name in UTF-8.
// The field holds a version, the CRC of the name that it stands for, and the text.
func unicodeName(member *zip.File) (string, bool) {
	const unicodePathTag = 0x7075
	for extra := member.Extra; len(extra) >= 4; {
		tag, size := binary.LittleEndian.Uint16(extra), int(binary.LittleEndian.Uint16(extra[2:]))
		if size > len(extra)-4 {
			break
		}
		field := extra[4 : 4+size]
		if tag == unicodePathTag && size > 5 && field[0] == 1 && binary.LittleEndian.Uint32(field[1:]) == crc32.ChecksumIEEE([]byte(member.Name)) {
			return string(field[5:]), true
		}
		extra = extra[4+size:]
	}
	return "", false
}

// zippedMode returns the type and permissions that unzip gives a member, except
// that one from Windows is never writable by others.
func zippedMode(member *zip.File, name string) fs.FileMode {
	mode := member.Mode()
	if strings.HasSuffix(name, "/") {
		mode |= fs.ModeDir
	}
	// zip records the type of what it read from, which may have been a pipe.
	mode &= fs.ModeDir | fs.ModeSymlink | fs.ModeSticky | fs.ModePerm
	system := member.CreatorVersion >> 8
	if (system == zipFromUnix || system == zipFromMacOS) && mode.Perm() != 0 {
		return mode
	}
	const dosReadOnly = 1
	permissions := fs.FileMode(0o644)
	switch {
	case mode.IsDir():
		permissions = 0o755
	case member.ExternalAttrs&dosReadOnly != 0:
		permissions = 0o444
	}
	// Some tools that claim DOS record Unix permissions too. They count if they agree with the DOS attributes.
	if recorded := fs.FileMode(member.ExternalAttrs >> 16).Perm(); system == zipFromDOS && recorded&0o700 == permissions&0o700 {
		permissions = recorded &^ 0o022
	}
	return mode.Type() | permissions
}

// openZipped returns a member's content. The last Read fails if its size or CRC is wrong.
func openZipped(member *zip.File) (io.Reader, error) {
	const encrypted = 1
	if member.Flags&encrypted != 0 {
		return nil, errors.New("it is encrypted")
	}
	raw, err := member.OpenRaw()
	if err != nil {
		return nil, err
	}
	body, err := decompressZipped(member, bufio.NewReader(raw))
	if err != nil {
		return nil, err
	}
	crc, size := crc32.NewIEEE(), uint64(0)
	return readerFunc(func(p []byte) (int, error) {
		n, err := body.Read(p)
		crc.Write(p[:n])
		size += uint64(n)
		switch ended := errors.Is(err, io.EOF); {
		case size > member.UncompressedSize64, ended && size < member.UncompressedSize64:
			return n, zip.ErrFormat
		case ended && member.CRC32 != 0 && crc.Sum32() != member.CRC32:
			return n, zip.ErrChecksum
		}
		return n, err
	}), nil
}

// decompressZipped stands in for zip.RegisterDecompressor, whose functions are not told the size that LZMA needs.
func decompressZipped(member *zip.File, raw *bufio.Reader) (io.Reader, error) {
	if member.UncompressedSize64 == 0 && member.CompressedSize64 == 0 {
		return raw, nil
	}
	switch member.Method {
	case zip.Store:
		return raw, nil
	case zip.Deflate:
		return flate.NewReader(raw), nil
	case zipBzip2:
		return bzip2.NewReader(raw), nil
	case zipZstd:
		return openZstd(raw)
	case zipXZ:
		return openXZ(raw)
	case zipLZMA:
		// Two bytes of version and two of length come before the five of properties.
		header := make([]byte, 9)
		if _, err := io.ReadFull(raw, header); err != nil {
			return nil, zip.ErrFormat
		}
		return openRawLZMA(raw, header[4:], member.UncompressedSize64)
	case zipDeflate64:
		return nil, errors.New("it is compressed with Deflate64, which is not supported; pack it again with plain Deflate")
	}
	return nil, fmt.Errorf("it is compressed with method %d of zip, which is not supported; pack it again with Deflate", member.Method)
}
