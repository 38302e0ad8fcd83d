package content

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// place is where content is stored: in a pack, or else in a file of its own.
type place struct {
	pack         string
	offset, size int64
}

type index map[Digest]place

func (idx index) add(pack string, pieces ...piece) {
	for _, piece := range pieces {
		idx[piece.digest] = place{pack: pack, offset: piece.offset, size: piece.size}
	}
}

// note adds to the index, if one is loaded.
func (s *Store) note(pack string, pieces ...piece) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index != nil {
		s.index.add(pack, pieces...)
	}
}

// A reader holds no lock, so retention can rewrite a pack under it. The new
// pack is in place before the old one goes, so looking again finds it.
const looks = 5

// LoadIndex does now what the first search would. That reports any error.
func (s *Store) LoadIndex() { _, _ = s.loadIndex() }

func (s *Store) loadIndex() (idx index, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for look := 1; s.index == nil; look++ {
		if s.index, err = s.readIndex(); err != nil && (look == looks || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("cannot read stored content: %w", err)
		}
	}
	return s.index, nil
}

// readIndex passes over damaged packs, so that their content is stored anew.
func (s *Store) readIndex() (index, error) {
	sound, count := map[string][]piece{}, 0
	packs, err := listFiles(s.packDir())
	if err != nil {
		return nil, err
	}
	for _, name := range packs {
		p, err := openPack(s.packPath(name))
		if errors.Is(err, errBadPack) {
			continue
		} else if err != nil {
			return nil, err
		}
		if _ = p.Close(); p.sound {
			sound[name], count = p.pieces, count+len(p.pieces)
		}
	}
	idx := make(index, count)
	for _, name := range packs {
		idx.add(name, sound[name]...)
	}
	blobs, err := listFiles(s.blobDir())
	if err != nil {
		return nil, err
	}
	for _, blob := range blobs {
		idx[Digest(blob)] = place{}
	}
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
		if entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func (s *Store) openStored(digest Digest) (io.ReadCloser, error) {
	s.mu.Lock()
	indexed := s.index != nil
	s.mu.Unlock()
	if !indexed && len(digest) == 2*hashSize {
		if r, err := s.openAt(digest, place{}); err == nil {
			return r, nil
		}
	}
	for range looks {
		at, ok, err := s.find(digest)
		if err != nil {
			return nil, err
		}
		if !ok {
			break
		}
		if r, err := s.openAt(digest, at); !errors.Is(err, fs.ErrNotExist) {
			return r, err
		}
		s.Refresh()
	}
	return nil, ErrMissing
}

func (s *Store) find(digest Digest) (at place, ok bool, err error) {
	idx, err := s.loadIndex()
	s.mu.Lock()
	defer s.mu.Unlock()
	at, ok = idx[digest]
	return at, ok, err
}

func (s *Store) openAt(digest Digest, at place) (io.ReadCloser, error) {
	path := s.blobPath(digest)
	if at.pack != "" {
		path = s.packPath(at.pack)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read stored content in %s: %w", s.dir, errors.Unwrap(err))
	}
	if at.pack == "" {
		return checkStored(f, digest, s.dir), nil
	}
	section := struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, at.offset, at.size), f}
	return checkStored(section, digest, s.dir), nil
}
