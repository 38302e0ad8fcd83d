package fetch

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

// decompress passes on as it is whatever it does not recognise.
func decompress(compressed io.Reader) (io.ReadCloser, error) {
	r := bufio.NewReaderSize(compressed, 64<<10)
	head, _ := r.Peek(64) // A shorter file gives what it has.
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.HasPrefix(head, []byte("BZh")):
		return io.NopCloser(bzip2.NewReader(r)), nil
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		if xzWindow(head) > maxWindow {
			return nil, fmt.Errorf("its xz dictionary is larger than the limit of %s", byteCount(maxWindow))
		}
		stream, err := xz.NewReader(r)
		return io.NopCloser(stream), err
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		stream, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return stream.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}

// xzWindow returns the dictionary size of a stream's first block, or 0. The decoder allocates whatever it is told.
func xzWindow(head []byte) int64 {
	const flagsAt, hasCompressedSize, hasSize = 13, 0x40, 0x80
	if len(head) <= flagsAt {
		return 0
	}
	flags, rest := head[flagsAt], head[flagsAt+1:]
	for _, field := range []byte{hasCompressedSize, hasSize} {
		if flags&field != 0 {
			_, n := binary.Uvarint(rest)
			rest = rest[max(n, 0):]
		}
	}
	properties, isLZMA2 := bytes.CutPrefix(rest, []byte("\x21\x01"))
	if !isLZMA2 || len(properties) == 0 {
		return 0
	}
	size, _ := lzma.DecodeDictCap(properties[0]) // The decoder reports a bad one.
	return size
}
