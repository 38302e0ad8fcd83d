package content

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"

	"nodectl/internal/storage/durable"
	"nodectl/internal/storage/nocopy"
)

// A pack holds small pieces of content so that they cost one sync together:
// the pieces, then a hash and a length for each, then their count. Its name is
// the digest of that table. Integers are big-endian uint32.
const (
	packedLimit = 64 << 10
	hashSize    = 32
	entrySize   = hashSize + 4
	countSize   = 4
)

// piece is one entry of a pack's table.
type piece struct {
	digest       Digest
	offset, size int64
}

var errBadPack = errors.New("damaged pack")

// pack is an open pack file.
type pack struct {
	*os.File
	size   int64
	pieces []piece
	// sound means that the table matches the name and the length of the file.
	sound bool
}

func openPack(path string) (*pack, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	p := &pack{File: f}
	if err := p.readTable(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return p, nil
}

func (p *pack) readTable() error {
	info, err := p.Stat()
	if err != nil {
		return err
	}
	p.size = info.Size()
	var count [countSize]byte
	if _, err := p.ReadAt(count[:], p.size-countSize); err != nil {
		return errBadPack
	}
	length := int64(binary.BigEndian.Uint32(count[:])) * entrySize
	start := p.size - countSize - length
	if start < 0 {
		return errBadPack
	}
	table := make([]byte, length)
	if _, err := p.ReadAt(table, start); err != nil {
		return errBadPack
	}
	var end int64
	p.pieces, end = parseTable(table)
	p.sound = end == start && string(Sum(table)) == filepath.Base(p.Name())
	return nil
}

func parseTable(table []byte) (pieces []piece, end int64) {
	pieces = make([]piece, 0, len(table)/entrySize)
	// All digests share one text.
	text := make([]byte, 0, cap(pieces)*2*hashSize)
	for ; len(table) > 0; table = table[entrySize:] {
		size := int64(binary.BigEndian.Uint32(table[hashSize:]))
		text = hex.AppendEncode(text, table[:hashSize])
		pieces = append(pieces, piece{digest: Digest(nocopy.String(text[len(text)-2*hashSize:])), offset: end, size: size})
		end += size
	}
	return pieces, end
}

// read returns a piece that matches its digest.
func (p *pack) read(piece piece) ([]byte, error) {
	if piece.size > packedLimit {
		return nil, errBadPack
	}
	data := make([]byte, piece.size)
	if _, err := p.ReadAt(data, piece.offset); err != nil || Sum(data) != piece.digest {
		return nil, errBadPack
	}
	return data, nil
}

// packWriter creates its file with the first piece.
type packWriter struct {
	dir   string
	file  *os.File
	out   *bufio.Writer
	table []byte
	added map[Digest]bool
}

func (w *packWriter) add(digest Digest, data []byte) (err error) {
	if w.added[digest] {
		return nil
	}
	if w.file == nil {
		if w.file, err = os.CreateTemp(w.dir, durable.TempPattern); err != nil {
			return err
		}
		w.out, w.added = bufio.NewWriterSize(w.file, 256<<10), map[Digest]bool{}
	}
	w.added[digest] = true
	if w.table, err = hex.AppendDecode(w.table, []byte(digest)); err != nil {
		return err
	}
	w.table = binary.BigEndian.AppendUint32(w.table, uint32(len(data)))
	_, err = w.out.Write(data)
	return err
}

// finish makes the pack durable and returns its name, or "" if it is empty.
func (w *packWriter) finish() (string, error) {
	if w.file == nil {
		return "", nil
	}
	// A bufio.Writer keeps its first error for Flush.
	_, _ = w.out.Write(w.table)
	_, _ = w.out.Write(binary.BigEndian.AppendUint32(nil, uint32(len(w.table)/entrySize)))
	if err := w.out.Flush(); err != nil {
		return "", err
	}
	name, file := string(Sum(w.table)), w.file
	w.file = nil
	if err := durable.Publish(file, filepath.Join(w.dir, name)); err != nil {
		return "", err
	}
	return name, durable.Sync(w.dir)
}

func (w *packWriter) discard() {
	if w.file != nil {
		durable.Discard(w.file)
	}
}
