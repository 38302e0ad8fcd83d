package content

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
)

const parallelFetches = 4

// FetchError says which content could not be had from any of its sources.
type FetchError struct {
	Digest Digest
	Err    error
}

func (e *FetchError) Error() string { return e.Err.Error() }
func (e *FetchError) Unwrap() error { return e.Err }

// Persist makes content durable, fetching from its sources what is not yet stored.
func (s *Store) Persist(ctx context.Context, digests []Digest) error {
	missing, err := s.missing(digests)
	if err != nil {
		return err
	}
	if len(digests) > 0 {
		err = s.write(ctx, missing)
	}
	if err != nil {
		return fmt.Errorf("cannot store content: %w", err)
	}
	s.unload(missing)
	return nil
}

// Restock stores those of digests that have been added or are on local offer,
// and returns the others. It uses no network, and no disk where nothing is on offer.
func (s *Store) Restock(ctx context.Context, digests []Digest) (left []Digest, err error) {
	var offered []Digest
	for _, digest := range digests {
		if s.atHand(ctx, digest) {
			offered = append(offered, digest)
		} else {
			left = append(left, digest)
		}
	}
	return left, s.Persist(ctx, offered)
}

// atHand reads an offer through: the file behind it may have changed since.
func (s *Store) atHand(ctx context.Context, digest Digest) bool {
	if _, ok := s.inMemory(digest); ok {
		return true
	}
	return slices.ContainsFunc(s.sources(digest), func(source Source) bool {
		if source.Remote {
			return false
		}
		r, err := source.Open(ctx)
		return err == nil && matches(r, digest)
	})
}

func (s *Store) missing(digests []Digest) ([]Digest, error) {
	var missing []Digest
	seen := map[Digest]bool{"": true}
	for _, digest := range digests {
		if seen[digest] {
			continue
		}
		stored, err := s.Stored(digest)
		if err != nil {
			return nil, err
		}
		if !stored {
			missing, seen[digest] = append(missing, digest), true
		}
	}
	return missing, nil
}

// batch is the work of one Persist.
type batch struct {
	*Store
	packing sync.Mutex
	pack    packWriter
}

func (s *Store) write(ctx context.Context, digests []Digest) error {
	if err := errors.Join(durable.MkdirAll(s.dir), durable.MkdirAll(s.blobDir()), durable.MkdirAll(s.packDir())); err != nil {
		return err
	}
	b := &batch{Store: s, pack: packWriter{dir: s.packDir()}}
	defer b.pack.discard()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	// What is in memory waits for nothing, so one goroutine does all of it.
	group.Go(func() error { return b.putFromMemory(digests) })
	for _, digest := range digests {
		if _, held := s.inMemory(digest); !held {
			group.Go(func() error { return b.fetch(ctx, digest) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	name, err := b.pack.finish()
	if err != nil {
		return err
	}
	// Both folders are synced even with nothing new: a killed run may have
	// renamed a file into one and got no further.
	if err := errors.Join(durable.Sync(s.blobDir()), durable.Sync(s.packDir())); err != nil {
		return err
	}
	pieces, _ := parseTable(b.pack.table)
	s.note(name, pieces...)
	crash.Point("content stored")
	return nil
}

func (b *batch) putFromMemory(digests []Digest) error {
	for _, digest := range digests {
		if data, held := b.inMemory(digest); held {
			if err := b.put(digest, data, bytes.NewReader(nil)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batch) fetch(ctx context.Context, digest Digest) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	var failures []error
	for _, source := range b.sources(digest) {
		err := b.fetchFrom(ctx, digest, source)
		if err == nil {
			return nil
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return &FetchError{Digest: digest, Err: cmp.Or(errors.Join(failures...), ErrMissing)}
}

func (b *batch) fetchFrom(ctx context.Context, digest Digest, source Source) error {
	r, err := source.Open(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	r = check(r, digest, source.Name)
	space := borrowBuffer()
	defer buffers.Put(space)
	head := bytes.NewBuffer(space[:0])
	if _, err := head.ReadFrom(io.LimitReader(r, packedLimit+1)); err != nil {
		return err
	}
	return b.put(digest, head.Bytes(), Cancellable(ctx, r))
}

// put stores head followed by rest, which is empty if head is small.
func (b *batch) put(digest Digest, head []byte, rest io.Reader) error {
	b.mu.Lock()
	alone := b.alone[digest]
	b.mu.Unlock()
	if len(head) <= packedLimit && !alone {
		b.packing.Lock()
		defer b.packing.Unlock()
		return b.pack.add(digest, head)
	}
	var size int64
	err := durable.Replace(b.blobPath(digest), func(temp *os.File) (err error) {
		size, err = CopyToDisk(temp, io.MultiReader(bytes.NewReader(head), rest))
		return err
	})
	if err != nil {
		return err
	}
	b.note("", piece{digest: digest})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written[digest] = size
	return nil
}
