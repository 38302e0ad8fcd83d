package fetch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"nodectl/internal/storage/content"
	"nodectl/internal/storage/durable"
)

// The cache has up to two files for an archive, named by its cacheKey. Both are
// checked when read, and made again if they are damaged.
const (
	indexSuffix   = ".index2"
	archiveSuffix = ".archive"
)

// cacheKey is equal for sources that give the same index. For most archives it is their digest.
func cacheKey(o origin, single bool) content.Digest {
	if digest, ok := o.sums.digest(); ok && !single {
		return digest
	}
	description := fmt.Appendf(nil, "single=%t compressed=%t", single, o.compressed)
	for _, sum := range o.sums {
		description = fmt.Appendf(description, " %s=%s", sum.algorithm, sum.want)
	}
	return content.Sum(description)
}

// SaveCache keeps the archives that were downloaded and the indexes that were
// made, and drops those that the spec no longer uses. Only the holder of the
// run lock calls it, once the spec has been compiled or found Unchanged.
func (f *Fetcher) SaveCache() error {
	if f.host.CacheDir == "" {
		return nil
	}
	var failures []error
	used := map[string]bool{}
	for _, a := range f.usedArchives() {
		used[a.cachePath(indexSuffix)], used[a.cachePath(archiveSuffix)] = true, true
		failures = append(failures, a.save())
	}
	if !f.keepCache.Load() {
		failures = append(failures, f.prune(used))
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("cannot update the cache of archives: %w", err)
	}
	return nil
}

func (f *Fetcher) cacheDir() string { return filepath.Join(f.host.CacheDir, "archives") }

func (f *Fetcher) prune(used map[string]bool) error {
	files, err := os.ReadDir(f.cacheDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if path := filepath.Join(f.cacheDir(), file.Name()); !used[path] {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func (a *archive) cachePath(suffix string) string {
	return filepath.Join(a.fetcher.cacheDir(), string(a.key)+suffix)
}

func (a *archive) isCached() bool {
	_, err := os.Lstat(a.cachePath(archiveSuffix))
	return err == nil
}

func (a *archive) save() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil || !a.newFile && !a.newIndex {
		return nil
	}
	dir := a.fetcher.cacheDir()
	err := errors.Join(durable.MkdirAll(filepath.Dir(dir)), durable.MkdirAll(dir))
	if err == nil && a.newFile {
		err = a.saveFile()
	}
	if err == nil && a.newIndex {
		err = durable.WriteFile(a.cachePath(indexSuffix), a.index.encode(), 0o600)
	}
	if err == nil {
		a.newFile, a.newIndex = false, false
	}
	return err
}

func (a *archive) saveFile() error {
	return durable.Replace(a.cachePath(archiveSuffix), func(temp *os.File) error {
		_, err := content.Copy(temp, fromStart(a.data))
		return err
	})
}

func (a *archive) cachedIndex() (index, bool) {
	if a.fetcher.host.Rehash || a.fetcher.host.CacheDir == "" {
		return nil, false
	}
	data, err := os.ReadFile(a.cachePath(indexSuffix))
	if err != nil {
		return nil, false
	}
	return decodeIndex(data)
}

// encode writes a checksum, a newline, and then five fields an entry, each
// ended by a zero byte. JSON would alter names that are not UTF-8.
func (x index) encode() []byte {
	var fields []byte
	for _, e := range x {
		fields = fmt.Appendf(fields, "%s\x00%s\x00%o\x00%s\x00%s\x00", e.Path, e.Type, e.Mode, e.Digest, e.Target)
	}
	return append([]byte(content.Sum(fields)+"\n"), fields...)
}

func decodeIndex(data []byte) (index, bool) {
	sum, rest, _ := bytes.Cut(data, []byte("\n"))
	if content.Sum(rest) != content.Digest(sum) {
		return nil, false
	}
	var x index
	for fields := strings.Split(string(rest), "\x00"); len(fields) > 5; fields = fields[5:] {
		mode, err := strconv.ParseUint(fields[2], 8, 32)
		if err != nil {
			return nil, false
		}
		x = append(x, Entry{Path: fields[0], Type: Type(fields[1]), Mode: uint32(mode), Digest: content.Digest(fields[3]), Target: fields[4]})
	}
	return x, true
}
