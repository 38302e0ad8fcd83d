package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/sniff"
	"nodectl/internal/node/textedit"
	"nodectl/internal/storage/content"
	"nodectl/tasks/internal/parts"
)

// largestFile bounds what is held in memory.
const largestFile = 64 << 20

// draft is a file on its way from what was read to what will be written.
type draft struct {
	*kind
	found          file
	original, text string
	private        bool
}

func (k *kind) readDraft(ctx context.Context, path string) (*draft, error) {
	return k.draftFrom(ctx, path, &k.fs.ObserveAll(ctx, []rootfs.Query{queryFor(path)})[0])
}

func (k *kind) draftFrom(ctx context.Context, path string, seen *rootfs.Sighting) (*draft, error) {
	switch {
	case seen.Err != nil:
		return nil, seen.Err
	case seen.Type == rootfs.Symlink:
		return nil, fmt.Errorf("cannot edit %s: it is a symlink to %s; give the path of the file itself", path, seen.Target)
	case seen.Exists() && seen.Type != rootfs.File:
		return nil, fmt.Errorf("cannot edit %s: it is %s", path, seen.Type.Noun())
	case seen.HardLinked:
		return nil, fmt.Errorf("cannot edit %s: %w", path, rootfs.ErrHardLinked)
	}
	text, err := k.read(ctx, seen.Digest)
	if errors.Is(err, content.ErrTooLarge) || seen.TooLarge {
		return nil, fmt.Errorf("cannot edit %s: it is larger than 64 MiB", path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return &draft{
		kind: k, found: file{Path: path, Entry: seen.Entry, InPlace: seen.MountPoint}, original: text, text: text,
		private: seen.Private || seen.Exists() && seen.Mode&0o004 == 0 || sniff.PrivateKey([]byte(text)),
	}, nil
}

// read returns no text for no digest.
func (k *kind) read(ctx context.Context, digest content.Digest) (string, error) {
	if digest == "" {
		return "", nil
	}
	data, err := k.host.Content.Read(ctx, digest, largestFile)
	return string(data), err
}

// withOwn adds to hints the values that the edit has given a part, or is to give it.
func (d *draft) withOwn(ctx context.Context, h textedit.Hints, k key, known ...parts.List[key]) (textedit.Hints, error) {
	digests := []content.Digest{k.Line}
	for _, list := range known {
		value, _ := list.Get(k)
		digests = append(digests, content.Digest(value))
	}
	for _, digest := range digests {
		text, err := d.read(ctx, digest)
		if err != nil {
			return h, err
		}
		h.Own = append(h.Own, text)
	}
	return h, nil
}

// get returns the digest of a part's value.
func (d *draft) get(k key, h textedit.Hints) (string, error) {
	value, err := textedit.Get(d.text, k.Selector, h)
	return keep(d.host.Content, value), d.failure(err)
}

func (d *draft) set(ctx context.Context, part parts.Part[key], h textedit.Hints) error {
	value, err := d.read(ctx, content.Digest(part.Value))
	if err != nil {
		return err
	}
	edited, err := textedit.Set(d.text, part.Key.Selector, value, h)
	if err == nil {
		d.text = edited
	}
	return d.failure(err)
}

// setAll gives the parts of one list their values, in the order given. Other is the far side of the change.
func (d *draft) setAll(ctx context.Context, list, other parts.List[key], hints textedit.Hints) error {
	for _, part := range list {
		if part.Key.Path != d.found.Path {
			continue
		}
		h, err := d.withOwn(ctx, hints, part.Key, other)
		if err = cmp.Or(err, d.set(ctx, part, h)); err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether the text has the values of all the parts that are in its file.
func (d *draft) holds(ctx context.Context, list parts.List[key]) bool {
	for _, part := range list {
		if part.Key.Path != d.found.Path {
			continue
		}
		h, readErr := d.withOwn(ctx, textedit.Hints{GivingBack: part.Leaving}, part.Key, list)
		if value, err := d.get(part.Key, h); readErr != nil || err != nil || value != part.Value {
			return false
		}
	}
	return true
}

func (d *draft) failure(err error) error {
	if err != nil {
		return fmt.Errorf("cannot edit %s: %w", d.found.Path, err)
	}
	return nil
}

// result returns the file with the draft's text. mode is for a new one.
func (d *draft) result(mode uint32) file {
	result := d.found
	if d.text == d.original {
		return result
	}
	if !result.Exists() {
		result.Type, result.Mode = rootfs.File, mode
		result.UID, result.GID = rootfs.Self()
	}
	result.Digest = d.host.Content.Add([]byte(d.text))
	return result
}
