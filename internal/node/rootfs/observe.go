package rootfs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/content"
)

// Query asks about a path.
type Query struct {
	Path string
	// Shallow leaves a file's content unread, and its Digest empty.
	Shallow bool
}

// Sighting answers a Query.
type Sighting struct {
	Entry
	// Place is the same for paths that symlinks make one.
	Place string
	Err   error
}

// Observe returns what is at a path, without following a symlink there. It offers
// a file's bytes to the store, so that the entry can be recorded and brought back.
func (f *FS) Observe(path string) (Entry, error) {
	seen := f.ObserveAll(context.Background(), []Query{{Path: path}})[0]
	return seen.Entry, seen.Err
}

// ObserveAll is Observe for many paths. It answers in the order asked.
func (f *FS) ObserveAll(ctx context.Context, queries []Query) []Sighting {
	sightings, resolve := make([]Sighting, len(queries)), f.resolver()
	for i, query := range queries {
		sightings[i].Place, sightings[i].Err = resolve(query.Path)
	}
	inParallel(len(queries), func(i int) {
		seen := &sightings[i]
		if seen.Err != nil {
			return
		}
		err := ctx.Err()
		if err == nil {
			seen.Entry, _, err = f.look(seen.Place, queries[i].Shallow)
		}
		if seen.Err = failure("read", queries[i].Path, err); err == nil && seen.Digest != "" {
			f.offer(seen.Digest, queries[i].Path, seen.Place)
		}
	})
	return sightings
}

// ObserveAbove looks at what should be the folders above a path, nearest first, without the root.
func (f *FS) ObserveAbove(ctx context.Context, path string) []Sighting {
	var queries []Query
	for dir := filepath.Dir(path); len(dir) > 1; dir = filepath.Dir(dir) {
		queries = append(queries, Query{Path: dir, Shallow: true})
	}
	return f.ObserveAll(ctx, queries)
}

func (f *FS) offer(digest content.Digest, path, place string) {
	f.host.Content.Offer(digest, content.Source{Name: path, Open: func(context.Context) (io.ReadCloser, error) {
		return open(place, unix.O_RDONLY)
	}})
}

func (f *FS) look(place string, shallow bool) (entry Entry, stat unix.Stat_t, err error) {
	if stat, err = lstat(place); err != nil || stat.Mode == 0 {
		return entry, stat, err
	}
	entry = Entry{Type: typeOf(&stat), Mode: stat.Mode &^ unix.S_IFMT, UID: stat.Uid, GID: stat.Gid}
	var known fileHash
	switch {
	case entry.Type == Symlink:
		entry.Mode = 0
		if entry.Target, err = os.Readlink(place); err == nil && !utf8.ValidString(entry.Target) {
			err = errors.New("the link's target is not UTF-8, and cannot be recorded")
		}
	case entry.Type == File && !shallow:
		known, err = f.hash(place, &stat)
		entry.Digest = known.digest
	}
	if err == nil && !known.bare {
		entry.Attrs, err = f.storeAttrs(place)
	}
	return entry, stat, err
}
