package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/config/spec/tree"
	"nodectl/internal/storage/cachefile"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/nocopy"
)

// worthKeeping is the size from which parsing a document takes longer than keeping a file for it.
const worthKeeping = 8 << 10

// parseCache keeps the local files of a spec in their parsed form, so that only those which change are parsed again.
// Each is a file that is named after what it was parsed from. A nil cache keeps nothing.
type parseCache struct {
	dir     string
	program string
	// distrust makes it forget what it has.
	distrust bool

	mu sync.Mutex
	// used has the files of today's spec, and fresh those among them that are yet to be written.
	used  map[string]bool
	fresh map[string]tree.Frozen
}

func (l *Loader) newParseCache() *parseCache {
	return &parseCache{
		dir: filepath.Join(l.env.Parts.Host.CacheDir, "parsed"), program: programStamp(l.env), distrust: l.env.Rehash,
		used: map[string]bool{}, fresh: map[string]tree.Frozen{},
	}
}

// SaveParsed writes the documents that were parsed for a spec, which frees their memory. The caller holds the run lock.
func (loaded *Loaded) SaveParsed() error {
	cache := loaded.parseCache
	if cache == nil {
		return nil
	}
	loaded.parseCache = nil
	return cache.save()
}

// DropParsed empties the cache, which may hold a secret of a spec that is gone. The caller holds the run lock.
func (l *Loader) DropParsed() error { return l.newParseCache().save() }

// nameOf covers where the document is too: its name can make it JSON, and its sources are relative to its base.
func (c *parseCache) nameOf(d *document) string {
	return string(content.Sum(fmt.Appendf(nil, "%s %q %q %s", c.program, d.Name, d.Base, d.digest)))
}

// recall reports whether it has given a document its parsed form.
func (c *parseCache) recall(d *document) bool {
	if c == nil || c.distrust || c.program == "" {
		return false
	}
	name := c.nameOf(d)
	if d.Frozen = tree.Frozen(nocopy.String(cachefile.Map(filepath.Join(c.dir, name)))); d.Frozen == "" {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used[name] = true
	return true
}

// expect asks the parser for the parsed form of a document that has been read.
func (c *parseCache) expect(d *document) {
	if c == nil || len(d.Data) < worthKeeping {
		return
	}
	name := c.nameOf(d)
	d.Keep = func(frozen tree.Frozen) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.used[name], c.fresh[name] = true, frozen
	}
}

// save writes what is new, and removes what today's spec has no use for.
func (c *parseCache) save() error {
	stored, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, entry := range stored {
		if !c.used[entry.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(c.dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	var writing errgroup.Group
	writing.SetLimit(runtime.GOMAXPROCS(0))
	for name, frozen := range c.fresh {
		writing.Go(func() error { return cachefile.Write(filepath.Join(c.dir, name), nocopy.Bytes(string(frozen))) })
	}
	return writing.Wait()
}
