// Package bundle packs a spec, with its templates and local sources, into one file that can be signed.
//
// A bundle is a tar.gz. It starts with the manifest, which lists every file with its hash. The manifest's
// minisign signature may follow. Then come the regular files under files/, in the manifest's order.
package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
)

const (
	// MaxSize bounds a bundle, packed or unpacked.
	MaxSize = 2 << 30

	format        = 1
	manifestName  = "nodectl-bundle.json"
	signatureName = manifestName + ".minisig"
	filesFolder   = "files/"

	maxManifestSize  = 16 << 20
	maxSignatureSize = 4 << 10
	maxEntries       = 50_000
	maxPathLength    = 1024
)

// Recognise reports whether a file that starts with these bytes is meant as a bundle. No document is compressed.
func Recognise(start []byte) bool { return bytes.HasPrefix(start, []byte{0x1f, 0x8b}) }

type manifest struct {
	Format int `json:"format"`
	// Commit ends in -dirty if the files differ from it.
	Commit    string   `json:"commit,omitempty"`
	Documents []string `json:"documents"`
	// Entries are sorted by path, so a folder comes before what it holds.
	Entries []entry `json:"entries"`
}

// entry is a symlink if it has a target, a regular file if it has a hash, and else a folder.
type entry struct {
	Path   string `json:"path"`
	Mode   uint32 `json:"mode,omitempty"`
	Size   int64  `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Target string `json:"target,omitempty"`
}

func (e *entry) isFolder() bool { return e.SHA256 == "" && e.Target == "" }

// allowance is how much a bundle of some size may unpack to. It stops a small file from filling the disk.
func allowance(packedSize int64) int64 { return min(spec.MaxSize+200*packedSize, MaxSize) }

// check makes sure that unpacking stays inside one folder and within the limits.
func (m *manifest) check(packedSize int64) error {
	if m.Format != format {
		return fmt.Errorf("it has format %d, and this nodectl reads format %d; upgrade nodectl", m.Format, format)
	}
	if strings.Trim(strings.TrimSuffix(m.Commit, dirtySuffix), "0123456789abcdef") != "" || len(m.Commit) > 100 || len(m.Documents) == 0 {
		return errors.New("its manifest has an invalid commit, or names no document")
	}
	folders, room := map[string]bool{".": true}, allowance(packedSize)
	for i, e := range m.Entries {
		isInOrder := i == 0 || m.Entries[i-1].Path < e.Path
		if !fs.ValidPath(e.Path) || e.Path == "." || len(e.Path) > maxPathLength || !isInOrder || !folders[path.Dir(e.Path)] || e.Target != "" && e.SHA256 != "" {
			return fmt.Errorf("its manifest lists %.100q, which is too long, out of order or not inside one of its folders", e.Path)
		}
		if e.Size < 0 || e.Size > room {
			return fmt.Errorf("it unpacks to more than %d MiB; the limit is 64 MiB plus 200 times its own size, and 2 GiB at most", allowance(packedSize)>>20)
		}
		folders[e.Path], room = e.isFolder(), room-e.Size
	}
	room = spec.MaxSize
	for _, document := range m.Documents {
		i, found := slices.BinarySearchFunc(m.Entries, document, func(e entry, name string) int { return strings.Compare(e.Path, name) })
		if !found || m.Entries[i].SHA256 == "" {
			return fmt.Errorf("its manifest names the document %.100q, which it does not hold", document)
		}
		if room -= m.Entries[i].Size; room < 0 || len(m.Documents) > len(m.Entries) {
			return errors.New("its documents are larger than 64 MiB, which is the limit")
		}
	}
	return nil
}
