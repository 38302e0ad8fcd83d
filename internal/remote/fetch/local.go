package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"nodectl/internal/storage/content"
)

// Local is a file of this machine that a spec uses as a source, or a folder with the digest of its listing.
// One that was looked for and is not there has no digest.
type Local struct {
	Path   string         `json:"path"`
	Digest content.Digest `json:"digest"`
}

// Locals returns the local sources used so far, sorted by path.
func (f *Fetcher) Locals() []Local {
	f.mu.Lock()
	defer f.mu.Unlock()
	var locals []Local
	for _, path := range slices.Sorted(maps.Keys(f.locals)) {
		locals = append(locals, Local{Path: path, Digest: f.locals[path]})
	}
	return locals
}

// Unchanged reports whether local sources still have the digests they had.
func (f *Fetcher) Unchanged(ctx context.Context, locals []Local) bool {
	for _, local := range locals {
		digest, err := f.hashLocal(ctx, local.Path)
		if local.Digest == "" && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if errors.Is(err, errIsFolder) {
			var entries []Entry
			entries, err = f.listFolder(ctx, local.Path)
			digest = sumListing(entries)
		}
		if err != nil || digest != local.Digest {
			return false
		}
	}
	f.keepCache.Store(true)
	return true
}

// Folder lists a local folder as a tree, and offers its files to the content store.
func (f *Fetcher) Folder(ctx context.Context, dir string) ([]Entry, error) {
	at, err := parseLocation(dir, true)
	if err == nil && !at.isLocal() {
		err = errors.New("a remote tree must be an archive; add extract: true")
	}
	var entries []Entry
	if err == nil {
		entries, err = f.listFolder(ctx, at.path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot copy %s: %w", at.name, err)
	}
	f.noteLocal(at.path, sumListing(entries))
	for _, entry := range entries {
		if entry.Type == Regular {
			f.offerLocal(filepath.Join(at.path, entry.Path), entry.Digest)
		}
	}
	return entries, nil
}

func (f *Fetcher) listFolder(ctx context.Context, dir string) ([]Entry, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, withoutPath(err)
	} else if !info.IsDir() {
		return nil, errors.New("it is not a folder; for an archive, add extract: true")
	}
	var entries []Entry
	// The trailing slash follows dir itself, should it be a symlink.
	err := filepath.WalkDir(dir+"/", func(path string, found fs.DirEntry, err error) error {
		if err != nil || path == dir+"/" {
			return err
		}
		if len(entries) == maxEntries {
			return errTooManyEntries
		}
		entry, err := f.describeLocal(ctx, path, found)
		if err != nil {
			return fmt.Errorf("%s: %w", path, withoutPath(err))
		}
		entry.Path, err = filepath.Rel(dir, path)
		entries = append(entries, entry)
		return err
	})
	slices.SortFunc(entries, byPath)
	return entries, err
}

func (f *Fetcher) describeLocal(ctx context.Context, path string, found fs.DirEntry) (Entry, error) {
	info, err := found.Info()
	if err != nil {
		return Entry{}, err
	}
	entry := entryOf(info.Mode())
	switch entry.Type {
	case Regular:
		entry.Digest, err = f.hashLocal(ctx, path)
	case Symlink:
		entry.Target, err = os.Readlink(path)
	case Directory:
	case special:
		err = errSpecial
	}
	return entry, err
}

func sumListing(entries []Entry) content.Digest { return content.Sum(index(entries).encode()) }

func (f *Fetcher) noteLocal(path string, digest content.Digest) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.locals[path] = digest
}

func (f *Fetcher) offerLocal(path string, digest content.Digest) {
	f.host.Content.Offer(digest, content.Source{Name: path, Open: func(context.Context) (io.ReadCloser, error) {
		file, err := openRegular(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", path, err)
		}
		return file, nil
	}})
}

func (f *Fetcher) hashLocal(ctx context.Context, path string) (content.Digest, error) {
	if err := context.Cause(ctx); err != nil {
		return "", err
	}
	if err := checkRegular(os.Stat(path)); err != nil {
		return "", err
	}
	digest, _, err := f.fs.HashLocal(ctx, path)
	return digest, withoutPath(err)
}

var (
	errIsFolder = errors.New("it is a folder, not a file")
	errSpecial  = errors.New("it is a device, pipe or socket")
)

// openRegular does not hang on a pipe. Its errors leave naming the path to the caller.
func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, withoutPath(err)
	}
	if err := checkRegular(file.Stat()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func checkRegular(info fs.FileInfo, err error) error {
	switch {
	case err != nil:
		return withoutPath(err)
	case info.IsDir():
		return errIsFolder
	case !info.Mode().IsRegular():
		return errSpecial
	case info.Size() > maxFileSize:
		return tooLarge(maxFileSize)
	}
	return nil
}

func withoutPath(err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		return named.Err
	}
	return err
}
