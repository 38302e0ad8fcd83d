// Package content stores bytes by their hash, outside the journal's database.
//
// Content is first added or offered, which touches no disk, so a plan can read
// it. Only Persist writes. Everything is checked against its digest when read.
package content

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"nodectl/internal/storage/parallel"
)

// Source is a place outside the store where some content can be had.
type Source struct {
	// Name says where, in errors. It holds no credentials.
	Name string
	// Remote sources are tried last, and only by Persist.
	Remote bool
	Open   func(context.Context) (io.ReadCloser, error)
}

// Store is safe for concurrent use. Only the holder of the run lock may write.
type Store struct {
	dir string

	mu     sync.Mutex
	memory map[Digest][]byte
	alone  map[Digest]bool
	offers map[Digest][]Source
	// unsorted are the offers that are not in that map yet. Most runs never look one up.
	unsorted *offer
	// unlisted are offers that have yet to be worked out.
	unlisted []iter.Seq2[Digest, Source]
	index    index
	// written has the size of each file of the store that this process has written.
	written map[Digest]int64
}

// offer is a Source in a list, with the newest first.
type offer struct {
	digest  Digest
	source  Source
	earlier *offer
}

// New returns the store in dir, which need not exist.
func New(dir string) *Store {
	return &Store{dir: dir, memory: map[Digest][]byte{}, alone: map[Digest]bool{}, offers: map[Digest][]Source{}, written: map[Digest]int64{}}
}

// Add makes data readable by its digest. The caller must not change it afterwards.
func (s *Store) Add(data []byte) Digest {
	digest := Sum(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory[digest] = data
	return digest
}

// AddAll is Add for many pieces, which it asks for on all cores. It trusts their digests, and skips a piece that has none.
func (s *Store) AddAll(count int, piece func(i int) (Digest, []byte)) []Digest {
	digests, pieces := make([]Digest, count), make([][]byte, count)
	parallel.Each(count, func(i int) { digests[i], pieces[i] = piece(i) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.memory) < len(pieces) {
		grown := make(map[Digest][]byte, len(s.memory)+len(pieces))
		maps.Copy(grown, s.memory)
		s.memory = grown
	}
	for i, digest := range digests {
		if digest != "" {
			s.memory[digest] = pieces[i]
		}
	}
	return digests
}

// AddDocument is Add for what every run reads: it is stored in a file of its
// own, and so is found without reading the packs' indexes.
func (s *Store) AddDocument(data []byte) Digest {
	digest := s.Add(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alone[digest] = true
	return digest
}

// Offer notes where content can be had if it turns out to be needed.
func (s *Store) Offer(digest Digest, source Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsorted = &offer{digest: digest, source: source, earlier: s.unsorted}
}

// OfferEach is Offer for very many pieces. It goes through them only once some offer is looked for.
func (s *Store) OfferEach(offers iter.Seq2[Digest, Source]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlisted = append(s.unlisted, offers)
}

// Open streams content without using the network. The last Read fails with a
// MismatchError if the bytes are wrong, so use nothing before the end is reached.
func (s *Store) Open(ctx context.Context, digest Digest) (io.ReadCloser, error) {
	if data, ok := s.inMemory(digest); ok {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	r, err := s.openStored(digest)
	if !errors.Is(err, ErrMissing) {
		return r, err
	}
	for _, source := range s.sources(digest) {
		if source.Remote {
			break
		}
		if r, err = source.Open(ctx); err == nil {
			return check(r, digest, source.Name), nil
		}
	}
	return nil, err
}

// ErrTooLarge means that content is longer than the caller would hold in memory.
var ErrTooLarge = errors.New("content is too large")

// Read returns content of at most limit bytes. The caller must not change it.
func (s *Store) Read(ctx context.Context, digest Digest, limit int64) ([]byte, error) {
	data, ok := s.inMemory(digest)
	if !ok {
		r, err := s.Open(ctx, digest)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		// With the size known, a large spec is read without being copied as the buffer grows.
		buffer := bytes.NewBuffer(make([]byte, 0, min(sizeOf(r), limit)+bytes.MinRead))
		if _, err = buffer.ReadFrom(io.LimitReader(r, min(limit, math.MaxInt64-1)+1)); err != nil {
			return nil, err
		}
		data = buffer.Bytes()
	}
	if int64(len(data)) > limit {
		return nil, ErrTooLarge
	}
	return data, nil
}

// sizeOf returns 0 unless a reader is of a whole file of the store.
func sizeOf(r io.Reader) int64 {
	if file := storedFile(r); file != nil {
		if info, err := file.Stat(); err == nil {
			return info.Size()
		}
	}
	return 0
}

// Stored reports whether content is on disk.
func (s *Store) Stored(digest Digest) (bool, error) {
	_, ok, err := s.find(digest)
	return ok, err
}

// Size returns the length of content that is added or stored, and false for any other.
func (s *Store) Size(digest Digest) (int64, bool) {
	if data, ok := s.inMemory(digest); ok {
		return int64(len(data)), true
	}
	at, ok, _ := s.find(digest)
	if !ok || at.pack != "" {
		return at.size, ok
	}
	info, err := os.Stat(s.blobPath(digest))
	if err != nil {
		return 0, false
	}
	return info.Size(), true
}

// HoldsSize reports whether any large content of that length is stored.
func (s *Store) HoldsSize(size int64) bool {
	blobs, _ := listFiles(s.blobDir())
	return slices.ContainsFunc(blobs, func(blob string) bool {
		info, err := os.Stat(s.blobPath(Digest(blob)))
		return err == nil && info.Size() == size
	})
}

// Refresh forgets what is known of the disk, which another process may have changed.
func (s *Store) Refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index = nil
}

func (s *Store) inMemory(digest Digest) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data, ok := s.memory[digest]
	return data, ok
}

// sources returns the offers for digest, the local ones first.
func (s *Store) sources(digest Digest) []Source {
	s.mu.Lock()
	var newestFirst []*offer
	for ; s.unsorted != nil; s.unsorted = s.unsorted.earlier {
		newestFirst = append(newestFirst, s.unsorted)
	}
	for _, o := range slices.Backward(newestFirst) {
		s.offers[o.digest] = append(s.offers[o.digest], o.source)
	}
	for ; len(s.unlisted) > 0; s.unlisted = s.unlisted[1:] {
		for offered, source := range s.unlisted[0] {
			s.offers[offered] = append(s.offers[offered], source)
		}
	}
	offers := slices.Clone(s.offers[digest])
	s.mu.Unlock()
	remote := slices.DeleteFunc(slices.Clone(offers), func(o Source) bool { return !o.Remote })
	return append(slices.DeleteFunc(offers, func(o Source) bool { return o.Remote }), remote...)
}

func (s *Store) blobDir() string { return filepath.Join(s.dir, "blobs") }
func (s *Store) packDir() string { return filepath.Join(s.dir, "packs") }

func (s *Store) blobPath(digest Digest) string { return filepath.Join(s.blobDir(), string(digest)) }
