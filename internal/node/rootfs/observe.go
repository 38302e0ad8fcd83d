package rootfs

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/internal/storage/parallel"
)

// Query asks about a path or a place.
type Query struct {
	Path string
	// At, if set, asks about that place, wherever it can be reached now. Path then only names it in errors.
	At effect.Place
	// Shallow leaves a file's content unread, and its Digest empty.
	Shallow bool
	// Locate asks for the Place and MountPoint of the answer, which costs a read of the mount table.
	Locate bool
	// NoOffer leaves it to the caller to offer a file's bytes to the store.
	NoOffer bool
	// Differs, if set, is asked before a large file is read. If its size alone shows that it
	// is not the content in question, the answer's Digest is effect.Unread.
	Differs func(place effect.Place, size int64) bool
}

// Sighting answers a Query.
type Sighting struct {
	Entry
	Place effect.Place
	// RealPath is the node's path with no symlinks in it.
	RealPath   string
	MountPoint bool
	// Gap is the topmost folder above the path that does not exist, if there is one.
	Gap *Gap
	// Private means that a folder above the path shuts other users out.
	Private bool
	// HardLinked means that a change would meet ErrHardLinked.
	HardLinked bool
	// TooLarge means that the file is unread because it could not be stored.
	TooLarge bool
	Err      error
}

// Gap is where a folder should be and is not.
type Gap struct {
	Path string
	// Holds is what is there instead.
	Holds Type
	// Shared means that another user can write in the folder above.
	Shared bool
}

// Observe returns what is at a path, without following a symlink there. It offers
// a file's bytes to the store, so that the entry can be recorded and brought back.
func (f *FS) Observe(path string) (Entry, error) {
	seen := f.ObserveAll(context.Background(), []Query{{Path: path}})[0]
	return seen.Entry, seen.Err
}

// ObserveAll is Observe for many paths. It answers in the order asked.
func (f *FS) ObserveAll(ctx context.Context, queries []Query) []Sighting {
	sightings := make([]Sighting, len(queries))
	for i, seen := range f.ObserveEach(ctx, len(queries), func(i int) Query { return queries[i] }) {
		sightings[i] = *seen
	}
	return sightings
}

// sightingsAtOnce is enough to keep all cores busy.
const sightingsAtOnce = 1024

// ObserveEach is ObserveAll in little memory. A sighting is valid only until the next one.
func (f *FS) ObserveEach(ctx context.Context, count int, ask func(i int) Query) iter.Seq2[int, *Sighting] {
	type look struct {
		query Query
		at    site
		seen  Sighting
	}
	return func(yield func(int, *Sighting) bool) {
		w, looks := f.newWalker(), make([]look, 0, min(count, sightingsAtOnce))
		for start := 0; start < count; start += len(looks) {
			for looks = looks[:0]; start+len(looks) < count && len(looks) < cap(looks) && !w.full(); {
				looks = append(looks, look{query: ask(start + len(looks))})
				l := &looks[len(looks)-1]
				l.at = w.sight(&l.query, &l.seen)
			}
			parallel.Each(len(looks), func(n int) {
				if l := &looks[n]; l.seen.Err == nil {
					l.seen.Err = failure("read", l.query.Path, f.observe(ctx, w, l.at, &l.query, &l.seen))
				}
			})
			w.close()
			for n := range looks {
				if !yield(start+n, &looks[n].seen) {
					return
				}
			}
		}
	}
}

// sight fills in what the way to a path tells.
func (w *walker) sight(query *Query, seen *Sighting) site {
	at, err := w.find(query.Path, query.At)
	if err == nil && (query.Locate || query.At != "") {
		seen.Place, seen.MountPoint, err = w.placeOf(at)
	}
	if err != nil {
		seen.Err = failure("resolve", query.Path, err)
		return at
	}
	seen.RealPath, seen.Private = at.path(), at.folder.private
	if missing := at.folder.firstMissing(); missing != nil {
		if missing.gap == nil {
			missing.gap = &Gap{Path: missing.path, Holds: missing.obstacle, Shared: missing.parent != nil && w.fs.isShared(missing.parent)}
		}
		seen.Gap = missing.gap
	}
	return at
}

func (f *FS) observe(ctx context.Context, w *walker, at site, query *Query, seen *Sighting) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	found, err := f.look(ctx, at.spot(), w.hostPath(seen.RealPath), func(size int64) reading {
		switch {
		case query.Shallow:
			return skipContent
		case size <= largeFile:
			return readContent
		}
		seen.TooLarge = f.cannotStore(size)
		if seen.TooLarge || query.Differs != nil && query.Differs(seen.Place, size) {
			return readIfCached
		}
		return readContent
	})
	seen.Entry, seen.HardLinked = found.Entry, f.isHardLinked(at.folder, &found.stat)
	seen.TooLarge = seen.TooLarge && seen.Digest == effect.Unread
	if err == nil && !query.NoOffer {
		f.offer(seen.Entry, seen.RealPath)
	}
	return err
}

// Children returns the sorted names in the folder at a real path. It follows no symlink.
func (f *FS) Children(realPath string) ([]string, error) {
	w := f.newWalker()
	defer w.close()
	dir, name, err := w.literal(realPath)
	if err != nil {
		return nil, failure("list", realPath, err)
	}
	names, err := dir.spot(name).names(0)
	if isMissing(err) {
		return nil, nil
	}
	slices.Sort(names)
	return names, failure("list", realPath, err)
}

// offer tells the store where a file's bytes are. The store checks them against the digest.
func (f *FS) offer(entry Entry, realPath string) {
	if entry.Type != File || entry.LeavesContent() {
		return
	}
	f.host.Content.Offer(entry.Digest, f.sourceAt(realPath, (*walker).literal))
}

// OfferEach tells the store of files by their digests and paths. It costs nothing unless the store lacks some content.
func (f *FS) OfferEach(files iter.Seq2[content.Digest, string]) {
	f.host.Content.OfferEach(func(yield func(content.Digest, content.Source) bool) {
		for digest, path := range files {
			if !yield(digest, f.sourceAt(path, (*walker).resolve)) {
				return
			}
		}
	})
}

func (f *FS) sourceAt(path string, find func(*walker, string) (*folder, string, error)) content.Source {
	return content.Source{Name: path, Open: func(context.Context) (io.ReadCloser, error) {
		w := f.newWalker()
		defer w.close()
		dir, name, err := find(w, path)
		if err != nil {
			return nil, failure("read", path, err)
		}
		file, err := dir.spot(name).open(unix.O_RDONLY)
		if err != nil {
			return nil, failure("read", path, err)
		}
		return file, nil
	}}
}

// reading says whether a look at a file is to include its content.
type reading int

const (
	skipContent reading = iota
	readIfCached
	readContent
)

// inspected is an entry, and the stat that it was made from.
type inspected struct {
	Entry
	stat unix.Stat_t
}

// look tries again if the path is replaced while it looks.
func (f *FS) look(ctx context.Context, at spot, hostPath string, decide func(size int64) reading) (found inspected, err error) {
	const tries = 5
	for range tries {
		if found, err = f.lookOnce(ctx, at, hostPath, decide); !errors.Is(err, errMoved) {
			break
		}
	}
	return found, err
}

func (f *FS) lookOnce(ctx context.Context, at spot, hostPath string, decide func(size int64) reading) (found inspected, err error) {
	stat := &found.stat
	if *stat, err = at.stat(); err != nil || stat.Mode == 0 {
		return found, err
	}
	found.Entry = Entry{Type: typeOf(stat), Mode: stat.Mode &^ unix.S_IFMT, UID: stat.Uid, GID: stat.Gid}
	var known fileHash
	switch found.Type {
	case Symlink:
		var target string
		target, err = at.readlink()
		found.Mode, found.Target = 0, bytename.Escape(target)
	case File:
		known, err = f.digestOf(ctx, at, stat, decide(stat.Size))
		found.Digest = known.digest
	}
	if err == nil && !known.bare {
		found.Attrs, err = f.storeAttrs(attrsPath(at, hostPath))
	}
	if isMissing(err) || found.Type == Symlink && errors.Is(err, unix.EINVAL) {
		err = errMoved
	}
	return found, err
}

func (f *FS) digestOf(ctx context.Context, at spot, stat *unix.Stat_t, how reading) (fileHash, error) {
	if how == skipContent {
		return fileHash{}, nil
	}
	if known, ok := f.cached(stat); ok {
		return known, nil
	}
	if how == readIfCached {
		return fileHash{digest: effect.Unread}, nil
	}
	return f.hash(ctx, at, stat)
}

var hasProc = sync.OnceValue(func() bool { return unix.Access("/proc/self/fd", unix.F_OK) == nil })

// attrsPath leads to a spot through its folder's handle. A chroot may lack /proc, and has no other users to fear.
func attrsPath(at spot, hostPath string) string {
	if !hasProc() {
		return hostPath
	}
	return handlePath(at.dir) + "/" + at.name
}
