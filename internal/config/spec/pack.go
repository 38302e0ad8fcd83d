package spec

import (
	"reflect"
	"strings"

	"nodectl/internal/config/spec/tree"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/nocopy"
)

// packed is what was worked out about a File when it was packed.
type packed struct {
	// form is the entry's canonical form.
	form string
	// digest is that of content. A model may have given the entry another since.
	content string
	digest  content.Digest
}

// packFiles decodes and checks those of a document's files that stand alone, and packs
// each in its canonical form. While the document is kept unchanged, that work is not done again.
func (f *Format) packFiles(root *tree.Node) {
	files := root.Get("files")
	if root.TextAt("apiVersion") != APIVersion || files == nil || files.Kind != tree.List {
		return
	}
	d := f.newDecoder(Options{})
	var file File
	for i, entry := range files.Items {
		if standsAlone(entry) && d.decodeAlone(files.Items[i:i+1], &file) {
			w := &canonical{}
			w.text(string(file.ContentDigest()))
			w.value(reflect.ValueOf(&file))
			entry.Pack(w.all())
		}
	}
}

// unpack takes its node as a list of one.
func (f *File) unpack(node []*tree.Node) {
	r := canonicalReader{rest: node[0].Meaning()}
	// The digest outlives the spec, and must not keep the whole document in memory.
	f.At, f.packed.digest = positionOfAll(node), content.Digest(strings.Clone(r.text()))
	f.packed.form = r.rest
	if r.value(reflect.ValueOf(f).Elem()); f.Content != nil {
		f.packed.content = *f.Content
	}
}

// ContentDigest is empty for an entry without inline content.
func (f *File) ContentDigest() content.Digest {
	switch {
	case f.Content == nil:
		return ""
	case f.packed.digest != "" && *f.Content == f.packed.content:
		return f.packed.digest
	}
	return content.Sum(nocopy.Bytes(*f.Content))
}

// packedFormOf returns nothing unless the value is a File that was packed.
func packedFormOf(value reflect.Value) string {
	if !value.CanAddr() {
		return ""
	}
	if file, ok := reflect.TypeAssert[*File](value.Addr()); ok {
		return file.packed.form
	}
	return ""
}
