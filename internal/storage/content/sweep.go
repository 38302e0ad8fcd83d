package content

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"nodectl/internal/storage/crash"
	"nodectl/internal/storage/durable"
)

// Every run that stores something adds a pack, and finding a piece reads the
// table of each. So small packs are merged once there are many.
const (
	smallPack     = 1 << 20
	maxSmallPacks = 32
)

// Swept counts what Sweep dropped.
type Swept struct {
	Pieces int
	Bytes  int64
}

// Sweep drops all content but what keep is true of. A crash leaves some content
// stored twice or too long, and never loses any. Damaged packs are left for SetAside.
func (s *Store) Sweep(ctx context.Context, keep func(Digest) bool) (Swept, error) {
	defer s.Refresh()
	swept, err := s.repack(ctx, keep)
	if err == nil {
		err = s.sweepBlobs(keep, &swept)
	}
	if err != nil {
		return swept, fmt.Errorf("cannot drop old content: %w", err)
	}
	return swept, nil
}

// Tidy removes what killed runs left half written, and merges small packs if there are many.
func (s *Store) Tidy(ctx context.Context) error {
	if err := errors.Join(durable.SweepTemp(s.blobDir()), durable.SweepTemp(s.packDir())); err != nil {
		return fmt.Errorf("cannot remove unfinished content: %w", err)
	}
	names, err := listFiles(s.packDir())
	if err != nil || len(names) < maxSmallPacks {
		return err
	}
	small := 0
	for _, name := range names {
		if info, err := os.Stat(s.packPath(name)); err == nil && info.Size() < smallPack {
			small++
		}
	}
	if small < maxSmallPacks {
		return nil
	}
	defer s.Refresh()
	if _, err := s.repack(ctx, func(Digest) bool { return true }); err != nil {
		return fmt.Errorf("cannot merge stored content: %w", err)
	}
	return nil
}

func (s *Store) sweepBlobs(keep func(Digest) bool, swept *Swept) error {
	names, err := listFiles(s.blobDir())
	if err != nil {
		return err
	}
	for _, name := range names {
		if keep(Digest(name)) {
			continue
		}
		path := s.blobPath(Digest(name))
		info, err := os.Lstat(path)
		if err == nil {
			err = os.Remove(path)
		}
		if err != nil {
			return err
		}
		swept.Pieces, swept.Bytes = swept.Pieces+1, swept.Bytes+info.Size()
		crash.Point("content dropped")
	}
	return nil
}

// repack moves what is to be kept of the small packs, and of those with
// something to drop, into one new pack.
func (s *Store) repack(ctx context.Context, keep func(Digest) bool) (swept Swept, err error) {
	names, err := listFiles(s.packDir())
	if err != nil {
		return swept, err
	}
	writer := &packWriter{dir: s.packDir()}
	defer writer.discard()
	var replaced []string
	for _, name := range names {
		if err := context.Cause(ctx); err != nil {
			return Swept{}, err
		}
		dropped, err := s.movePieces(name, keep, writer)
		switch {
		case errors.Is(err, errBadPack), errors.Is(err, errSettled):
		case err != nil:
			return Swept{}, err
		default:
			replaced = append(replaced, name)
			swept.Pieces, swept.Bytes = swept.Pieces+dropped.Pieces, swept.Bytes+dropped.Bytes
		}
	}
	return swept, s.replacePacks(replaced, writer)
}

var errSettled = errors.New("the pack needs no rewriting")

func (s *Store) movePieces(name string, keep func(Digest) bool, to *packWriter) (dropped Swept, err error) {
	p, err := openPack(s.packPath(name))
	if err != nil {
		return dropped, err
	}
	defer p.Close()
	if !p.sound {
		return dropped, errBadPack
	}
	var kept []piece
	for _, piece := range p.pieces {
		if keep(piece.digest) {
			kept = append(kept, piece)
		} else {
			dropped.Pieces, dropped.Bytes = dropped.Pieces+1, dropped.Bytes+piece.size
		}
	}
	if dropped.Pieces == 0 && p.size >= smallPack {
		return dropped, errSettled
	}
	for _, piece := range kept {
		data, err := p.read(piece)
		if err == nil {
			err = to.add(piece.digest, data)
		}
		if err != nil {
			return dropped, err
		}
	}
	return dropped, nil
}

// replacePacks makes the new pack durable, and only then removes the old ones.
func (s *Store) replacePacks(old []string, writer *packWriter) error {
	written, err := writer.finish()
	if err != nil {
		return err
	}
	for _, name := range old {
		crash.Point("pack rewritten")
		// The same pieces in the same order make the same name.
		if name != written {
			if err := os.Remove(s.packPath(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) packPath(name string) string { return filepath.Join(s.packDir(), name) }
