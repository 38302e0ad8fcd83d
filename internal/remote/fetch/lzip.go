package fetch

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"

	"github.com/ulikunitz/xz/lzma"
)

const lzipMagic = "LZIP\x01"

var errBadLzip = errors.New("its lzip data is damaged")

// openLzipMember reads one member: a header, an LZMA stream, and a trailer that starts with a CRC.
func openLzipMember(in *bufio.Reader) (io.Reader, error) {
	header := make([]byte, len(lzipMagic)+1)
	if _, err := io.ReadFull(in, header); err != nil || !bytes.HasPrefix(header, []byte(lzipMagic)) {
		return nil, errBadLzip
	}
	// The upper bits of this byte make the dictionary a little smaller. A larger one decodes the same.
	dictionary := uint32(1) << (header[len(lzipMagic)] & 0x1f)
	const defaultProperties, unknownSize = 0x5d, math.MaxUint64
	stream, err := openRawLZMA(in, binary.LittleEndian.AppendUint32([]byte{defaultProperties}, dictionary), unknownSize)
	if err != nil {
		return nil, err
	}
	crc := crc32.NewIEEE()
	checkTrailer := readerFunc(func([]byte) (int, error) {
		trailer := make([]byte, 20)
		if _, err := io.ReadFull(in, trailer); err != nil || binary.LittleEndian.Uint32(trailer) != crc.Sum32() {
			return 0, errBadLzip
		}
		return 0, io.EOF
	})
	return io.MultiReader(io.TeeReader(stream, crc), checkTrailer), nil
}

// openRawLZMA decodes the LZMA stream of a lzip or zip member, which lacks the header of a .lzma file.
func openRawLZMA(in *bufio.Reader, properties []byte, size uint64) (io.Reader, error) {
	header := binary.LittleEndian.AppendUint64(properties, size)
	return lzma.ReaderConfig{DictCap: maxWindow}.NewReader(struct {
		io.Reader
		io.ByteReader
	}{io.MultiReader(bytes.NewReader(header), in), in})
}
