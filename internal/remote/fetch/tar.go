package fetch

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// Types of record that archive/tar has no names for.
const (
	gnuVolumeLabel  = 'V'
	gnuDumpedFolder = 'D' // A folder in an incremental archive.
	gnuContinuation = 'M' // The rest of a file from the volume before.
	solarisACL      = 'A'
	solarisHeader   = 'X'
)

func isTar(stream io.Reader) bool {
	_, err := tar.NewReader(stream).Next()
	return err == nil || err == io.EOF // Only the bare value is a clean end.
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
			return errors.New("it is compressed, but holds no tar archive; for a single compressed file, use `decompress: true`")
		case err != nil:
			return err
		}
		if err := left.take(header.Name, uint64(max(header.Size, 0))); err != nil {
			return err
		}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader, gnuVolumeLabel, solarisACL:
			continue
		case gnuContinuation:
			return errors.New("it is one volume of several")
		case solarisHeader:
			return fmt.Errorf("%.200q is an extended header of Solaris tar, which is not supported; pack it again in the pax format", header.Name)
		}
		if err := visit(tarRecord(header, archive)); err != nil {
			return err
		}
	}
}

func tarRecord(header *tar.Header, body io.Reader) record {
	mode := header.FileInfo().Mode()
	// The oldest tars mark a folder only by a slash.
	if header.Typeflag == gnuDumpedFolder || header.Typeflag == tar.TypeReg && strings.HasSuffix(header.Name, "/") {
		mode |= fs.ModeDir
	}
	r := record{Entry: entryOf(mode), body: body}
	r.Path = header.Name
	switch header.Typeflag {
	case tar.TypeLink:
		r.hardLink = path.Clean(header.Linkname)
	case tar.TypeSymlink:
		r.Target = header.Linkname
	}
	return r
}
