package content

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/crash"
	"nodectl/internal/durable"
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
	return nil
}

func (s *Store) missing(digests []Digest) ([]Digest, error) {
	var missing []Digest
	seen := map[Digest]bool{"": true}
	for _, digest := range digests {
		if seen[digest] {
			continue
		}
		seen[digest] = true
		stored, err := s.Stored(digest)
		if err != nil {
			return nil, err
		}
		if !stored {
			missing = append(missing, digest)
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
	for _, digest := range digests {
		group.Go(func() error { return b.fetch(ctx, digest) })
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
	if err := errors.Join(durable.SyncDir(s.blobDir()), durable.SyncDir(s.packDir())); err != nil {
		return err
	}
	s.mu.Lock()
	addTable(s.index.places, name, b.pack.table)
	s.mu.Unlock()
	crash.Point("content stored")
	return nil
}

func (b *batch) fetch(ctx context.Context, digest Digest) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if data, ok := b.inMemory(digest); ok {
		return b.put(digest, data, bytes.NewReader(nil))
	}
	failure := ErrMissing
	for _, source := range b.sources(digest) {
		if failure = b.fetchFrom(ctx, digest, source); failure == nil {
			return nil
		}
	}
	return &FetchError{Digest: digest, Err: failure}
}

func (b *batch) fetchFrom(ctx context.Context, digest Digest, source Source) error {
	r, err := source.Open(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	r = check(r, digest, source.Name)
	head, err := io.ReadAll(io.LimitReader(r, packedLimit+1))
	if err != nil {
		return err
	}
	return b.put(digest, head, r)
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
	temp, err := os.CreateTemp(b.blobDir(), durable.TempPattern)
	if err != nil {
		return err
	}
	if _, err := Copy(temp, io.MultiReader(bytes.NewReader(head), rest)); err != nil {
		durable.Discard(temp)
		return err
	}
	if err := durable.Publish(temp, b.blobPath(digest)); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.index.places[digest] = place{}
	return nil
}
