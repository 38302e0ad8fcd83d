package bundle

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"aead.dev/minisign"
)

// Date orders signed bundles. It is the signature's trusted comment.
type Date struct {
	Time time.Time `json:"time"`
	// Commits is the length of the git history. It orders the commits of one second.
	Commits int `json:"commits,omitempty"`
}

const dateFormat = "timestamp:%d\tnanoseconds:%d\tcommits:%d"

// Before reports whether d is the older one.
func (d Date) Before(other Date) bool {
	return cmp.Or(cmp.Compare(d.Time.Unix(), other.Time.Unix()), cmp.Compare(d.Commits, other.Commits), d.Time.Compare(other.Time)) < 0
}

// Key is a private minisign key.
type Key struct{ private minisign.PrivateKey }

// ReadKey asks for the password only if the key has one.
func ReadKey(path string, askPassword func() (string, error)) (*Key, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key to sign with: %w", err)
	}
	key := &Key{}
	if !minisign.IsEncrypted(data) {
		if key.private.UnmarshalText(data) != nil {
			return nil, fmt.Errorf("%s is not a secret key of minisign; make one with `minisign -G`", path)
		}
		return key, nil
	}
	password, err := askPassword()
	if err != nil {
		return nil, err
	}
	if key.private, err = minisign.DecryptKey(password, data); err != nil {
		return nil, fmt.Errorf("cannot decrypt %s: the password is wrong, or the key is damaged", path)
	}
	return key, nil
}

func (k *Key) sign(message []byte, date Date) []byte {
	// The reader makes the prehashed kind of signature, which minisign prefers.
	hashing := minisign.NewReader(bytes.NewReader(message))
	_, _ = io.Copy(io.Discard, hashing) // It reads from memory.
	return hashing.SignWithComments(k.private, fmt.Sprintf(dateFormat, date.Time.Unix(), date.Time.Nanosecond(), date.Commits), "signature of a nodectl bundle")
}

// ReadPublicKey takes a minisign public key or the path of its file, and returns the key as text.
func ReadPublicKey(keyOrPath string) (string, error) {
	var key minisign.PublicKey
	if key.UnmarshalText([]byte(keyOrPath)) == nil {
		return key.String(), nil
	}
	data, err := os.ReadFile(keyOrPath)
	// The argument may be a secret key by mistake, so no message repeats it.
	if err != nil {
		return "", fmt.Errorf("it is neither a minisign public key nor a file that can be read: %w", errors.Unwrap(err))
	}
	if key.UnmarshalText(bytes.TrimSpace(data)) != nil {
		return "", errors.New("the file holds no minisign public key; give the .pub file of `minisign -G`")
	}
	return key.String(), nil
}

// Verify checks that one of the keys has signed the manifest, and returns the signature's date.
func (b *Bundle) Verify(keys []string) (Date, error) {
	if b.signature == nil {
		return Date{}, errors.New("it is not signed, and --trust accepts only signed bundles; make it with `nodectl bundle --sign KEY`")
	}
	var signature minisign.Signature
	if err := signature.UnmarshalText(b.signature); err != nil {
		return Date{}, damaged(errors.New("its signature cannot be read"))
	}
	var key minisign.PublicKey
	var trusted []string
	isSigner := func(text string) bool {
		err := key.UnmarshalText([]byte(text))
		trusted = append(trusted, fmt.Sprintf("%X", key.ID()))
		return err == nil && key.ID() == signature.KeyID
	}
	if !slices.ContainsFunc(keys, isSigner) {
		return Date{}, fmt.Errorf("it is signed by the key %X, which is not trusted; the trusted ones are %s", signature.KeyID, strings.Join(trusted, ", "))
	}
	if !minisign.Verify(key, b.signed, b.signature) {
		return Date{}, damaged(errors.New("its signature does not match"))
	}
	var date Date
	var seconds, nanoseconds int64
	// minisign's own comment has the timestamp too, and then other fields.
	if fields, _ := fmt.Sscanf(signature.TrustedComment, dateFormat, &seconds, &nanoseconds, &date.Commits); fields == 0 {
		return Date{}, errors.New("its signature has no timestamp; make it with `nodectl bundle --sign KEY`")
	}
	date.Time = time.Unix(seconds, nanoseconds).UTC()
	return date, nil
}
