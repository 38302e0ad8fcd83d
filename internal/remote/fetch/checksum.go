package fetch

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"nodectl/internal/storage/content"
)

// checksum is what a Source says its bytes hash to.
type checksum struct {
	algorithm string
	newHash   func() hash.Hash
	// want is in lower-case hexadecimal.
	want string
}

// checksums must all match. There may be none.
type checksums []checksum

func checksumsOf(source Source, name string) (checksums, error) {
	var given checksums
	for _, sum := range []checksum{
		{"sha256", sha256.New, strings.ToLower(source.SHA256)},
		{"sha512", sha512.New, strings.ToLower(source.SHA512)},
	} {
		if sum.want == "" {
			continue
		}
		size := sum.newHash().Size()
		if decoded, err := hex.DecodeString(sum.want); err != nil || len(decoded) != size {
			return nil, fmt.Errorf("the %s of %s must be %d hexadecimal digits", sum.algorithm, name, 2*size)
		}
		given = append(given, sum)
	}
	return given, nil
}

func checksumOfDigest(digest content.Digest) checksums {
	return checksums{{"sha256", sha256.New, string(digest)}}
}

// digest returns the name of the bytes in the content store, if the checksums are exactly that.
func (sums checksums) digest() (content.Digest, bool) {
	if len(sums) != 1 || sums[0].algorithm != "sha256" {
		return "", false
	}
	return content.Digest(sums[0].want), true
}

// verifying passes r on, and fails at its end if a checksum does not match.
func (sums checksums) verifying(r io.Reader) io.Reader {
	for _, sum := range sums {
		r = sum.verifying(r)
	}
	return r
}

func (sum checksum) verifying(r io.Reader) io.Reader {
	running := sum.newHash()
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		running.Write(p[:n])
		if errors.Is(err, io.EOF) {
			if got := hex.EncodeToString(running.Sum(nil)); got != sum.want {
				return n, sum.mismatch(got)
			}
		}
		return n, err
	})
}

func (sum checksum) mismatch(got string) error {
	return fmt.Errorf("wrong checksum: expected %s %s, got %s", sum.algorithm, sum.want, got)
}

// verify checks a whole file. Publishers of a compressed file give the checksum
// of either form, and Butane always gives that of the content, so both are accepted.
func (sums checksums) verify(ctx context.Context, file *io.SectionReader, compressed bool) error {
	matches := func(r io.Reader) error {
		_, err := content.Copy(io.Discard, sums.verifying(bounded(ctx, r, maxFileSize)))
		return err
	}
	mismatch := matches(fromStart(file))
	if mismatch != nil && compressed {
		if stream, err := decompress(fromStart(file)); err == nil && matches(stream) == nil {
			return nil
		}
	}
	return mismatch
}
