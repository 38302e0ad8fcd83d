package fetch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/storage/content"
)

// index lists an archive: sorted by path, each path once, every parent present and a folder.
// It has an entry for "." if the names in the archive start with "./".
type index []Entry

func buildIndex(ctx context.Context, records func(context.Context, func(record) error) error) (index, error) {
	b := newIndexBuilder()
	if err := records(ctx, b.add); err != nil {
		return nil, err
	}
	if len(b.entries) == 0 { // Taken as a tree, a file cut to nothing would release everything in it.
		return nil, errors.New("it is empty")
	}
	if b.dotted {
		b.entries["."] = Entry{Path: ".", Type: Directory}
	}
	return slices.SortedFunc(maps.Values(b.entries), byPath), nil
}

type indexBuilder struct {
	entries map[string]Entry
	// names counts the bytes of all paths and targets.
	names int
	// filled holds the folders that have something in them.
	filled map[string]bool
	dotted bool
}

func newIndexBuilder() *indexBuilder {
	return &indexBuilder{entries: map[string]Entry{}, filled: map[string]bool{}}
}

// add lets a later record replace an earlier one, as tar does.
func (b *indexBuilder) add(r record) error {
	if len(r.Path) > maxPath || len(r.Target) > maxPath {
		return fmt.Errorf("%.80q has a name or a target longer than the limit of %d bytes", r.Path, maxPath)
	}
	if r.Path == "/" && r.Type == Directory { // Some zips list their own top folder like this.
		return nil
	}
	b.dotted = b.dotted || strings.HasPrefix(r.Path, "./")
	if !filepath.IsLocal(r.Path) || strings.ContainsRune(r.Path+r.Target, 0) {
		return fmt.Errorf("%q leads out of the archive's folder", r.Path)
	}
	entry := r.Entry
	if entry.Path = path.Clean(r.Path); entry.Path == "." {
		return nil
	}
	switch {
	case r.hardLink != "":
		original := b.entries[r.hardLink]
		if original.Type != Regular && original.Type != Symlink {
			return fmt.Errorf("%q is a hard link to %.200q, which is no file of the archive", r.Path, r.hardLink)
		}
		original.Path = entry.Path
		entry = original
	case entry.Type == Regular:
		var err error
		if entry.Digest, _, err = content.SumReader(r.body); err != nil {
			return fmt.Errorf("%q: %w", r.Path, err)
		}
	}
	if !b.filled[entry.Path] {
		delete(b.entries, entry.Path)
	}
	return b.put(entry)
}

func (b *indexBuilder) put(entry Entry) error {
	if earlier, ok := b.entries[entry.Path]; ok && (earlier.Type == Directory) != (entry.Type == Directory) {
		return fmt.Errorf("%q is both a %s and a %s", entry.Path, earlier.Type, entry.Type)
	}
	b.entries[entry.Path] = entry
	if b.names += len(entry.Path) + len(entry.Target); b.names > maxNames {
		return fmt.Errorf("its names take more than the limit of %s", byteCount(maxNames))
	}
	if len(b.entries) > maxEntries {
		return errTooManyEntries
	}
	dir := path.Dir(entry.Path)
	b.filled[dir] = true
	switch parent, ok := b.entries[dir]; {
	case dir == "." || parent.Type == Directory:
		return nil
	case ok:
		return fmt.Errorf("%q lies under %q, which is a %s", entry.Path, dir, parent.Type)
	}
	return b.put(Entry{Path: dir, Type: Directory, Mode: 0o755})
}

func (x index) find(name string) (Entry, bool) {
	if i, ok := slices.BinarySearchFunc(x, Entry{Path: name}, byPath); ok {
		return x[i], true
	}
	return Entry{}, false
}

var errEscapes = errors.New("leads out of the archive's folder")

// follow resolves the symlinks in name as the kernel would once the tree is in place.
func (x index) follow(name string) (string, error) {
	at, rest := ".", name
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if part == ".." && at == "." {
			return "", errEscapes
		}
		next := path.Join(at, part)
		entry, _ := x.find(next)
		if entry.Type != Symlink {
			at = next
			continue
		}
		if path.IsAbs(entry.Target) {
			return "", errEscapes
		}
		if links++; links > maxLinks {
			return "", errors.New("is a loop of symlinks")
		}
		rest = entry.Target + "/" + rest
	}
	return at, nil
}

// file returns the regular file that name is, or links to.
func (x index) file(name string) (Entry, error) {
	resolved, err := x.follow(name)
	if err != nil {
		return Entry{}, fmt.Errorf("%q %w", name, err)
	}
	entry, ok := x.find(resolved)
	switch {
	case !ok:
		return Entry{}, fmt.Errorf("it has no member %q; %s", name, x.hint(name))
	case entry.Type != Regular:
		return Entry{}, fmt.Errorf("its member %q is not a regular file", name)
	}
	return entry, nil
}

// named returns the paths of the files with a base name.
func (x index) named(base string) []string {
	var paths []string
	for _, entry := range x {
		if path.Base(entry.Path) != base {
			continue
		}
		if _, err := x.file(entry.Path); err == nil {
			paths = append(paths, entry.Path)
		}
	}
	return paths
}

func (x index) hint(missing string) string {
	if alike := x.named(path.Base(missing)); len(alike) > 0 {
		return "did you mean " + someOf(alike) + "?"
	}
	var files []string
	for _, entry := range x {
		if entry.Type == Regular {
			files = append(files, entry.Path)
		}
	}
	return "it holds " + someOf(files)
}

func someOf(names []string) string {
	const shown = 8
	switch {
	case len(names) == 0:
		return "no files"
	case len(names) > shown:
		return fmt.Sprintf("%q and %d more", names[:shown], len(names)-shown)
	case len(names) == 1:
		return fmt.Sprintf("%q", names[0])
	}
	return fmt.Sprintf("%q", names)
}

// tarWouldStripLess reports whether a count of components was probably meant for tar, which counts a leading "./".
// The sign is that the last level to be stripped holds more than a single folder.
func (x index) tarWouldStripLess(strip int) bool {
	if _, dotted := x.find("."); !dotted {
		return false
	}
	stripped := 0
	for _, entry := range x {
		isAppleDouble := strings.HasPrefix(path.Base(entry.Path), "._")
		if entry.Path != "." && !isAppleDouble && strings.Count(entry.Path, "/") == strip-1 {
			stripped++
		}
	}
	return stripped > 1
}

// tree returns what is left with the first components of every path removed.
func (x index) tree(strip int) (index, error) {
	b := newIndexBuilder()
	for _, entry := range x {
		parts := strings.SplitN(entry.Path, "/", min(strip, maxPath)+1)
		if len(parts) <= strip || entry.Path == "." {
			continue
		}
		if entry.Type == special {
			return nil, fmt.Errorf("%q: %w", entry.Path, errSpecial)
		}
		entry.Path = parts[strip]
		if earlier, ok := b.entries[entry.Path]; ok && earlier != entry && entry.Type != Directory {
			return nil, fmt.Errorf("stripComponents gives two different entries the name %q", entry.Path)
		}
		if err := b.put(entry); err != nil {
			return nil, err
		}
	}
	tree := index(slices.SortedFunc(maps.Values(b.entries), byPath))
	if len(tree) == 0 {
		return nil, fmt.Errorf("stripComponents: %d leaves nothing; %s", strip, x.hint(""))
	}
	for _, entry := range tree {
		if entry.Type != Symlink {
			continue
		}
		if _, err := tree.follow(entry.Path); err != nil {
			return nil, fmt.Errorf("the symlink %q to %q %w", entry.Path, entry.Target, err)
		}
	}
	return tree, nil
}
