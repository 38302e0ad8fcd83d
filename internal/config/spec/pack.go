package spec

import (
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/nocopy"
	"nodectl/internal/storage/parallel"
)

// packed is what was worked out about a File when it was packed.
type packed struct {
	// form is the entry's canonical form.
	form string
	// digest is that of content. A model may have given the entry another since.
	content string
	digest  content.Digest
}

// packFiles decodes and checks those of a document's files that mean the same in any spec, and packs
// each in its canonical form. While the document is kept unchanged, that work is not done again.
func (f *Format) packFiles(root *tree.Node) {
	files := root.Get("files")
	if root.TextAt("apiVersion") != APIVersion || files == nil || files.Kind != tree.List {
		return
	}
	d, s := f.newDecoder(Options{}), scope{field: layoutOf(reflect.TypeFor[document]()).byKey["files"]}
	var file File
	value := reflect.ValueOf(&file).Elem()
	for i, entry := range files.Items {
		if entry.Kind != tree.Map || d.isConditional(entry, s) || mayNameVariable(entry) {
			continue
		}
		file, d.problems, d.warnings, d.outside = File{}, findings{}, findings{}, nil
		// A template counts as a problem, since this decoder can read none.
		if d.decode(files.Items[i:i+1], value, s); d.problems.count+d.warnings.count+len(d.outside) == 0 {
			w := &canonical{}
			w.text(string(file.ContentDigest()))
			w.value(value)
			entry.Pack(w.all())
		}
	}
}

// mayNameVariable also looks for Jinja's braces, since the warning about those depends on the variables.
func mayNameVariable(n *tree.Node) bool {
	return strings.Contains(n.Text, "${") || strings.Contains(n.Text, "{{") || slices.ContainsFunc(n.Items, mayNameVariable)
}

// unpackAll fills in the Files of a list that have a packed node. The others have nil.
func unpackAll(nodes []*tree.Node, list reflect.Value) {
	files, _ := reflect.TypeAssert[[]File](list)
	parallel.Each(len(nodes), func(i int) {
		if nodes[i] != nil {
			files[i].unpack(nodes[i : i+1])
		}
	})
}

// unpack takes its node as a list of one.
func (f *File) unpack(node []*tree.Node) {
	r := canonicalReader{rest: node[0].Meaning()}
	f.At, f.packed.digest = positionOfAll(node), content.Digest(r.text())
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
