package fetch

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// ErrNoAsset means that no asset has a file of the name asked for.
var ErrNoAsset = errors.New("no asset has a file named")

// match is a file in the assets.
type match struct {
	entry Entry
	// archive is nil where the asset is the file itself.
	archive *archive
	place   string
}

// Asset finds a file by its base name, among plain assets and in archives, and
// offers it to the content store. Two different files of that name are an error.
func (f *Fetcher) Asset(ctx context.Context, assets []Source, name string) (Entry, error) {
	var matches []match
	var unread error
	for _, asset := range assets {
		found, err := f.search(ctx, asset, name)
		switch {
		case errors.Is(err, ErrNoNetwork):
			unread = err
		case err != nil:
			return Entry{}, err
		}
		matches = append(matches, found...)
	}
	switch {
	case len(matches) == 0 && unread != nil:
		return Entry{}, unread
	case len(matches) == 0:
		return Entry{}, fmt.Errorf("%w %q; %s", ErrNoAsset, name, Searched(assets))
	}
	if slices.ContainsFunc(matches, func(m match) bool { return m.entry.Digest != matches[0].entry.Digest }) {
		places := make([]string, len(matches))
		for i, m := range matches {
			places[i] = m.place
		}
		return Entry{}, fmt.Errorf("the asset name %q is ambiguous: it is %s; keep one", name, strings.Join(places, " and "))
	}
	for _, m := range matches {
		if m.archive != nil {
			m.archive.offer(m.entry)
		}
	}
	return matches[0].entry, nil
}

// CheckAsset reports why an asset cannot be searched, if it cannot.
func (f *Fetcher) CheckAsset(ctx context.Context, asset Source) error {
	var err error
	if namesArchive(assetName(asset)) {
		_, err = f.archive(ctx, asset)
	} else {
		_, err = f.locate(ctx, asset)
	}
	return err
}

// Searched ends a message about a file that no asset has.
func Searched(assets []Source) string {
	if len(assets) == 0 {
		return "the spec lists no assets"
	}
	names := make([]string, len(assets))
	for i, asset := range assets {
		names[i] = assetName(asset)
	}
	return "searched " + strings.Join(names, ", ")
}

func (f *Fetcher) search(ctx context.Context, asset Source, name string) ([]match, error) {
	place := assetName(asset)
	var matches []match
	if path.Base(place) == name {
		digest, err := f.File(ctx, asset)
		if err != nil {
			return nil, err
		}
		matches = append(matches, match{entry: Entry{Path: name, Type: Regular, Mode: 0o644, Digest: digest}, place: place})
	}
	if !namesArchive(place) {
		return matches, nil
	}
	a, err := f.archive(ctx, asset)
	if err != nil {
		return matches, err
	}
	for _, member := range a.index.named(name) {
		entry, err := a.index.file(member)
		if err != nil {
			return nil, err
		}
		matches = append(matches, match{entry: entry, archive: a, place: member + " in " + place})
	}
	return matches, nil
}

// assetName is the first mirror, which names the asset whichever mirror serves it.
func assetName(asset Source) string {
	if len(asset.Mirrors) == 0 {
		return ""
	}
	return Redact(asset.Mirrors[0])
}

// namesArchive goes by the name, so that a plain asset is not downloaded just to be looked at.
func namesArchive(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{".zip", ".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".tzst", ".tar.zst",
		".tbz", ".tar.lzma", ".tar.lz", ".tar.lz4"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
