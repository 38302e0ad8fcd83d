package loader

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/spec"
	"nodectl/internal/remote/fetch"
	"nodectl/state"
)

// openBundle is the bundle among a spec's sources. It is unpacked only if the spec has to be parsed.
type openBundle struct {
	*bundle.Bundle
	name string
	// folder is where it is unpacked, and empty until then.
	folder string
}

// takeBundle checks a bundle's signature. It returns a stand-in for its documents, which changes whenever the bundle does.
func (l *Loader) takeBundle(in *Inputs, name string, packed *io.SectionReader) ([]spec.Input, error) {
	if l.bundle != nil {
		return nil, fmt.Errorf("%s is a second bundle, and a spec takes one; pack them together", name)
	}
	digest, err := hashOf(packed)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	opened, err := bundle.Open(packed, packed.Size())
	if err == nil && len(in.Trust) > 0 {
		in.Signed, err = opened.Verify(in.Trust)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the bundle %s: %w", name, err)
	}
	l.bundle, in.Commit = &openBundle{Bundle: opened, name: name}, opened.Commit
	return []spec.Input{{Name: name, Data: []byte(digest)}}, nil
}

func hashOf(data *io.SectionReader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, io.NewSectionReader(data, 0, data.Size()))
	return hex.EncodeToString(hash.Sum(nil)), err
}

// localBundle returns nil unless the path is a bundle. Reading it as documents reports any error.
func (l *Loader) localBundle(path string) *io.SectionReader {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	l.env.OnClose(func() { _ = file.Close() })
	start := make([]byte, 2)
	if _, err := file.ReadAt(start, 0); err != nil || !bundle.Recognise(start) {
		return nil
	}
	return io.NewSectionReader(file, 0, info.Size())
}

// checkTrust refuses what --trust does not cover, and a bundle that is older than the one in force.
func (l *Loader) checkTrust(ctx context.Context, in *Inputs, inForce state.Spec) error {
	if len(in.Trust) == 0 {
		return nil
	}
	if l.bundle == nil || len(in.Sources) > 1 {
		return fmt.Errorf("--trust accepts one signed bundle and nothing else, but the spec is %s; make one with `nodectl bundle --sign KEY`",
			strings.Join(in.sourcesForDisplay(), ", "))
	}
	before, err := StoredInputs(ctx, l.env.Reader, inForce)
	if err != nil || !in.Signed.Before(before.Signed) {
		return err
	}
	return fmt.Errorf("cannot use the bundle %s: it is from %s, and older than the one in force, from %s; to go back, sign a new commit or run `nodectl rollback`",
		l.bundle.name, in.Signed.Time.Format(time.RFC3339), before.Signed.Time.Format(time.RFC3339))
}

// unpacked replaces a bundle's stand-in with its documents.
func (l *Loader) unpacked(ctx context.Context, documents []spec.Input) (_ []spec.Input, err error) {
	b := l.bundle
	if b == nil {
		return documents, nil
	}
	if b.folder, err = l.scratchFolder(); err == nil {
		err = b.Unpack(ctx, b.folder)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the bundle %s: %w", b.name, err)
	}
	var own []spec.Input
	for _, name := range b.Documents {
		read, err := spec.ReadPath(filepath.Join(b.folder, name))
		if err != nil {
			return nil, err
		}
		own = append(own, read...)
	}
	i := slices.IndexFunc(documents, func(document spec.Input) bool { return document.Name == b.name })
	return slices.Concat(documents[:i], own, documents[i+1:]), nil
}

// scratchFolder makes a private folder whose path is the same in every run. A spec's identity
// covers the paths of its sources, so with a random one each run would see a new spec.
func (l *Loader) scratchFolder() (string, error) {
	const firstUnusedDescriptor = 900
	private, err := os.MkdirTemp("", "nodectl-bundle-")
	if err != nil {
		return "", err
	}
	l.env.OnClose(func() { removeScratch(private) })
	opened, err := os.Open(private)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	descriptor, err := unix.FcntlInt(opened.Fd(), unix.F_DUPFD_CLOEXEC, firstUnusedDescriptor)
	if err != nil {
		return "", err
	}
	l.env.OnClose(func() { _ = unix.Close(descriptor) })
	folder := fmt.Sprintf("/proc/self/fd/%d/bundle", descriptor)
	return folder, os.Mkdir(folder, 0o700)
}

// removeScratch leaves what it cannot remove to the system's cleaning of temporary files.
func removeScratch(folder string) {
	_ = filepath.WalkDir(folder, func(path string, found fs.DirEntry, err error) error {
		if err == nil && found.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(folder)
}

// outsideBundle drops the local sources that came out of the bundle. Its stand-in covers those.
func (l *Loader) outsideBundle(locals []fetch.Local) []fetch.Local {
	if l.bundle == nil {
		return locals
	}
	return slices.DeleteFunc(locals, func(local fetch.Local) bool { return strings.HasPrefix(local.Path+"/", l.bundle.folder+"/") })
}

// nameInBundle makes messages name a file by its bundle.
func (l *Loader) nameInBundle(message string) string {
	if l.bundle == nil || l.bundle.folder == "" {
		return message
	}
	return strings.ReplaceAll(message, l.bundle.folder, l.bundle.name)
}

func (l *Loader) explained(err error) error {
	if err == nil || l.bundle == nil {
		return err
	}
	return errors.New(l.nameInBundle(err.Error()))
}

func (l *Loader) takeWarnings() []string {
	warnings := l.env.Diagnostics.TakeWarnings()
	for i, warning := range warnings {
		warnings[i] = l.nameInBundle(warning)
	}
	return warnings
}
