package fetch

import (
	"context"
	"fmt"
	"io"
	"maps"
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
	if strip > 0 && a.index.tarWouldStripLess(strip) {
		f.host.Diagnostics.Warn(fmt.Sprintf("stripComponents: the names in %s start with ./, which tar counts as a component and nodectl does not; "+
			"for the result of `tar --strip-components=%d`, give %d", a.name, strip, strip-1))
	}
	a.offer(tree...)
	return tree, nil
}

// archive is shared by all the sources that have its checksums.
type archive struct {
	origin
	fetcher *Fetcher
	// key names the archive in the cache.
	key content.Digest
	// single says that this is one file, perhaps compressed, which counts as the only member.
	single bool

	indexing sync.Once
	index    index
	err      error

	mu sync.Mutex
	// file is the archive itself, once it has been needed.
	file io.Closer
	data *io.SectionReader
	// newIndex and newFile say what the cache lacks.
	newIndex, newFile bool
	spool             spool
}

func (f *Fetcher) archive(ctx context.Context, source Source) (*archive, error) {
	return f.load(ctx, source, false)
}

// load returns an archive with its index.
func (f *Fetcher) load(ctx context.Context, source Source, single bool) (*archive, error) {
	o, err := f.locate(ctx, source)
	if err != nil {
		f.keepCache.Store(true)
		return nil, err
	}
	return f.indexed(ctx, o, cacheKey(o, single), single)
}

// indexed returns the one archive that has a key in the cache.
func (f *Fetcher) indexed(ctx context.Context, o origin, key content.Digest, single bool) (*archive, error) {
	f.mu.Lock()
	a := f.archives[key]
	if a == nil {
		a = &archive{origin: o, fetcher: f, key: key, single: single}
		f.archives[key] = a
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
	if a.index, err = buildIndex(ctx, a.records); err != nil {
		return fmt.Errorf("cannot unpack %s: %w", a.name, err)
	}
	a.newIndex = true
	return nil
}

// singleMember is the name of the only member of a single file.
const singleMember = "content"

// records visits the members of an archive that is open.
func (a *archive) records(ctx context.Context, visit func(record) error) error {
	if !a.single {
		return unpack(ctx, a.data, visit)
	}
	var body io.Reader = fromStart(a.data)
	if a.compressed {
		var err error
		if body, err = decompress(body); err != nil {
			return err
		}
	}
	return visit(record{Entry: Entry{Path: singleMember, Type: Regular}, body: bounded(ctx, body, maxFileSize)})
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
		err := a.openLocal(ctx, a.local)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("cannot use %s: %w", a.local, err))
	}
	if a.openLocal(ctx, a.cachePath(archiveSuffix)) == nil {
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

func (a *archive) openLocal(ctx context.Context, path string) (err error) {
	a.file, a.data, err = a.openVerified(ctx, path)
	return err
}

func (a *archive) openRemote(ctx context.Context, at location) error {
	body, err := a.fetcher.openMirror(ctx, at, nil, false)
	if err != nil {
		return err
	}
	defer body.Close()
	file, err := scratchFile()
	if err != nil {
		return err
	}
	size, err := content.Copy(file, body)
	data := io.NewSectionReader(file, 0, size)
	if err == nil {
		if err = a.sums.verify(ctx, data, a.compressed); err != nil {
			err = cannotDownload(at, err)
		}
	}
	if err != nil {
		_ = file.Close()
		return err
	}
	a.file, a.data, a.newFile = file, data, true
	return nil
}

func (a *archive) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file != nil {
		_ = a.file.Close()
	}
	if a.spool.file != nil {
		_ = a.spool.file.Close()
	}
}
