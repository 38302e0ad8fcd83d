package spec

import (
	"errors"
	"path"
	"reflect"
	"strings"

	"nodectl/internal/config/spec/tree"
	"nodectl/internal/node/pki"
)

// Reference is a relative path that a document names, for whichever node.
type Reference struct {
	At Position
	// Key is the field that names it, such as source or template.
	Key string
	// Base is the document's folder. Path starts from there, and may hold ${name}.
	Base, Path string
	// HasOtherMirrors says that the spec can do without it.
	HasOtherMirrors bool
}

// References lists the relative paths in a spec. It decides no `when` and expands nothing, so it checks only syntax and keys.
func (f *Format) References(inputs []Input) ([]Reference, error) {
	w := &referenceWalk{decoder: f.newDecoder(Options{})}
	all := w.parse(inputs)
	if len(all.own)+len(all.foreign) == 0 && w.problems.count == 0 {
		w.refuseEmpty(inputs)
	}
	for _, n := range all.own {
		w.walk(n, f.document, &field{})
	}
	for _, n := range all.foreign {
		w.walkButane(n)
	}
	return w.found, errors.Join(w.problems.sorted(inputs)...)
}

type referenceWalk struct {
	*decoder
	found []Reference
}

func (w *referenceWalk) add(n *tree.Node, key, location string) {
	if n.Kind == tree.Scalar && location != "" && !isURL(location) && !path.IsAbs(location) {
		w.found = append(w.found, Reference{At: positionOf(n), Key: key, Base: n.Source.Base, Path: location})
	}
}

func (w *referenceWalk) walk(n *tree.Node, t reflect.Type, f *field) {
	switch kind := t.Kind(); {
	case f.is(ahead) || t == reflect.TypeFor[*tree.Node]():
	case kind == reflect.Pointer:
		w.walk(n, t.Elem(), f)
	case kind == reflect.Slice && !f.is(pairs):
		defer w.markMirrors(len(w.found), f.key == "source" && len(itemsOf(n)) > 1)
		for _, item := range itemsOf(n) {
			if t.Elem().Kind() == reflect.Struct && item.Kind == tree.Map {
				item = withoutConditions(item, t.Elem())
			}
			w.walk(item, t.Elem(), f)
		}
	case t == reflect.TypeFor[Asset]() && n.Kind == tree.Scalar:
		var asset Asset
		w.problems.add(positionOf(n), asset.FromText(n.Text))
		defer w.markMirrors(len(w.found), len(asset.Source) > 1)
		for _, mirror := range asset.Source {
			w.add(n, "source", mirror)
		}
	case kind == reflect.Struct && n.Kind == tree.Map:
		w.checkKeys([]*tree.Node{n}, layoutOf(t), scope{field: f, lenient: f.is(lenient)})
		for key, value := range n.Pairs() {
			if known := layoutOf(t).byKey[key.Text]; known != nil {
				inner := *known
				inner.traits |= f.traits & lenient
				w.walk(value, inner.typ, &inner)
			}
		}
	case f.is(location), f.key == "ca" && !f.is(nodePath) && !pki.IsPEM(n.Text):
		w.add(n, f.key, n.Text)
	}
}

func (w *referenceWalk) markMirrors(first int, areMirrors bool) {
	for i := first; areMirrors && i < len(w.found); i++ {
		w.found[i].HasOtherMirrors = true
	}
}

func (w *referenceWalk) walkButane(n *tree.Node) {
	for key, value := range n.Pairs() {
		if key.Text == "local" || strings.HasSuffix(key.Text, "_local") {
			for _, item := range itemsOf(value) {
				w.add(item, key.Text, strings.TrimPrefix(item.Text, "/"))
			}
		}
	}
	for _, item := range n.Items {
		w.walkButane(item)
	}
}
