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
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/sniff"
)

// Summary says what went into a bundle.
type Summary struct {
	Commit    string   `json:"commit,omitempty"`
	Signed    bool     `json:"signed"`
	Documents []string `json:"documents"`
	Files     []string `json:"files"`
	Warnings  []string `json:"warnings,omitempty"`
}

// packer makes one bundle.
type packer struct {
	gatherer
	manifest
	// top is the folder that holds all files.
	top string
}

// Write packs documents, which are named by absolute paths. The same files give the same bytes. The key may be nil.
func Write(ctx context.Context, w io.Writer, documents []spec.Input, key *Key) (*Summary, error) {
	p := &packer{gatherer: gatherer{files: map[string]*gathered{}, scanned: map[string]bool{}}, manifest: manifest{Format: format}}
	if err := p.gather(documents); err != nil {
		return nil, err
	}
	date, err := p.date(ctx, documents[0].Base)
	if err != nil {
		return nil, err
	}
	summary := &Summary{Commit: p.Commit, Signed: key != nil, Documents: p.Documents}
	for _, path := range slices.Sorted(maps.Keys(p.files)) {
		if path == p.top {
			continue
		}
		e, err := p.describe(path)
		if err != nil {
			return nil, fmt.Errorf("cannot bundle %s: %w", path, err)
		}
		if p.Entries = append(p.Entries, e); !e.isFolder() {
			summary.Files = append(summary.Files, e.Path)
		}
	}
	summary.Warnings = p.warnings
	return summary, p.write(w, key, date)
}

func (p *packer) gather(documents []spec.Input) error {
	references, err := compile.Format().References(documents)
	problems := []error{err}
	for _, document := range documents {
		problems = append(problems, p.add(document.Name))
	}
	for _, reference := range references {
		problems = append(problems, p.addReference(reference))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	p.warnOfLeftOut()
	p.top = documents[0].Base
	for path := range p.files {
		for p.top != "/" && path != p.top && !strings.HasPrefix(path, p.top+"/") {
			p.top = filepath.Dir(p.top)
		}
	}
	for _, path := range slices.Collect(maps.Keys(p.files)) {
		for ; path != p.top && p.files[filepath.Dir(path)] == nil; path = filepath.Dir(path) {
			info, err := os.Stat(filepath.Dir(path))
			if err != nil {
				return err
			}
			p.files[filepath.Dir(path)] = &gathered{info: info}
		}
	}
	for _, document := range documents {
		p.Documents = append(p.Documents, p.relative(document.Name))
	}
	return nil
}

func (p *packer) relative(path string) string {
	return strings.TrimLeft(strings.TrimPrefix(path, p.top), "/")
}

// date sets the commit too. Files that git does not vouch for are dated by their last change.
func (p *packer) date(ctx context.Context, folder string) (Date, error) {
	r, err := revisionOf(ctx, folder, p.files)
	if err != nil {
		p.warnings = append(p.warnings, "the bundle names no commit: "+err.Error())
	}
	if p.Commit = r.commit; r.dirty {
		p.Commit += dirtySuffix
	}
	if fixed := os.Getenv("SOURCE_DATE_EPOCH"); fixed != "" {
		seconds, err := strconv.ParseInt(fixed, 10, 64)
		if err != nil {
			return Date{}, errors.New("SOURCE_DATE_EPOCH is not a number of seconds")
		}
		return Date{Time: time.Unix(seconds, 0), Commits: r.date.Commits}, nil
	}
	for _, file := range p.files {
		if (r.dirty || r.commit == "") && !file.info.IsDir() && file.info.ModTime().After(r.date.Time) {
			r.date.Time = file.info.ModTime()
		}
	}
	return r.date, nil
}

func (p *packer) describe(path string) (e entry, err error) {
	file := p.files[path]
	e.Path = p.relative(path)
	switch mode := file.info.Mode(); {
	case mode&fs.ModeSymlink != 0:
		e.Target, err = os.Readlink(path)
	case mode.IsDir():
		e.Mode = 0o755
	case mode.IsRegular():
		e.Mode, e.Size = 0o644, file.info.Size()
		e.SHA256, err = p.inspect(path)
	default:
		err = errors.New("it is a device, pipe or socket")
	}
	if stat, ok := file.info.Sys().(*syscall.Stat_t); ok && file.inTree && e.Target == "" {
		e.Mode = stat.Mode & 0o7777
	}
	if !utf8.ValidString(e.Path + e.Target) {
		err = errors.New("its name or its target is not UTF-8; put it in an archive")
	}
	return e, err
}

// inspect hashes a file, and looks for keys at its start.
func (p *packer) inspect(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 64<<10))
	switch {
	case err != nil:
		return "", err
	case bytes.HasPrefix(start, []byte("untrusted comment: minisign ")) && bytes.Contains(start[:min(len(start), 60)], []byte("secret key")):
		return "", errors.New("it is a signing key; move it away from what the spec names")
	case sniff.PrivateKey(start) || bytes.Contains(start, []byte("AGE-SECRET-KEY-")):
		p.warnings = append(p.warnings, path+" holds a private key, which anyone who has the bundle can read; encrypt it with age, and use `decrypt: true`")
	}
	hash := sha256.New()
	_, err = io.Copy(hash, io.MultiReader(bytes.NewReader(start), file))
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (p *packer) write(w io.Writer, key *Key, date Date) error {
	encoded, err := json.Marshal(&p.manifest)
	if err != nil {
		return err
	}
	counted := &countingWriter{Writer: w}
	zipped := gzip.NewWriter(counted)
	archive := tar.NewWriter(zipped)
	err = writeMember(archive, manifestName, int64(len(encoded)), bytes.NewReader(encoded))
	if key != nil && err == nil {
		signature := key.sign(encoded, date)
		err = writeMember(archive, signatureName, int64(len(signature)), bytes.NewReader(signature))
	}
	for _, e := range p.Entries {
		if e.SHA256 != "" && err == nil {
			err = p.writeFile(archive, e)
		}
	}
	if err != nil {
		return err
	}
	if err := errors.Join(archive.Close(), zipped.Close()); err != nil {
		return err
	}
	if err = p.check(counted.size); len(encoded) > maxManifestSize || len(p.Entries) > maxEntries {
		err = errTooManyEntries
	}
	if err != nil {
		return fmt.Errorf("no node would accept the bundle: %w", err)
	}
	return nil
}

func (p *packer) writeFile(archive *tar.Writer, e entry) error {
	file, err := os.Open(filepath.Join(p.top, e.Path))
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	err = writeMember(archive, filesFolder+e.Path, e.Size, io.TeeReader(file, hash))
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != e.SHA256 {
		err = errors.New("it changed while it was read; try again")
	}
	if err != nil {
		return fmt.Errorf("cannot bundle %s: %w", file.Name(), err)
	}
	return nil
}

func writeMember(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

type countingWriter struct {
	io.Writer
	size int64
}

func (c *countingWriter) Write(data []byte) (int, error) {
	c.size += int64(len(data))
	return c.Writer.Write(data)
}
