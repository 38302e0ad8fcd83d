package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"nodectl/internal/storage/content"
)

// spool holds an archive's wanted members unpacked, one after another, so that
// one pass through the archive serves them all, in any order.
type spool struct {
	file    *os.File
	size    int64
	offered map[content.Digest]bool
	held    map[content.Digest]*io.SectionReader
}

func (a *archive) offer(entries ...Entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spool.offered == nil {
		a.spool.offered, a.spool.held = map[content.Digest]bool{}, map[content.Digest]*io.SectionReader{}
	}
	remote := a.file == nil && a.local == "" && !a.isCached()
	for _, entry := range entries {
		if entry.Type != Regular || a.spool.offered[entry.Digest] {
			continue
		}
		a.spool.offered[entry.Digest] = true
		name := entry.Path + " in " + a.name
		if a.single {
			name = a.name
		}
		a.fetcher.host.Content.Offer(entry.Digest, content.Source{
			Name:   name,
			Remote: remote,
			Open:   func(ctx context.Context) (io.ReadCloser, error) { return a.openMember(ctx, entry.Digest) },
		})
	}
}

func (a *archive) openMember(ctx context.Context, digest content.Digest) (io.ReadCloser, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spool.held[digest] == nil {
		if err := a.open(ctx); err != nil {
			return nil, err
		}
		if err := a.fillSpool(ctx); err != nil {
			return nil, fmt.Errorf("cannot unpack %s: %w", a.name, err)
		}
	}
	held := a.spool.held[digest]
	return io.NopCloser(io.NewSectionReader(held, 0, held.Size())), nil
}

var errSpoolFull = errors.New("all wanted members are unpacked")

// fillSpool unpacks every member that was offered to the content store. It looks by path first, and
// then by digest, since a later record may replace the path that a hard link points to.
func (a *archive) fillSpool(ctx context.Context) error {
	s := &a.spool
	if s.file == nil {
		var err error
		if s.file, err = scratchFile(); err != nil {
			return err
		}
	}
	for _, byName := range []bool{true, false} {
		err := a.records(ctx, func(r record) error {
			if r.Type != Regular || r.hardLink != "" {
				return nil
			}
			if entry, _ := a.index.find(path.Clean(r.Path)); byName && !s.lacks(entry.Digest) {
				return nil
			}
			return s.add(r.body)
		})
		if errors.Is(err, errSpoolFull) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errors.New("it changed while it was being read")
}

func (s *spool) lacks(digest content.Digest) bool { return s.offered[digest] && s.held[digest] == nil }

func (s *spool) add(body io.Reader) error {
	digest, size, err := content.SumReader(io.TeeReader(body, io.NewOffsetWriter(s.file, s.size)))
	if err != nil || !s.lacks(digest) {
		return err
	}
	s.held[digest] = io.NewSectionReader(s.file, s.size, size)
	s.size += size
	if len(s.held) == len(s.offered) {
		return errSpoolFull
	}
	return nil
}

// scratchFile returns a temporary file with no name, so that a killed run leaves nothing behind.
func scratchFile() (*os.File, error) {
	dir := os.Getenv("TMPDIR")
	if dir == "" {
		dir = "/var/tmp" // /tmp is often held in memory.
	}
	file, err := os.CreateTemp(dir, "nodectl-")
	if err != nil {
		file, err = os.CreateTemp("", "nodectl-")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary file (TMPDIR says where): %w", err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
