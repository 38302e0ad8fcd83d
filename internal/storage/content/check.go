package content

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"nodectl/internal/storage/durable"
)

// Inventory is what reading the whole store found.
type Inventory struct {
	// Sound is the content that matches its digest, or can be saved from a damaged pack.
	Sound map[Digest]bool
	Bytes int64

	badPacks, badBlobs []string
}

// Damaged counts the files that are not what their names say.
func (inv *Inventory) Damaged() int { return len(inv.badPacks) + len(inv.badBlobs) }

// Check reads all stored content.
func (s *Store) Check(ctx context.Context) (*Inventory, error) {
	inv := &Inventory{Sound: map[Digest]bool{}}
	packs, err := listFiles(s.packDir())
	if err != nil {
		return nil, err
	}
	for _, name := range packs {
		whole, err := s.eachSoundPiece(name, func(digest Digest, data []byte) error {
			inv.Sound[digest], inv.Bytes = true, inv.Bytes+int64(len(data))
			return context.Cause(ctx)
		})
		if err != nil {
			return nil, fmt.Errorf("cannot check stored content: %w", err)
		}
		if !whole {
			inv.badPacks = append(inv.badPacks, name)
		}
	}
	blobs, err := listFiles(s.blobDir())
	if err != nil {
		return nil, err
	}
	for _, name := range blobs {
		if err := errors.Join(context.Cause(ctx), s.checkBlob(Digest(name), inv)); err != nil {
			return nil, fmt.Errorf("cannot check stored content: %w", err)
		}
	}
	return inv, nil
}

func (s *Store) checkBlob(digest Digest, inv *Inventory) error {
	f, err := os.Open(s.blobPath(digest))
	if err != nil {
		return err
	}
	defer f.Close()
	if got, size, err := SumReader(f); err == nil && got == digest {
		inv.Sound[digest], inv.Bytes = true, inv.Bytes+size
	} else {
		inv.badBlobs = append(inv.badBlobs, string(digest))
	}
	return nil
}

// eachSoundPiece also tries a damaged table: every piece vouches for itself.
func (s *Store) eachSoundPiece(name string, visit func(Digest, []byte) error) (whole bool, err error) {
	p, err := openPack(s.packPath(name))
	if errors.Is(err, errBadPack) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer p.Close()
	whole = p.sound
	for _, piece := range p.pieces {
		if data, err := p.read(piece); err != nil {
			whole = false
		} else if err := visit(piece.digest, data); err != nil {
			return false, err
		}
	}
	return whole, nil
}

// SetAside moves the damaged files into dir, and keeps what is sound of them.
// Their other content is then missing, and so is stored again when next needed.
func (s *Store) SetAside(inv *Inventory, dir string) error {
	defer s.Refresh()
	writer := &packWriter{dir: s.packDir()}
	defer writer.discard()
	for _, name := range inv.badPacks {
		if _, err := s.eachSoundPiece(name, writer.add); err != nil {
			return err
		}
	}
	err := errors.Join(linkAll(s.packDir(), inv.badPacks, dir), linkAll(s.blobDir(), inv.badBlobs, dir))
	if err != nil {
		return err
	}
	for _, name := range inv.badBlobs {
		if err := os.Remove(s.blobPath(Digest(name))); err != nil {
			return err
		}
	}
	return s.replacePacks(inv.badPacks, writer)
}

// Preserve links all stored content into dir, out of retention's reach.
func (s *Store) Preserve(dir string) error {
	for _, from := range []string{s.packDir(), s.blobDir()} {
		names, err := listFiles(from)
		if err == nil {
			err = linkAll(from, names, dir)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// linkAll links files into a folder under dir that is named like their own.
func linkAll(from string, names []string, dir string) error {
	if len(names) == 0 {
		return nil
	}
	dir = filepath.Join(dir, filepath.Base(from))
	if err := durable.MkdirAll(dir); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Link(filepath.Join(from, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return durable.Sync(dir)
}
