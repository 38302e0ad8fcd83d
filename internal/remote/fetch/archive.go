package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"nodectl/internal/storage/content"
)

// Member returns one file of an archive, and offers it to the content store.
func (f *Fetcher) Member(ctx context.Context, source Source, name string) (Entry, error) {
	a, err := f.archive(ctx, source)
	if err != nil {
		return Entry{}, err
	}
	return a.member(name)
}

// Extract lists an archive as a tree, without the first strip components of
// each path, and offers its files to the content store.
func (f *Fetcher) Extract(ctx context.Context, source Source, strip int) ([]Entry, error) {
	a, err := f.archive(ctx, source)
	if err != nil {
		return nil, err
	}
	tree, err := a.index.tree(max(strip, 0))
	if err != nil {
		return nil, fmt.Errorf("cannot extract %s: %w", a.name, err)
	}
	a.offer(tree...)
	return tree, nil
}

// archive is shared by all the sources that have its digest.
type archive struct {
	origin
	fetcher *Fetcher

	indexing sync.Once
	index    index
	err      error

	mu sync.Mutex
	// file is the archive itself, once it has been needed.
	file *os.File
	data *io.SectionReader
	// newIndex and newFile say what the cache lacks.
	newIndex, newFile bool
	spool             spool
}

func (f *Fetcher) archive(ctx context.Context, source Source) (*archive, error) {
	o, err := f.locate(ctx, source)
	if err != nil {
		f.keepCache.Store(true)
		return nil, err
	}
	f.mu.Lock()
	a := f.archives[o.digest]
	if a == nil {
		a = &archive{origin: o, fetcher: f}
		f.archives[o.digest] = a
	}
	f.mu.Unlock()
	a.indexing.Do(func() { a.err = a.loadIndex(ctx) })
	if a.err != nil {
		f.keepCache.Store(true)
	}
	return a, a.err
}

func (f *Fetcher) usedArchives() []*archive {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.archives))
}

func (a *archive) loadIndex(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var cached bool
	if a.index, cached = a.cachedIndex(); cached {
		return nil
	}
	err := a.open(ctx)
	if err != nil {
		return err
	}
	if a.index, err = buildIndex(ctx, a.data); err != nil {
		return fmt.Errorf("cannot unpack %s: %w", a.name, err)
	}
	a.newIndex = true
	return nil
}

func (a *archive) member(name string) (Entry, error) {
	entry, err := a.index.file(name)
	if err != nil {
		return Entry{}, fmt.Errorf("cannot use %s: %w", a.name, err)
	}
	a.offer(entry)
	return entry, nil
}

// open finds the archive's bytes: on this machine, in the cache, or else from a mirror.
func (a *archive) open(ctx context.Context) error {
	if a.file != nil {
		return nil
	}
	var failures []error
	if a.local != "" {
		err := a.openLocal(a.local)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("cannot use %s: %w", a.local, err))
	}
	if a.openLocal(a.cachePath(archiveSuffix)) == nil {
		return nil
	}
	for _, at := range a.remote {
		err := a.openRemote(ctx, at)
		if err == nil {
			for _, failure := range failures {
				a.fetcher.host.Log.Warn().Msgf("%v; used %s instead", failure, at.name)
			}
			return nil
		}
		failures = append(failures, err)
	}
	return joinLine(failures)
}

// openLocal hashes the very file it opened: an index is filed under the digest for good.
func (a *archive) openLocal(path string) error {
	file, err := openRegular(path)
	if err != nil {
		return err
	}
	got, size, err := content.SumReader(file)
	if err == nil && got != a.digest {
		err = mismatch(a.digest, got)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	a.file, a.data = file, io.NewSectionReader(file, 0, size)
	return nil
}

func (a *archive) openRemote(ctx context.Context, at location) error {
	r, err := a.fetcher.openMirror(ctx, at, a.digest, false)
	if err != nil {
		return err
	}
	defer r.Close()
	file, err := scratchFile()
	if err != nil {
		return err
	}
	size, err := content.Copy(file, r)
	if err != nil {
		_ = file.Close()
		return err
	}
	a.file, a.data, a.newFile = file, io.NewSectionReader(file, 0, size), true
	return nil
}

func (a *archive) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, file := range []*os.File{a.file, a.spool.file} {
		if file != nil {
			_ = file.Close()
		}
	}
}
