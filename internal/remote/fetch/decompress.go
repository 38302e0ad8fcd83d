package fetch

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz/lzma"
)

const compressors = "gzip, bzip2, xz, zstd, lzma, lzip or lz4"

var errNotCompressed = errors.New("it is not compressed with " + compressors)

// Decompressed returns a stream without its compression, if it has any.
func Decompressed(stream io.Reader) (io.Reader, error) {
	// decompress goes on with a buffer of this size, and so does not lose what it has looked at.
	in := bufio.NewReaderSize(stream, bufferSize)
	plain, err := decompress(in)
	if errors.Is(err, errNotCompressed) {
		return in, nil
	}
	return plain, err
}

const bufferSize = 64 << 10

// decompress recognises a compressed stream by its first bytes.
func decompress(compressed io.Reader) (io.Reader, error) {
	in := bufio.NewReaderSize(compressed, bufferSize)
	head, _ := in.Peek(8) // A shorter file gives what it has.
	startsWith := func(magic string) bool { return strings.HasPrefix(string(head), magic) }
	switch {
	case startsWith("\x1f\x8b"):
		return concatenated(in, openGzipMember), nil
	case startsWith("BZh"):
		return paddedStream(bzip2.NewReader(in), in, bzip2.StructuralError("bad magic value in continuation file")), nil
	case startsWith("\xfd7zXZ\x00"):
		return openXZ(in)
	case startsWith("\x28\xb5\x2f\xfd"), isSkippableFrame(head):
		return openZstd(in)
	case startsWith("\x5d\x00\x00"):
		return lzma.ReaderConfig{DictCap: maxWindow}.NewReader(in)
	case startsWith(lzipMagic):
		return concatenated(in, openLzipMember), nil
	case startsWith("\x04\x22\x4d\x18"), startsWith("\x02\x21\x4c\x18"):
		return paddedStream(lz4.NewReader(in), in, lz4.ErrInvalidFrame), nil
	}
	return nil, errNotCompressed
}

// isSkippableFrame recognises the frame of metadata that pzstd puts first.
func isSkippableFrame(head []byte) bool {
	return len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
}

func openGzipMember(in *bufio.Reader) (io.Reader, error) {
	member, err := gzip.NewReader(in)
	if err != nil {
		return nil, err
	}
	member.Multistream(false)
	return member, nil
}

func openZstd(in *bufio.Reader) (io.Reader, error) {
	// With a concurrency of one the decoder starts no goroutine, so it needs no Close.
	stream, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return paddedStream(stream, in, zstd.ErrMagicMismatch), nil
}

func openXZ(in io.Reader) (io.Reader, error) {
	stream, err := xz.NewReader(in, maxWindow)
	if err != nil {
		return nil, explainXZ(err)
	}
	return readerFunc(func(p []byte) (int, error) {
		n, err := stream.Read(p)
		return n, explainXZ(err)
	}), nil
}

func explainXZ(err error) error {
	switch {
	case errors.Is(err, xz.ErrMemlimit):
		return fmt.Errorf("its xz dictionary is larger than the limit of %s", byteCount(maxWindow))
	case errors.Is(err, xz.ErrOptions):
		return errors.New("it uses an xz filter that is not supported, such as --arm64 or --riscv; compress it again without that")
	}
	return err
}

// concatenated reads compressed members one after another, as the parallel compressors write them.
func concatenated(in *bufio.Reader, open func(*bufio.Reader) (io.Reader, error)) io.Reader {
	var member io.Reader
	return readerFunc(func(p []byte) (n int, err error) {
		for n == 0 && err == nil && len(p) > 0 {
			if member == nil {
				if member, err = nextMember(in, open); err != nil {
					return 0, err
				}
			}
			if n, err = member.Read(p); errors.Is(err, io.EOF) {
				member, err = nil, nil
			}
		}
		return n, err
	})
}

func nextMember(in *bufio.Reader, open func(*bufio.Reader) (io.Reader, error)) (io.Reader, error) {
	next, err := in.Peek(1)
	if err != nil {
		return nil, err
	}
	if next[0] == 0 {
		return nil, skipPadding(in)
	}
	return open(in)
}

// paddedStream lets a stream be followed by zeros. Its decoder takes those for another member, and fails with badMagic.
func paddedStream(stream, in io.Reader, badMagic error) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := stream.Read(p)
		if errors.Is(err, badMagic) {
			err = skipPadding(in)
		}
		return n, err
	})
}

// skipPadding returns io.EOF if only zeros are left. bsdtar and tape drives fill their last block with them.
func skipPadding(in io.Reader) error {
	block := make([]byte, 4<<10)
	for {
		n, err := in.Read(block)
		if len(bytes.TrimLeft(block[:n], "\x00")) > 0 {
			return errors.New("it has other data after its compressed stream")
		}
		if err != nil {
			return err
		}
	}
}
