package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Bundle is a bundle whose manifest has been read. Its files are checked against that as they are unpacked.
type Bundle struct {
	manifest
	signed, signature []byte

	stream  io.Reader
	archive *tar.Reader
	// next is the header that has been read ahead, or nil at the end.
	next *tar.Header
}

// Open reads the start of a bundle of a known size. The reader must stay open until Unpack has returned.
func Open(packed io.Reader, size int64) (*Bundle, error) {
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return nil, damaged(err)
	}
	// tar's own headers count too, or they could go on for ever.
	b := &Bundle{stream: io.LimitReader(unzipped, allowance(size)+maxManifestSize+maxEntries*4096)}
	b.archive = tar.NewReader(b.stream)
	if err := b.advance(); err != nil {
		return nil, err
	}
	if b.signed, err = b.readIf(manifestName, maxManifestSize); err != nil {
		return nil, err
	}
	if b.signed == nil {
		return nil, errors.New("it is compressed, but it is not a bundle; make one with `nodectl bundle`")
	}
	if b.signature, err = b.readIf(signatureName, maxSignatureSize); err != nil {
		return nil, err
	}
	// A decoded entry takes far more memory than the three bytes that it may have here.
	if bytes.Count(b.signed, []byte(",")) > 6*maxEntries {
		return nil, errTooManyEntries
	}
	if err := json.Unmarshal(b.signed, &b.manifest); err != nil {
		return nil, damaged(err)
	}
	if len(b.Entries) > maxEntries {
		return nil, errTooManyEntries
	}
	return b, b.check(size)
}

var errTooManyEntries = errors.New("it has more than 50,000 files, which is the limit; put large trees in an archive")

func damaged(err error) error { return fmt.Errorf("it is damaged or has been tampered with: %w", err) }

func (b *Bundle) advance() (err error) {
	if b.next, err = b.archive.Next(); err != nil && !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	return nil
}

// readIf returns nil unless the next member has that name.
func (b *Bundle) readIf(name string, limit int64) ([]byte, error) {
	if b.next == nil || b.next.Name != name {
		return nil, nil
	}
	if b.next.Size > limit {
		return nil, fmt.Errorf("its %s is larger than the limit of %d KiB", name, limit>>10)
	}
	data := make([]byte, b.next.Size)
	if _, err := io.ReadFull(b.archive, data); err != nil {
		return nil, damaged(err)
	}
	return data, b.advance()
}

// Unpack writes the files into an empty folder. After an error, none of them may be used.
func (b *Bundle) Unpack(ctx context.Context, folder string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, e := range b.Entries {
		switch {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case e.isFolder():
			err = root.Mkdir(e.Path, 0o700)
		case e.Target != "":
			err = root.Symlink(e.Target, e.Path)
		default:
			err = b.unpackFile(root, e)
		}
		if err != nil {
			return err
		}
	}
	if b.next != nil {
		return damaged(errors.New("it holds a file that its manifest does not list"))
	}
	// gzip checks its own checksum only at the end.
	if _, err := io.CopyN(io.Discard, b.stream, 1<<20); !errors.Is(err, io.EOF) {
		return damaged(errors.Join(err, errors.New("it does not end after its last file")))
	}
	// A tree takes its modes from these. They come last, since a folder's may forbid writing.
	for _, e := range slices.Backward(b.Entries) {
		if e.Target == "" {
			if err := unix.Chmod(folder+"/"+e.Path, e.Mode&0o7777); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Bundle) unpackFile(root *os.Root, e entry) error {
	if b.next == nil || b.next.Name != filesFolder+e.Path || b.next.Typeflag != tar.TypeReg || b.next.Size != e.Size {
		return damaged(fmt.Errorf("%q is missing or differs from the manifest", e.Path))
	}
	file, err := root.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), b.archive)
	err = errors.Join(err, file.Close())
	switch _, isLocal := errors.AsType[*os.PathError](err); {
	case isLocal:
		return fmt.Errorf("cannot unpack it; TMPDIR chooses where: %w", err)
	case err != nil:
		return damaged(err)
	case hex.EncodeToString(hash.Sum(nil)) != e.SHA256:
		return damaged(fmt.Errorf("%q differs from the manifest", e.Path))
	}
	return b.advance()
}
