package content

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"nodectl/internal/durable"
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

// place is where content is stored: in a pack, or else in a file of its own.
type place struct {
	pack         string
	offset, size int64
}

type index struct {
	places map[Digest]place
	// damaged are the packs whose tables cannot be trusted.
	damaged []string
}

func (s *Store) loadIndex() (*index, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index != nil {
		return s.index, nil
	}
	idx := &index{places: map[Digest]place{}}
	packs, err := listFiles(s.packDir())
	if err != nil {
		return nil, err
	}
	for _, pack := range packs {
		path := filepath.Join(s.packDir(), pack)
		if err := readPackTable(path, idx.places); errors.Is(err, errBadPack) {
			idx.damaged = append(idx.damaged, path)
		} else if err != nil {
			return nil, fmt.Errorf("cannot read stored content: %w", err)
		}
	}
	blobs, err := listFiles(s.blobDir())
	if err != nil {
		return nil, err
	}
	for _, blob := range blobs {
		idx.places[Digest(blob)] = place{}
	}
	s.index = idx
	return idx, nil
}

// listFiles returns the finished files in dir.
func listFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot list stored content: %w", err)
	}
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

var errBadPack = errors.New("damaged pack")

func readPackTable(path string, into map[Digest]place) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() < countSize {
		return errBadPack
	}
	var count [countSize]byte
	if _, err := f.ReadAt(count[:], info.Size()-countSize); err != nil {
		return err
	}
	length := int64(binary.BigEndian.Uint32(count[:])) * entrySize
	if length > info.Size()-countSize {
		return errBadPack
	}
	table := make([]byte, length)
	if _, err := f.ReadAt(table, info.Size()-countSize-length); err != nil {
		return err
	}
	name := filepath.Base(path)
	if string(Sum(table)) != name {
		return errBadPack
	}
	addTable(into, name, table)
	return nil
}

func addTable(into map[Digest]place, pack string, table []byte) {
	var offset int64
	for ; len(table) > 0; table = table[entrySize:] {
		size := int64(binary.BigEndian.Uint32(table[hashSize:]))
		into[Digest(hex.EncodeToString(table[:hashSize]))] = place{pack: pack, offset: offset, size: size}
		offset += size
	}
}

// packWriter creates its file with the first piece.
type packWriter struct {
	dir   string
	file  *os.File
	out   *bufio.Writer
	table []byte
}

func (w *packWriter) add(digest Digest, data []byte) (err error) {
	if w.file == nil {
		if w.file, err = os.CreateTemp(w.dir, durable.TempPattern); err != nil {
			return err
		}
		w.out = bufio.NewWriterSize(w.file, 256<<10)
	}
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
	return name, durable.SyncDir(w.dir)
}

func (w *packWriter) discard() {
	if w.file != nil {
		durable.Discard(w.file)
	}
}
