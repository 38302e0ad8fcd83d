package content

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
)

// Digest names content by its SHA-256, in lower-case hex. A digest of a short
// secret gives the secret away, so digests are not for display.
type Digest string

// Sum returns the digest of data.
func Sum(data []byte) Digest {
	sum := sha256.Sum256(data)
	var text [2 * sha256.Size]byte
	hex.Encode(text[:], sum[:])
	return Digest(text[:])
}

// SumReader returns the digest and length of a stream.
func SumReader(r io.Reader) (Digest, int64, error) {
	h := sha256.New()
	size, err := Copy(h, r)
	return Digest(hex.EncodeToString(h.Sum(nil))), size, err
}

// ErrMissing means that content is neither stored nor on offer.
var ErrMissing = errors.New("content is not in the store")

// MismatchError means that bytes did not hash to the digest they were asked for by.
type MismatchError struct {
	Source    string
	Want, Got Digest
	// stored means that Source is a file of the store.
	stored bool
}

func (e *MismatchError) Error() string {
	if e.stored {
		return fmt.Sprintf("stored content in %s is damaged: run `nodectl verify --repair`", e.Source)
	}
	return fmt.Sprintf("%s does not have the expected checksum", e.Source)
}

// checked fails at the end of a stream whose digest is wrong.
type checked struct {
	io.ReadCloser
	hash   hash.Hash
	want   Digest
	source string
	stored bool
}

func check(r io.ReadCloser, want Digest, source string) io.ReadCloser {
	return &checked{ReadCloser: r, hash: sha256.New(), want: want, source: source}
}

// checkStored names only the folder in its error: a file's name is its digest.
func checkStored(r io.ReadCloser, want Digest, dir string) io.ReadCloser {
	return &checked{ReadCloser: r, hash: sha256.New(), want: want, source: dir, stored: true}
}

// matches reads r to its end and closes it.
func matches(r io.ReadCloser, want Digest) bool {
	defer r.Close()
	got, _, err := SumReader(r)
	return err == nil && got == want
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.hash.Write(p[:n])
	if err == io.EOF {
		if got := Digest(hex.EncodeToString(c.hash.Sum(nil))); got != c.want {
			return n, &MismatchError{Source: c.source, Want: c.want, Got: got, stored: c.stored}
		}
	}
	return n, err
}

// storedFile returns the file behind a reader that Open gave, if that is a whole file of the store.
func storedFile(r io.Reader) *os.File {
	if c, ok := r.(*checked); ok && c.stored {
		file, _ := c.ReadCloser.(*os.File)
		return file
	}
	return nil
}
