package spec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// referenceIn recognises a value that is ${name} and nothing else. Such a value may stand for a list or a map.
func referenceIn(n *tree.Node) (name string, ok bool) {
	name, opened := strings.CutPrefix(n.Text, "${")
	name, closed := strings.CutSuffix(name, "}")
	return name, n.Kind == tree.Scalar && !n.Source.Literal && opened && closed && isVariableName(name)
}

// expandValue expands all text in a variable's value.
func (v *variables) expandValue(n *tree.Node, dormant bool) (*tree.Node, error) {
	if name, ok := referenceIn(n); ok {
		named, err := v.value(name, dormant)
		if err != nil {
			return nil, err
		}
		return named, v.grow(sizeOf(named))
	}
	if n.Kind == tree.Scalar {
		return v.expand(n, dormant)
	}
	whole := *n
	whole.Items = slices.Clone(n.Items)
	for i, item := range n.Items {
		if n.Kind == tree.Map && i%2 == 0 {
			continue
		}
		var err error
		if whole.Items[i], err = v.expandValue(item, dormant); err != nil {
			return nil, err
		}
	}
	return &whole, v.grow(8 * len(n.Items))
}

// expand replaces each ${name} in a single value, and $${ with ${. What the parts say of their source holds for the result.
func (v *variables) expand(n *tree.Node, dormant bool) (*tree.Node, error) {
	if n.Source.Literal || !strings.Contains(n.Text, "${") {
		return n, nil
	}
	var out strings.Builder
	source := *n.Source
	source.Literal = true
	for text := n.Text; ; {
		before, after, found := strings.Cut(text, "${")
		if out.WriteString(before); !found {
			return &tree.Node{Kind: tree.Scalar, Text: out.String(), Source: &source, Line: n.Line, Column: n.Column}, nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !isVariableName(name) {
			return nil, errors.New("${ must be followed by a variable's name and }; write $${ for a literal ${")
		}
		part, err := v.singleValue(name, dormant)
		if err != nil {
			return nil, err
		}
		out.WriteString(part.Text)
		source.Secret, source.Verbatim, text = cmp.Or(source.Secret, part.Source.Secret), source.Verbatim || part.Source.Verbatim, rest
	}
}

func (v *variables) singleValue(name string, dormant bool) (*tree.Node, error) {
	n, err := v.value(name, dormant)
	switch {
	case err != nil:
		return nil, err
	case n.Kind == tree.Null:
		return nil, fmt.Errorf(`${%s} has no value at %s; write "" there for empty text, and put text that starts with # in quotes`, name, positionOf(n))
	case n.Kind != tree.Scalar:
		return nil, fmt.Errorf("${%s} is %s, which cannot stand in text; name a part of it, or use forEach or a template", name, n.Kind)
	}
	return n, v.grow(len(n.Text))
}

func (v *variables) grow(size int) error {
	if v.grown += size; v.grown > MaxSize {
		return errors.New("variables expand to more than 64 MiB, with forEach and templates, which is the limit")
	}
	return nil
}

func sizeOf(n *tree.Node) int {
	size := 16 + len(n.Text)
	for _, item := range n.Items {
		size += sizeOf(item)
	}
	return size
}

// mentioned returns a variable that text names, or nothing.
func (v *variables) mentioned(text string) string {
	for _, after := range strings.Split(text, "${")[1:] {
		name, _, _ := strings.Cut(after, "}")
		first, _, _ := strings.Cut(name, ".")
		if v.definitions[name] != nil || v.definitions[first] != nil || isFact(name) || first == "item" && v.item != nil {
			return name
		}
	}
	return ""
}

// expands says whether ${name} expands in a field.
func (s scope) expands() bool {
	asked := false
	if s.expand != nil {
		asked, _ = parseBool(s.expand.Text)
	}
	return !s.literal && (s.is(expanded) || s.is(expandable) && asked)
}

// substitute expands a value if its field says so, and warns where that was probably expected.
func (d *decoder) substitute(n *tree.Node, s scope) (string, error) {
	switch {
	case s.literal || d.fromKops[n] || n.Source.Literal || !strings.Contains(n.Text, "${"):
	case s.expands():
		var err error
		if n, err = d.variables.expand(n, s.dormant); err != nil {
			return "", err
		}
	default:
		d.warnOfUnexpanded(n, s)
	}
	if n.Source.Secret != "" {
		return n.Text, d.admitSecret(n, s)
	}
	if s.expands() || !s.literal && s.is(expandable) && s.expand == nil {
		d.warnOfJinja(n, s.key)
	}
	return n.Text, nil
}

func (d *decoder) warnOfUnexpanded(n *tree.Node, s scope) {
	switch name := d.variables.mentioned(n.Text); {
	case name == "":
	case !s.is(expandable):
		d.warnings.at(n, "${%s} is left as it is, since variables do not expand in %s", name, s.key)
	case s.expand == nil:
		d.warnings.at(n, "${%s} is left as it is in %s; add `expand: true` to replace it, or `expand: false` if that is meant", name, s.key)
	}
}

// admitSecret refuses a secret in a place that nodectl shows, such as a path or a command.
func (d *decoder) admitSecret(n *tree.Node, s scope) error {
	switch {
	case s.canConceal && s.is(expandable):
		d.usedSecret = true
	case !s.dormant && !s.unshown && !s.is(secret) && !hasCredentials(n.Text):
		return errors.New(n.Source.Secret + " is used where nodectl would show it; a secret can go in a template, " +
			"in the text of a file, an edit or a unit, and in passwordHash, env and headers")
	}
	return nil
}

// spliceLists replaces each item that names a list, such as ${packages}, with that list's items.
func (d *decoder) spliceLists(items []*tree.Node, itemType reflect.Type, s scope) []*tree.Node {
	isReference := func(n *tree.Node) bool { _, is := referenceIn(n); return is && !d.fromKops[n] }
	if !s.expands() || itemType == reflect.TypeFor[Command]() || !slices.ContainsFunc(items, isReference) {
		return items
	}
	var spliced []*tree.Node
	for _, item := range items {
		var list *tree.Node
		if name, ok := referenceIn(item); ok {
			list, _ = d.variables.lookup(name, s.dormant) // Decoding the item reports the error.
		}
		if list == nil || list.Kind != tree.List {
			spliced = append(spliced, item)
			continue
		}
		if err := d.variables.grow(sizeOf(list)); err != nil {
			d.problems.add(positionOf(item), err)
			return nil
		}
		spliced = append(spliced, placedAt(item, list).Items...)
	}
	return spliced
}

// namedMaps replaces each value that names a map, such as ${tuning}, with that map.
func (d *decoder) namedMaps(nodes []*tree.Node, s scope) (maps []*tree.Node) {
	for _, n := range nodes {
		if name, ok := referenceIn(n); ok && s.expands() {
			named, err := d.variables.value(name, s.dormant)
			if err != nil {
				d.problems.at(n, "%s: %w", s.key, err)
				continue
			}
			n = placedAt(n, named)
		}
		maps = append(maps, n)
	}
	return maps
}

// placedAt copies a variable's value to where it is used, so that relative paths start from there.
func placedAt(use, value *tree.Node) *tree.Node {
	placed, source := *value, *use.Source
	source.Literal, source.Secret = true, value.Source.Secret
	placed.Source, placed.Line, placed.Column, placed.Items = &source, use.Line, use.Column, nil
	for _, item := range value.Items {
		placed.Items = append(placed.Items, placedAt(use, item))
	}
	return &placed
}
